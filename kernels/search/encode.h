/* 4-bit codes from scales that have been chosen. */
#ifndef LQ_KERNELS_SEARCH_ENCODE_H
#define LQ_KERNELS_SEARCH_ENCODE_H

#include "kernels/pieces.h"

/* y = encode0(x / divisor), as int4 or e2m1, for a piece whose blocks are one row high. The divisors
 * are in row-major order, and may be any f32. Reads into their slack. */
#define encode_quotients PER_TIER(lq_encode_quotients)
void encode_quotients(const piece *p, const float *divisors);

#endif
