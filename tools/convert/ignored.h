/* Tells loaders which modules stay float. They expect every other linear layer to be quantised. */
#ifndef LANEQUANT_IGNORED_H
#define LANEQUANT_IGNORED_H

#include "convert/plan.h"

/* An array of the float modules' names, as the checkpoint has them. */
json_t *ignored_names(const plan *p);

/* A loader may know a module by another name, such as "model.language_model.layers.0.mlp.gate" for
 * "language_model.model.layers.0.mlp.gate", and a tied head is in no file at all. This adds regular
 * expressions for those to the array, each after the prefix. */
void add_ignored_patterns(const plan *p, json_t *array, const char *prefix);

#endif
