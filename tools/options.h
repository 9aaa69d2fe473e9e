/* The command line, and the commands that it selects. */
#ifndef LANEQUANT_OPTIONS_H
#define LANEQUANT_OPTIONS_H

#include "lanequant.h"

typedef struct options {
    char **operands; /* what follows the command's name, without the options */
    int operand_count;
    lq_context context; /* the back end and threads, with no parallel_for */
} options;

void command_run(const options *given);
/* Lists the operators for `run --help`. */
void print_operators(void);

#endif
