/* Which weights the loaders, transformers and vLLM, can take quantised. A wrong guess here gives a
 * model that loads and computes garbage, since they fill in what they miss with random numbers. */
#ifndef LANEQUANT_LOADERS_H
#define LANEQUANT_LOADERS_H

#include "convert/plan.h"

/* The rules that apply to one model in one scheme. The caller frees them. */
typedef struct loader_rules loader_rules;
loader_rules *loader_rules_new(const plan *p);

/* CHOSEN, or why the matrix or stack must stay float. */
verdict judge_for_loaders(const loader_rules *rules, const entry *e, const char *module);

/* Loaders give some float modules names that no tensor has. This returns a new set of regular
 * expressions for the ends of those names. */
json_t *hidden_float_modules(const plan *p);

/* transformers decodes a compressed-tensors model at its first use. Some load only if it does so at
 * once, which config.json can ask for. */
bool needs_decoding_on_load(const plan *p);

/* What transformers fails to load in this folder, though it is valid, or NULL. */
const char *transformers_fault(const plan *p);

#endif
