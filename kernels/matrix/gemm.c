/* The f32 GEMM of FlatQuant and of matmul with many rows. Its contract is at lq_gemm. */
#include "codecs/vector.h"
#include "kernels/matrix/table.h"

INLINE vf multiply_add(vf sums, vf left, vf right) {
#if defined(LQ_AVX2) || defined(LQ_AVX512)
    /* Given the intrinsic, gcc moves the sums from register to register in an unrolled loop. */
    __asm__ volatile("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+v"(sums) : "v"(left), "v"(right));
    return sums;
#else
    return f32_fma(right, left, sums);
#endif
}

#include "kernels/matrix/float_tile.h"

INLINE void widen_batch(lq_type codec, const uint8_t *from, uint8_t *to) {
    store_floats(LQ_F32, to, load_batch(codec, from));
}

/* Copies fewer than a batch. A panel's row is whole vectors, which need no call to memcpy. */
INLINE void copy_short_row(lq_type codec, const uint8_t *from, uint8_t *to, int64_t count) {
    const int64_t step = bytes_of(codec, LANES);
    if (count % LANES) {
        memcpy(to, from, (size_t)bytes_of(codec, count));
        return;
    }
    UNROLLED for (int64_t v = 0; v < 3; v++) {
        if (v * LANES < count) memcpy(to + v * step, from + v * step, (size_t)step);
    }
}

INLINE void widen_short_row(lq_type codec, const uint8_t *from, uint8_t *to, int64_t count) {
    uint8_t narrow[BATCH * WORD], wide[BATCH * WORD];
    memset(narrow, 0, (size_t)bytes_of(codec, BATCH));
    copy_short_row(codec, from, narrow, count);
    widen_batch(codec, narrow, wide);
    copy_short_row(LQ_F32, wide, to, count);
}

/* A ragged row ends in a batch that overlaps the one before it. */
INLINE void widen_rows(lq_type codec, lq_tile tile) {
    const int64_t last = tile.cols - BATCH;
    for (int64_t row = 0; row < tile.rows; row++) {
        const uint8_t *from = tile.x + row * tile.x_stride;
        uint8_t *to = tile.y + row * tile.y_stride;
        if (last < 0) {
            widen_short_row(codec, from, to, tile.cols);
            continue;
        }
        for (int64_t col = 0; col < last; col += BATCH) {
            prefetch_ahead(from + bytes_of(codec, col), bytes_of(codec, BATCH));
            widen_batch(codec, from + bytes_of(codec, col), to + col * WORD);
        }
        widen_batch(codec, from + bytes_of(codec, last), to + last * WORD);
    }
}

static void widen(const lq_tile *tile) {
    const lq_tile rows = flattened(tile);
    switch (tile->from) {
    case LQ_F16: widen_rows(LQ_F16, rows); break;
    case LQ_BF16: widen_rows(LQ_BF16, rows); break;
    case LQ_E8M0: widen_rows(LQ_E8M0, rows); break;
    default: widen_rows(LQ_F32, rows); break;
    }
}

typedef uint32_t four_words __attribute__((vector_size(4 * WORD)));

INLINE void transpose_square(const uint8_t *from, int64_t from_stride, uint8_t *to,
                             int64_t to_stride) {
    four_words v[4];
    UNROLLED for (int i = 0; i < 4; i++) memcpy(&v[i], from + i * from_stride, sizeof v[i]);
    /* Interleaving row i with row i + 2, twice over, transposes. */
    UNROLLED for (int round = 0; round < 2; round++) {
        four_words a = v[0], b = v[1], c = v[2], d = v[3];
        v[0] = (four_words){a[0], c[0], a[1], c[1]};
        v[1] = (four_words){a[2], c[2], a[3], c[3]};
        v[2] = (four_words){b[0], d[0], b[1], d[1]};
        v[3] = (four_words){b[2], d[2], b[3], d[3]};
    }
    UNROLLED for (int i = 0; i < 4; i++) memcpy(to + i * to_stride, &v[i], sizeof v[i]);
}

static void transpose(const uint8_t *from, int64_t from_stride, uint8_t *to, int64_t to_stride,
                      int64_t rows, int64_t cols) {
    int64_t whole_rows = rows / 4 * 4, whole_cols = cols / 4 * 4;
    for (int64_t col = 0; col < whole_cols; col += 4) {
        for (int64_t row = 0; row < whole_rows; row += 4)
            transpose_square(from + row * from_stride + col * WORD, from_stride,
                             to + col * to_stride + row * WORD, to_stride);
    }
    for (int64_t col = whole_rows < rows ? 0 : whole_cols; col < cols; col++) {
        for (int64_t row = col < whole_cols ? whole_rows : 0; row < rows; row++)
            memcpy(to + col * to_stride + row * WORD, from + row * from_stride + col * WORD, WORD);
    }
}

const lq_gemm_kernels LQ_KERNELS = {
    {LANES, PANEL_VECTORS, STRIP_A_ROWS}, multiply_panel, widen, transpose};
