/* The files of a model's folder other than its shards, index and config.json. */
#ifndef LANEQUANT_EXTRAS_H
#define LANEQUANT_EXTRAS_H

#include "model/checkpoint.h"

/* Arrays of paths within the folder. */
typedef struct extras {
    json_t *copied;
    json_t *stale; /* weights in other formats, which would no longer match */
} extras;

/* Follows links, and protects what they lead to from the output. Empty for a lone file. */
extras extras_find(const checkpoint *model);
void extras_copy(const checkpoint *model, const extras *found);
void extras_free(extras *found);

#endif
