/* A quantised weight as lq_linear_pack takes it, so that a program can keep it quantised. */
#ifndef LANEQUANT_OPERANDS_H
#define LANEQUANT_OPERANDS_H

#include "checkpoints/encoding.h"

/* An operand that the weight lacks has the type LQ_NO_TYPE. */
typedef struct linear_operands {
    lq_tensor w;            /* [N, K] or [G, N, K]: two's complement, and low nibble first */
    lq_tensor scale;        /* in its stored type; an f32 1 for a plain cast */
    lq_tensor shift;        /* float, shaped like the scale */
    lq_tensor tensor_scale; /* f32 [1], or [G * N] */
    block block;            /* lq_linear_pack's block sizes */
} linear_operands;

/* Why the weight can only be decoded, or NULL if it has operands.
 *
 * The operands leave two things in w->coded to the caller. If it is `transposed`, the float model's
 * weight is [G, K, N]. If it has FlatQuant's `left` and `right`, the layer's input must go through
 * lq_flat_quant with them, `clip_ratio` and the optional `channel_scale`. */
const char *why_no_operands(const weight *w);

/* Makes views, without data, for `count` of the weight's matrices. */
linear_operands operands_of(const weight *w, int64_t count);
/* Fills such views, once the caller has given them data, from the matrix `first` on. */
bool read_operands(const weight *w, int64_t first, const linear_operands *out, problem *why);

#endif
