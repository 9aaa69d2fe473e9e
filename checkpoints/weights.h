/* Finds out what a checkpoint's tensors mean, by the layout that it declares. */
#ifndef LANEQUANT_WEIGHTS_H
#define LANEQUANT_WEIGHTS_H

#include "checkpoints/encoding.h"

/* Every tensor of the float model. Scales, markers and the like are not among them. */
typedef struct weights {
    weight *items; /* sorted by name */
    size_t count;
    size_t quantised;   /* how many are stored as codes */
    size_t for_runtime; /* activation and KV-cache scales, which only serve the quantised model */
} weights;

/* Refuses a model unless all of it can be decoded. `given` is the user's block size, or NULL. The
 * caller frees the result either way, before closing the model. */
bool weights_find(const checkpoint *model, const block *given, weights *found, problem *why);
void weights_free(weights *found);
/* NULL if there is no such weight. */
const weight *weight_named(const weights *found, const char *name);

#endif
