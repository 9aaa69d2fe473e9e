/* Encoding x / scale in floating point, for `count` blocks. `scales` is the array that ops->scale
 * points to. It is overwritten. kernels/elementwise/scales.h says which blocks are regular. */
#ifndef LQ_KERNELS_ELEMENTWISE_DIVIDE_H
#define LQ_KERNELS_ELEMENTWISE_DIVIDE_H

#include "kernels/elementwise/operands.h"

#define divide_regular PER_TIER(lq_divide_regular)
void divide_regular(const lq_tile *tile, operands *ops, int64_t count, float *scales);

#define divide_irregular PER_TIER(lq_divide_irregular)
void divide_irregular(const lq_tile *tile, operands *ops, const float *amax, int64_t count,
                      float *scales);

#endif
