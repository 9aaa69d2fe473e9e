/* The functions of one tier's lq_search_kernels, which search.h describes. */
#ifndef LQ_KERNELS_SEARCH_ENTRIES_H
#define LQ_KERNELS_SEARCH_ENTRIES_H

#include "kernels/search/search.h"
#include "simd/tier.h"

void PER_TIER(lq_nv_quant_tile)(const lq_tile *tile, float tensor_scale, lq_grid scale,
                                bool with_codes);
void PER_TIER(lq_search_tile)(const lq_tile *tile, const lq_search *search, lq_grid scale);

#endif
