# One description of each operator, for the programs that call operators by name.
