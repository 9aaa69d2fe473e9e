/* A model as its user thinks of it: tensors of numbers, some stored as codes with scales. */
#ifndef LANEQUANT_WEIGHTS_H
#define LANEQUANT_WEIGHTS_H

#include "model/checkpoint.h"
#include "model/schemes.h"

typedef struct weight {
    char *name; /* as a float model has it */
    stored data;
    stored scale; /* has no tensor unless the data are codes */
    block block;  /* neither side is 0 */
} weight;

typedef struct weights {
    weight *items; /* sorted by name */
    size_t count;
    size_t quantised;   /* how many have a scale */
    size_t for_runtime; /* other tensors, such as input_scale, that only serve quantised layers */
} weights;

/* Pairs codes with their scales, or says why the model can't be decoded. `given` is the user's
 * block size, or NULL. The caller frees the result either way. */
bool weights_find(const checkpoint *model, const block *given, weights *found, problem *why);
/* Opens a model and finds its weights, or dies. */
void weights_open(checkpoint *model, const char *path, const block *given, weights *found);
void weights_free(weights *found);
/* NULL if there is no such weight. */
const weight *weight_named(const weights *found, const char *name);

/* The type and shape of its elements, without data. */
static inline lq_tensor weight_view(const weight *w) { return tensor_view(w->data.tensor, NULL); }

#endif
