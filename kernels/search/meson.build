# NVFP4 and the scale search append their objects to kernel_objects.
