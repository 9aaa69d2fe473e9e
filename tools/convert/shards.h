/* Writes a model's shards. Each holds the weights of the input's shard with the same name. */
#ifndef LANEQUANT_SHARDS_H
#define LANEQUANT_SHARDS_H

#include "convert/plan.h"
#include "stream/sweep.h"

typedef struct written {
    int64_t bytes;      /* of tensors' data */
    tally sums;         /* over the quantised weights */
    const entry *worst; /* the one with the largest relative error */
    double worst_error;
} written;

/* Dies if the output would have more tensors than the command can read again. */
void check_tensor_count(const plan *p);
/* Writes the index too, if the model has one. */
written write_shards(const plan *p, crew *team);

#endif
