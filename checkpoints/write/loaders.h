/* Which weights the loaders, transformers and vLLM, can take quantised. A wrong guess here gives a
 * model that loads and computes garbage, since they fill in what they miss with random numbers. */
#ifndef LANEQUANT_LOADERS_H
#define LANEQUANT_LOADERS_H

#include "checkpoints/write/plan.h"

/* Whether a config can describe the scheme with this block. */
bool loaders_take_block(const scheme *s, block size);

/* What holds for a whole model in one scheme. */
typedef struct loader_rules {
    const plan *p;
    bool has_blocks;
    uint64_t exceptions; /* a bit for each one that applies */
} loader_rules;
loader_rules loader_rules_for(const plan *p);

/* CHOSEN, or why the matrix or stack must stay float. */
verdict judge_for_loaders(const loader_rules *rules, const entry *e, const char *module);

/* Loaders give some float modules names that no tensor has. This adds regular
 * expressions for the ends of those names to a set. */
bool add_hidden_float_modules(const plan *p, json_t *endings, problem *why);

/* transformers decodes a compressed-tensors model at its first use. Some load only if it does so at
 * once, which config.json can ask for. */
bool needs_decoding_on_load(const plan *p);

/* What transformers gets wrong in this folder, though it is valid, or NULL. It raises for such a
 * folder, if need be because configs.c makes it. */
const char *transformers_fault(const plan *p);
/* A sentence on which of vLLM and SGLang will refuse it, or NULL. */
const char *engines_fault(const plan *p);

#endif
