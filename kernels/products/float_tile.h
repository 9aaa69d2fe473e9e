/* The loop of the microkernels that work in floating point. Within each pair of columns the second
 * is added first, as that is the order of vdpbf16ps. */
#ifndef LQ_KERNELS_PRODUCTS_FLOAT_TILE_H
#define LQ_KERNELS_PRODUCTS_FLOAT_TILE_H

#include "kernels/products/pairs.h"
#include "kernels/products/tiles.h"

/* Adds the products of two columns to the sums of each row. `x` points at their values. */
typedef void pair_function(lq_type weights, const uint8_t *codes, const uint8_t *const *x,
                           int64_t x_at, int rows, vf sums[][2], vi *watch);

typedef struct {
    pair_function *add_pair;
    lq_type weights;
    int value_bytes;
} float_method;

/* One sum waits for each multiply-add before it, so a tile with few rows takes several runs side by
 * side. */
INLINE void multiply_runs(tile *t, float_method method, int rows, int abreast, int run,
                          int64_t x_at, vi *watch) {
    const int64_t x_step = run_bytes(run, method.value_bytes);
    const int64_t pair_bytes = bytes_of(method.weights, 2 * NR), codes_step = run / 2 * pair_bytes;
    /* What is expanded was packed in a byte or two. */
    const int64_t packed_bytes = method.weights == LQ_F32 ? 2 * NR : pair_bytes;
    vf sums[MOST_ABREAST][MOST_MR][2];
    UNROLLED for (int i = 0; i < abreast * rows; i++) sums[i / rows][i % rows][0] =
        sums[i / rows][i % rows][1] = f32_splat(0);

    const uint8_t *codes = t->codes;
    for (int64_t col = 0; col < run; col += 4, codes += 2 * pair_bytes) {
        prefetch_codes(t, 2 * abreast * packed_bytes);
        UNROLLED for (int64_t i = 0; i < 2 * abreast; i++) {
            const int64_t u = i % abreast, pair = i / abreast;
            const int64_t values = sizeof(lq_run_header) + (col + 2 * pair) * method.value_bytes;
            method.add_pair(method.weights, codes + u * codes_step + pair * pair_bytes, t->x,
                            x_at + u * x_step + values, rows, sums[u], watch);
        }
    }
    t->codes += abreast * codes_step;

    UNROLLED for (int64_t u = 0; u < abreast; u++) {
        const int64_t block = next_block(&t->blocks);
        UNROLLED for (int r = 0; r < rows; r++)
            add_run(t, r, t->x[r] + x_at + u * x_step, block, sums[u][r]);
    }
}

/* Returns add_pair's `watch`, whose bytes start from 1. */
INLINE vi multiply_float_tile(const lq_microkernel_call *p, int64_t row, int rows,
                              float_method method) {
    const int abreast = rows < MOST_ABREAST ? MOST_ABREAST / rows : 1, run = p->run;
    const int64_t x_step = run_bytes(run, method.value_bytes), end = p->runs * x_step;
    tile t = start_tile(p, row, rows);
    vi watch = u8_splat(1);
    int64_t x_at = 0;
    for (; abreast > 1 && x_at + abreast * x_step <= end; x_at += abreast * x_step)
        multiply_runs(&t, method, rows, abreast, run, x_at, &watch);
    for (; x_at < end; x_at += x_step) multiply_runs(&t, method, rows, 1, run, x_at, &watch);
    return watch;
}

/* Stores the f32 values of a row as `type`, after multiplying them by `factor`. */
INLINE void prepare_floats(lq_x_row row, lq_type type, float factor, uint8_t *to) {
    enum { STRETCH = 256 };
    const int64_t size = bytes_of(type, 1);
    for (int64_t first = 0; first < row.cols; first += STRETCH) {
        const int64_t cols = min_i64(STRETCH, row.cols - first);
        const uint8_t *values = row.values + bytes_of(LQ_F32, first);
        _Alignas(VECTOR_BYTES) uint8_t copy[STRETCH * sizeof(float)];
        if (cols < STRETCH) {
            memset(copy, 0, sizeof copy);
            values = memcpy(copy, values, (size_t)bytes_of(LQ_F32, cols));
        }
        for (int64_t col = 0; type != LQ_F32 && col < STRETCH; col += BATCH) {
            floats f = load_floats(LQ_F32, values + bytes_of(LQ_F32, col));
            UNROLLED for (int i = 0; i < 4; i++) f.v[i] *= f32_splat(factor);
            store_floats(type, copy + col * size, f);
        }
        if (type != LQ_F32) values = copy;

        for (int64_t col = 0; col < cols; col += row.run, to += run_bytes(row.run, size)) {
            const lq_run_header header = {.scale = row.scales[next_block(&row.blocks)]};
            memcpy(to, &header, sizeof header);
            for (int64_t at = 0; at < row.run * size; at += SHORT_RUN * size)
                memcpy(to + sizeof header + at, values + col * size + at, SHORT_RUN * size);
        }
    }
}

#endif
