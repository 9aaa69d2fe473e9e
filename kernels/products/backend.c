/* One tier's table of the loops around the microkernels. */
#include "kernels/products/entries.h"
#include "kernels/products/epilogue.h"
#include "kernels/products/scales.h"
#include "kernels/products/widen.h"

static void widen_scales(lq_type type, const uint8_t *panel, int64_t blocks, float *to) {
    /* This reaches at least as far as the next call's scales. */
    widen_pairs(type, panel, blocks, max_i64(bytes_of(type, blocks * NR), 2048), to);
}

static void widen_head(const lq_head *head, const uint8_t *from, float *scales, float *shifts) {
#define CASE(type) \
    case type: widen_k_head(type, from, STREAM_AHEAD, scales, shifts); break;
    switch (head->weights) {
        FOR_EACH_K_TYPE(CASE)
    default:
        widen_head_of(CODES_E2M1, head->shift_type, head, from, STREAM_AHEAD, scales,
                      shifts); /* which may have any scales */
    }
#undef CASE
}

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
