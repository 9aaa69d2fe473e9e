/* Tells loaders which modules stay float. They expect every other linear layer to be quantised. */
#ifndef LANEQUANT_IGNORED_H
#define LANEQUANT_IGNORED_H

#include "checkpoints/write/plan.h"

/* A new array, or NULL if memory runs out. It names the float modules as the checkpoint has them.
 *
 * A loader may know a module by another name, such as "model.language_model.layers.0.mlp.gate" for
 * "language_model.model.layers.0.mlp.gate", and a tied head is in no file at all. `with_patterns`
 * adds regular expressions for those. Each regular expression follows the prefix. If that is "",
 * the loader takes names for regular expressions too. */
json_t *ignored_modules(const plan *p, const char *prefix, bool with_patterns);

#endif
