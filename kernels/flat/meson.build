# FlatQuant appends its objects to kernel_objects.
