/* Opens models, or dies. */
#ifndef LANEQUANT_MODELS_H
#define LANEQUANT_MODELS_H

#include "checkpoints/weights.h"

/* One of the models that a path names. A diffusers pipeline has several, and anything else one. */
typedef struct model_part {
    char *folder; /* "", or in a pipeline a sub-folder such as "vae/" */
    checkpoint model;
    weights weights; /* empty until they are found */
} model_part;

typedef struct model_parts {
    model_part *items;
    size_t count;
    size_t tensor_count, shard_count; /* of all parts */
    int64_t bytes;
} model_parts;

void open_checkpoint(checkpoint *model, const char *path);

model_parts open_parts(const char *path);
/* `given` is the user's block size, or NULL. */
void find_weights(model_parts *parts, const block *given);
void close_parts(model_parts *parts);

#endif
