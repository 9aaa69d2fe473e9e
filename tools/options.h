/* The command line's options. */
#ifndef LANEQUANT_OPTIONS_H
#define LANEQUANT_OPTIONS_H

#include "schemes.h"

typedef struct options {
    char **operands; /* what follows the command's name, without the options */
    int operand_count;
    unsigned seen;      /* one bit for each option that was given */
    lq_context context; /* the back end and threads, with no parallel_for */
    const scheme *scheme;
    const char *block_text;   /* --block-size as it was typed, or NULL */
    block block;              /* what that means for the scheme, or {0, 0} */
    const block *input_block; /* --input-block-size, or NULL */
    lq_type dtype;
    const char *importance;    /* a path, or NULL */
    const char **only, **skip; /* patterns, ending with NULL */
    bool pow2_scales, dry_run, force, json, help, version;
} options;

static inline bool has_patterns(const options *given) { return *given->only || *given->skip; }

/* Dies if a value is wrong. Afterwards, the first operand is still the command's name. */
void options_parse(int argc, char **argv, options *given);
/* These take the names of a command's own options. Every command also has --isa and --threads. The
 * first dies if any other was given, and the second prints their help. */
void options_allow(const options *given, const char *command, const char *const *names);
void options_print(const char *const *names);
void options_free(options *given);

#endif
