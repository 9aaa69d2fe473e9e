/* The functions of one tier's lq_kernels, which kernels/elementwise/elementwise.h describes. */
#ifndef LQ_KERNELS_ELEMENTWISE_ENTRIES_H
#define LQ_KERNELS_ELEMENTWISE_ENTRIES_H

#include "kernels/elementwise/elementwise.h"
#include "simd/tier.h"

void PER_TIER(lq_convert_tile)(const lq_tile *tile, const lq_conversion *conversion);
void PER_TIER(lq_block_quant_tile)(const lq_tile *tile, lq_block block, const lq_scale_rule *rule,
                                   lq_grid scale);
void PER_TIER(lq_mx_quant_tile)(const lq_tile *tile, float dst_type_max, lq_grid scale);
void PER_BASE_TIER(lq_decode_gguf)(const lq_tile *tile);
float PER_TIER(lq_quant_max_tile)(const lq_tile *tile, float scale);

#endif
