/* One tier's table of elementwise kernels. */
#include "kernels/elementwise/amax.h"
#include "kernels/elementwise/entries.h"

const lq_kernels PER_TIER(lq_kernels) = {
    .name = "elementwise_" TIER_NAME,
    .convert = PER_TIER(lq_convert_tile),
    .block_quant = PER_TIER(lq_block_quant_tile),
    .mx_quant = PER_TIER(lq_mx_quant_tile),
    .decode_gguf = PER_BASE_TIER(lq_decode_gguf),
    .amax = tile_amax,
    .quant_max = PER_TIER(lq_quant_max_tile),
};
