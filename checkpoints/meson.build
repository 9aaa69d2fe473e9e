# The reader of checkpoints, which the command and Python share.
