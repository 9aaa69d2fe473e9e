/* One tier's table of the loops around the microkernels. */
#include "kernels/products/entries.h"
#include "kernels/products/epilogue.h"
#include "kernels/products/scales.h"
#include "kernels/products/widen.h"

const lq_panel_kernels PER_TIER(lq_panels) = {
    .nr = NR,
    .pack = PER_TIER(lq_pack),
    .unpack = PER_TIER(lq_unpack),
    .pack_gguf = PER_TIER(lq_pack_gguf),
    .unpack_gguf = PER_TIER(lq_unpack_gguf),
    .widen_head = widen_head,
    .widen_scales = widen_scales,
    .repeat = repeat,
    .widen = widen,
    .subtract = subtract,
    .finish = finish,
};
