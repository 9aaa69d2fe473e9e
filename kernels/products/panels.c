/* One tier's table of the loops around the microkernels. */
#include "kernels/products/epilogue.h"
#include "kernels/products/pack.h"
#include "kernels/products/widen.h"

const lq_panel_kernels PER_TIER(lq_panels) = {
    .nr = NR,
    .pack = pack,
    .unpack = unpack,
    .widen_scales = widen_scales,
    .repeat = repeat,
    .widen = widen,
    .subtract = subtract,
    .finish = finish,
};
