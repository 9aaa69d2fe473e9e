/* Finding amax, the largest magnitude. It is NaN if any element is. */
#ifndef LQ_KERNELS_ELEMENTWISE_AMAX_H
#define LQ_KERNELS_ELEMENTWISE_AMAX_H

#include "kernels/elementwise/pieces.h"

/* The amax of each 1 x width block, in row-major order. It may write into the array's SLACK. */
#define row_block_amax PER_TIER(lq_row_block_amax)
void row_block_amax(const lq_tile *tile, int64_t width, float *amax);

/* The amax of each block of a piece, in row-major order. Fills in the slack with zeros. */
#define piece_amax PER_TIER(lq_piece_amax)
void piece_amax(const piece *p, float *amax);

/* The amax of a whole tile. */
#define tile_amax PER_TIER(lq_tile_amax)
float tile_amax(const lq_tile *tile);

#endif
