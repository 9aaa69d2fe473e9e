/* Many rows times weights of any format, with AVX512-BF16. Every code is exact in bf16, so each run
 * of columns is summed in pairs, and then scaled. LEAST_BF16_A keeps sums normal. */
#define TILE_OF_DOTS

#include "codecs/vector.h"
#include "kernels/matrix/table.h"

INLINE shorts load_as_bf16(lq_type codec, const uint8_t *codes) {
    if (codec == LQ_BF16) return load_shorts(codes);
    if (codec == LQ_INT8) return narrow_to_bf16(load_int8(codes));
    return decode_to_bf16(codec, spread_for_shorts(load_codes(codec, codes)));
}

INLINE void unpack_batches(lq_type codec, const uint8_t *codes, int64_t count, uint8_t *to) {
    for (int64_t col = 0; col < count; col += BATCH)
        store_shorts(to + bytes_of(LQ_BF16, col),
                     load_as_bf16(codec, codes + bytes_of(codec, col)));
}

static void unpack(lq_type codec, bool weights, const uint8_t *codes, int64_t count, uint8_t *to) {
    (void)weights;
    switch (codec) {
    case LQ_BF16: unpack_batches(LQ_BF16, codes, count, to); break;
    case LQ_E4M3: unpack_batches(LQ_E4M3, codes, count, to); break;
    case LQ_E5M2: unpack_batches(LQ_E5M2, codes, count, to); break;
    case LQ_HIF8: unpack_batches(LQ_HIF8, codes, count, to); break;
    case LQ_E2M1: unpack_batches(LQ_E2M1, codes, count, to); break;
    case LQ_INT8: unpack_batches(LQ_INT8, codes, count, to); break;
    default: unpack_batches(LQ_INT4, codes, count, to); break;
    }
}

typedef vf dot_sums;

INLINE dot_sums dot_zero(void) { return f32_splat(0); }

INLINE dot_sums dot_by_word(dot_sums sums, const uint8_t *left, vi right) {
    return _mm512_dpbf16_ps(sums, (__m512bh)f32_splat(load_f32(left)), (__m512bh)right);
}

INLINE vf value_of_run(dot_sums sums, const int32_t *excess) {
    (void)excess;
    return sums;
}

#include "kernels/matrix/dot_tile.h"

const lq_dot_kernels LQ_KERNELS = {.panel = {LANES, PANEL_VECTORS, 0},
                                   .value_bytes = sizeof(uint16_t),
                                   .longest_run = 1 << 14,
                                   .unpack = unpack,
                                   .multiply_panel = multiply_panel};
