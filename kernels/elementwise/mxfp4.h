/* bf16 to MXFP4 in one pass. Encoding costs so little here that a separate pass for amax would
 * show. */
#ifndef LQ_KERNELS_ELEMENTWISE_MXFP4_H
#define LQ_KERNELS_ELEMENTWISE_MXFP4_H

#include "kernels/elementwise/operands.h"

/* The blocks whose scales fill one vector. */
enum { MXFP4_GROUP = LANES * MX_BLOCK };

/* Quantises a row of whole groups, and writes its e8m0 scales: the exponent fields of amax +
 * addend. Stops before a group that holds a magnitude of 2^125 or more, and returns the elements
 * done. */
#define quantise_mxfp4_groups PER_TIER(lq_quantise_mxfp4_groups)
int64_t quantise_mxfp4_groups(const lq_tile *row, uint32_t addend, int64_t ahead, uint8_t *scales);

#endif
