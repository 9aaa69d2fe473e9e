/* One tier's f32 kernel for FlatQuant. */
#include "kernels/flat/epilogue.h"
#include "kernels/flat/microkernel.h"
#include "kernels/flat/prepare.h"

const lq_flat_kernel PER_TIER(lq_flat) = {
    .name = "flat_f32_" TIER_NAME,
    .lanes = LANES,
    .nr = MOST_VECTORS * LANES,
    .widen = widen,
    .transpose = transpose,
    .multiply = multiply_panel,
    .quantise_int4 = quantise_int4,
};
