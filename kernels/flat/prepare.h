/* Turning x and the factors into the f32 operands of a product. The contracts are in flat.h. */
#ifndef LQ_KERNELS_FLAT_PREPARE_H
#define LQ_KERNELS_FLAT_PREPARE_H

#include "codecs/float_vector.h"
#include "kernels/flat/flat.h"
#include "simd/transpose.h"

INLINE void store_scaled(vf values, const uint8_t *factors, int64_t col, uint8_t *to) {
    if (factors) values *= f32_load(factors + col * ENTRY_BYTES);
    f32_store(to + col * ENTRY_BYTES, values);
}

INLINE void widen_row(lq_type type, const uint8_t *from, const uint8_t *factors, int64_t cols,
                      uint8_t *to) {
    int64_t col = 0;
    for (; col + BATCH <= cols; col += BATCH) {
        /* A pass that only copies outruns the hardware's prefetcher. */
        prefetch((uintptr_t)from + bytes_of(type, col) + NEARBY, bytes_of(type, BATCH));
        const floats values = load_floats(type, from + bytes_of(type, col));
        UNROLLED_FOR (int64_t v = 0; v < 4; v++)
            store_scaled(values.v[v], factors, col + v * LANES, to);
    }
    for (; col + LANES <= cols; col += LANES)
        store_scaled(load_float_vector(type, from + bytes_of(type, col)), factors, col, to);
    if (col == cols) return;
    if (col) { /* the last vector overlaps the one before it */
        f32_store(to + col * ENTRY_BYTES, f32_splat(0));
        col = cols - LANES;
        store_scaled(load_float_vector(type, from + bytes_of(type, col)), factors, col, to);
        return;
    }
    const vi padded = vi_load_partial(from, bytes_of(type, cols));
    vf values = load_float_vector(type, (const uint8_t *)&padded);
    if (factors) values *= (vf)vi_load_partial(factors, cols * ENTRY_BYTES);
    f32_store(to, values);
}

INLINE void widen_rows(lq_type type, lq_tile tile, const uint8_t *factors, int64_t factors_stride) {
    for (int64_t row = 0; row < tile.rows; row++) {
        const uint8_t *from = tile.x + row * tile.x_stride;
        uint8_t *to = tile.y + row * tile.y_stride;
        if (factors)
            widen_row(type, from, factors + row * factors_stride, tile.cols, to);
        else
            widen_row(type, from, NULL, tile.cols, to);
    }
}

static void widen(const lq_tile *tile, const uint8_t *factors, int64_t factors_stride) {
    const lq_tile rows = !factors || factors_stride == tile->y_stride ? flattened(tile) : *tile;
    if (tile->from == LQ_BF16)
        widen_rows(LQ_BF16, rows, factors, factors_stride);
    else if (tile->from == LQ_F16)
        widen_rows(LQ_F16, rows, factors, factors_stride);
    else
        widen_rows(LQ_F32, rows, factors, factors_stride);
}

static void transpose(uint8_t *square, int64_t side) {
    const int64_t stride = side * ENTRY_BYTES;
    for (int64_t row = 0; row < side; row += LANES) {
        for (int64_t col = 0; col <= row; col += LANES) {
            uint8_t *const corners[2] = {square + row * stride + col * ENTRY_BYTES,
                                         square + col * stride + row * ENTRY_BYTES};
            vi parts[2][LANES];
            for (int p = 0; p < 2; p++) {
                UNROLLED_FOR (int i = 0; i < LANES; i++)
                    parts[p][i] = vi_load(corners[p] + i * stride);
                transpose_units(ENTRY_BYTES, parts[p]);
            }
            for (int p = 0; p < 2; p++) {
                UNROLLED_FOR (int i = 0; i < LANES; i++)
                    vi_store(corners[p] + i * stride, parts[1 - p][i]);
            }
        }
    }
}

#endif
