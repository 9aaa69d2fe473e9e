/* The command line's options. */
#ifndef LANEQUANT_OPTIONS_H
#define LANEQUANT_OPTIONS_H

#include "checkpoints/write/schemes.h"

typedef struct options {
    char **operands; /* what follows the command's name, without the options */
    int operand_count;
    unsigned seen;      /* one bit for each option that was given */
    lq_context context; /* the back end and threads, with no parallel_for */
    request asked;
    const char *block_text;   /* --block-size as it was typed, or NULL */
    const block *input_block; /* --input-block-size, or NULL */
    const char *importance;   /* a path, or NULL */
    bool dry_run, force, json, help, version;
} options;

/* Dies if a value is wrong. Afterwards, the first operand is still the command's name. */
void options_parse(int argc, char **argv, options *given);
/* These take the names of a command's own options. Every command also has --isa and --threads. The
 * first dies if any other was given, and the second prints their help. */
void options_allow(const options *given, const char *command, const char *const *names);
void options_print(const char *const *names);
void options_free(options *given);

#endif
