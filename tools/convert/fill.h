/* Carries out a plan with a crew, which reads the input a tile at a time. */
#ifndef LANEQUANT_FILL_H
#define LANEQUANT_FILL_H

#include "checkpoints/write/shards.h"
#include "stream/sweep.h"

typedef struct errors {
    tally sums;         /* over the quantised weights */
    const entry *worst; /* the one with the largest relative error */
    double worst_error;
} errors;

/* NVFP4's tensor scales take a pass over the weights before any can be quantised. */
static inline bool reads_twice(const plan *p) { return p->scheme && has_tensor_scale(p->scheme); }

errors convert_model(plan *p, const output *out, crew *team);

#endif
