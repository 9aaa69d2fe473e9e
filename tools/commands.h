/* Each command returns if it succeeds, and dies otherwise. */
#ifndef LANEQUANT_COMMANDS_H
#define LANEQUANT_COMMANDS_H

#include "options.h"

void command_quantize(const options *given);
void command_dequantize(const options *given);
void command_inspect(const options *given);
void command_compare(const options *given);
void command_run(const options *given);
/* The end of `run --help`. */
void print_operators(void);

#endif
