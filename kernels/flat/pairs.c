/* FlatQuant's x * P2 in pairs of bf16, with AVX512-BF16. The contract is in flat.h. */
#include "kernels/flat/microkernel.h"

/* Subtracting one sends zero to the top, so that the minimum passes over it. */
INLINE vi lower_least(vi least, vi pairs) {
    return _mm512_min_epu16(least, u16_sub(pairs & u16_splat(0x7FFF), u16_splat(1)));
}

INLINE bool are_large_enough(vi least) {
    return !_mm512_cmplt_epu16_mask(least, u16_splat((int)(power_of_two(-56) >> 16) - 1));
}

static bool pair_columns(const lq_tile *given) {
    const lq_tile tile = given->cols % 2 ? *given : flattened(given);
    const int64_t bytes = bytes_of(LQ_BF16, tile.cols);
    vi least = ~vi_zero();
    for (int64_t row = 0; row < tile.rows; row++) {
        const uint8_t *from = tile.x + row * tile.x_stride;
        uint8_t *to = tile.y + row * tile.y_stride;
        for (int64_t at = 0; at < bytes; at += VECTOR_BYTES) {
            prefetch((uintptr_t)from + at + NEARBY, VECTOR_BYTES);
            const vi pairs = bytes - at < VECTOR_BYTES ? vi_load_partial(from + at, bytes - at)
                                                       : vi_load(from + at);
            least = lower_least(least, pairs);
            vi_store(to + at, _mm512_rol_epi32(pairs, 16));
        }
    }
    return are_large_enough(least);
}

static bool pair_rows(const uint8_t *panel, int64_t rows, int64_t row_bytes, uint8_t *to) {
    vi least = ~vi_zero();
    for (int64_t row = 0; row < rows; row += 2) {
        for (int64_t at = 0; at < row_bytes; at += VECTOR_BYTES, to += VECTOR_BYTES) {
            const uint8_t *from = panel + row * row_bytes + at;
            vi pairs = vi_load(from);
            if (row + 1 < rows) pairs |= _mm512_srli_epi32(vi_load(from + row_bytes), 16);
            least = lower_least(least, pairs);
            vi_store(to, pairs);
        }
    }
    return are_large_enough(least);
}

const lq_flat_pair_kernel lq_flat_pairs_avx512 = {
    .name = "flat_bf16_pairs_avx512",
    .pair_columns = pair_columns,
    .pair_rows = pair_rows,
    .multiply = multiply_panel,
};
