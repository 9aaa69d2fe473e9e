# The matrix products append their objects to kernel_objects.
