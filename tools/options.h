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
    const char *block_text;
    block block;              /* to write, or {0, 0} */
    const block *input_block; /* to read, or NULL */
    lq_type dtype;
    const char *importance;    /* a path, or NULL */
    const char **only, **skip; /* patterns, ending with NULL */
    bool pow2_scales, dry_run, force, json, help, version;
} options;

static inline bool has_patterns(const options *given) { return *given->only || *given->skip; }

/* The first operand is still the command's name. */
void options_parse(int argc, char **argv, options *given);
/* `letters` picks options by their letters in options.c. */
void options_allow(const options *given, const char *command, const char *letters);
void options_print(const char *letters);
void options_free(options *given);

#endif
