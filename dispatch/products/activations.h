/* Preparing x for a microkernel: quantising it if need be, and arranging it in runs. */
#ifndef LQ_DISPATCH_PRODUCTS_ACTIVATIONS_H
#define LQ_DISPATCH_PRODUCTS_ACTIVATIONS_H

#include "dispatch/products/plan.h"

/* The room that lq_prepare needs for rows of this length. */
int64_t lq_prepare_scratch_bytes(int64_t cols);

/* Writes the plan's planes for each row of a part of x, which starts on a whole run. A float x that
 * must be quantised is cut into blocks of x->block.width. */
void lq_prepare(const lq_plan *plan, const lq_operand *x, lq_part part, uint8_t *to,
                uint8_t *scratch);

/* Decodes a part that may start anywhere in a block, with its scales, to rows of `to.type`. */
void lq_decode_part(const lq_kernels *kernels, const lq_operand *from, lq_part part, lq_grid to);

#endif
