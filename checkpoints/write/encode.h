/* Quantises a matrix in memory, or a part of one that holds whole blocks. */
#ifndef LANEQUANT_ENCODE_H
#define LANEQUANT_ENCODE_H

#include "checkpoints/write/schemes.h"

typedef struct encoder {
    const lq_context *context;
    const scheme *scheme;
    bool search;                 /* for the best scales, in the 4-bit schemes */
    const lq_tensor *importance; /* for that search, or NULL */
    bool pow2_scales;
    float scale_floor; /* no block gets a smaller scale */
    float *spare;      /* room for an f32 for each scale */
} encoder;

/* Views, without data, of the scheme's parts for x. `float_type` is the model's. */
lq_weight weight_for(const scheme *s, block size, const lq_tensor *x, lq_type float_type);

/* NVFP4's tensor scale for weights with this largest magnitude. */
float tensor_scale_for(float amax);

/* Fills in the codes and scales of such views. A tensor scale must be filled in already. */
bool encode(const encoder *how, const lq_tensor *x, const lq_weight *w, problem *why);

#endif
