/* The models that a report covers: one, or each of a diffusers pipeline's. */
#ifndef LANEQUANT_PARTS_H
#define LANEQUANT_PARTS_H

#include "checkpoints/weights.h"

typedef struct model_part {
    char *prefix; /* goes before its tensors' names: "", or a sub-folder such as "vae/" */
    checkpoint model;
    weights weights; /* empty until the report finds them */
} model_part;

typedef struct model_parts {
    model_part *items;
    size_t count;
    size_t tensor_count, shard_count; /* of all parts */
    int64_t bytes;
} model_parts;

model_parts open_parts(const char *path);
void close_parts(model_parts *parts);

#endif
