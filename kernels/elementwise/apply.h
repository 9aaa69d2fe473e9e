/* Running a loop over any tile. Loops see only whole batches: short tails and narrow blocks are
 * handled here, once. */
#ifndef LQ_KERNELS_ELEMENTWISE_APPLY_H
#define LQ_KERNELS_ELEMENTWISE_APPLY_H

#include "kernels/elementwise/loops.h"

/* Runs a loop over a tile of any width. */
#define apply_loop PER_TIER(lq_apply_loop)
void apply_loop(loop *run, const lq_tile *tile, const operands *ops);

/* Runs a floating-point method in the way that suits the width of the blocks. */
#define apply PER_TIER(lq_apply)
void apply(method how, const lq_tile *tile, const operands *ops);

/* The same where each element has its own scale and offset already. */
#define apply_by_element PER_TIER(lq_apply_by_element)
void apply_by_element(method how, const lq_tile *tile, const operands *ops);

/* A batch must lie in one block, or in exactly two. */
INLINE bool suits_block_loops(int64_t width) { return width >= BATCH || width == BATCH / 2; }

/* Streamed stores may be overtaken by the one that tells another thread that they are done. */
INLINE void finish_tile(const lq_tile *tile) {
    if (tile->stream) finish_streaming();
}

#endif
