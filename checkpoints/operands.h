/* A quantised weight as lq_linear_pack takes it, so that a program can keep it quantised. */
#ifndef LANEQUANT_OPERANDS_H
#define LANEQUANT_OPERANDS_H

#include "checkpoints/encoding.h"

/* Why the weight can only be decoded, or NULL if it has operands.
 *
 * The operands leave two things in w->coded to the caller. If it is `transposed`, the float model's
 * weight is [G, K, N]. If it has FlatQuant's `left` and `right`, the layer's input must go through
 * lq_flat_quant with them, `clip_ratio` and the optional `channel_scale`. */
const char *why_no_operands(const weight *w);

/* Describes `count` of the weight's matrices, in views without data. A plain cast gets the scale 1. */
lq_weight operands_of(const weight *w, int64_t count);
/* Fills such views, once the caller has given them data, from the matrix `first` on. */
bool read_operands(const weight *w, int64_t first, const lq_weight *out, problem *why);

#endif
