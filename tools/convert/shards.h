/* Writes the output's shards. Each holds the weights of the input's shard with the same name. */
#ifndef LANEQUANT_SHARDS_H
#define LANEQUANT_SHARDS_H

#include "convert/plan.h"
#include "stream/tally.h"

typedef struct written {
    json_t *weight_map; /* for the index */
    int64_t bytes;      /* of tensors' data */
    int threads;
    tally sums;          /* over the quantised weights */
    const weight *worst; /* the one with the largest relative error */
    double worst_error;
} written;

written write_shards(const plan *p);

#endif
