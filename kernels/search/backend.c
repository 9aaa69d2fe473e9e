/* One tier's table of the kernels in this folder. */
#include "kernels/search/entries.h"

const lq_search_kernels PER_TIER(lq_search) = {
    .name = "nvfp4_and_search_" TIER_NAME,
    .nv_quant = PER_TIER(lq_nv_quant_tile),
    .search = PER_TIER(lq_search_tile),
};
