/* The loop of the microkernels that work in floating point. Within each pair of columns the second
 * is added first, as that is the order of vdpbf16ps. */
#ifndef LQ_KERNELS_PRODUCTS_FLOAT_STRIP_H
#define LQ_KERNELS_PRODUCTS_FLOAT_STRIP_H

#include "kernels/products/pairs.h"
#include "kernels/products/strips.h"
#include "simd/accumulate.h"

/* Adds the products of two columns to the sums of each row. Their values are at `x_at`. */
typedef void pair_function(lq_type weights, pair_decoder *decoder, const uint8_t *codes,
                           const strip *t, int64_t x_at, vf sums[][2]);

typedef struct {
    pair_function *add_pair;
    lq_type weights;
    int value_bytes;
} float_method;

/* Takes `cols` columns of one run, or of two side by side. */
INLINE void multiply_runs(strip *t, float_method method, pair_decoder *decoder, int abreast,
                          int64_t cols, int64_t x_at) {
    const int64_t x_step = run_bytes(cols, method.value_bytes);
    const int64_t pair_bytes = bytes_of(method.weights, 2 * NR), codes_step = cols / 2 * pair_bytes;
    /* f32 weights were expanded from codes, and it is those that are prefetched. */
    const int64_t packed_bytes = method.weights == LQ_F32 ? 2 * NR : pair_bytes;
    vf sums[2][MOST_MR][2];
    UNROLLED_FOR (int i = 0; i < abreast * t->rows; i++)
        sums[i / t->rows][i % t->rows][0] = sums[i / t->rows][i % t->rows][1] = f32_splat(0);

    const uint8_t *codes = t->codes;
    for (int64_t col = 0; col < cols; col += 4, codes += 2 * pair_bytes) {
        prefetch_codes(t, 2 * abreast * packed_bytes);
        UNROLLED_FOR (int64_t i = 0; i < 2 * abreast; i++) {
            const int64_t run = i % abreast, pair = i / abreast;
            method.add_pair(method.weights, decoder, codes + run * codes_step + pair * pair_bytes,
                            t, x_at + run * x_step + run_bytes(col + 2 * pair, method.value_bytes),
                            sums[run]);
        }
    }
    t->codes += abreast * codes_step;
    UNROLLED_FOR (int64_t run = 0; run < abreast; run++)
        add_run(t, x_at + run * x_step, next_block(&t->blocks), sums[run]);
}

/* Each multiply-add waits for the one before it, so a low strip takes two runs side by side. */
INLINE void multiply_float_strip(lq_microkernel_call *call, int64_t row, int rows,
                                 float_method method) {
    const int64_t run = call->run, x_step = run_bytes(run, method.value_bytes);
    strip t = start_strip(call, row, rows, (strip_form){.held_rows = VECTOR_REGISTERS / 8});
    pair_decoder decoder = start_decoder(method.weights);
    int64_t x_at = 0, left = call->cols;
    for (; rows <= 2 && left >= 2 * run; left -= 2 * run, x_at += 2 * x_step)
        multiply_runs(&t, method, &decoder, 2, run, x_at);
    for (; left > 0; left -= run, x_at += x_step)
        multiply_runs(&t, method, &decoder, 1, min_i64(run, left), x_at);
    end_strip(&t, call);
    end_decoder(method.weights, &decoder, t.outputs, rows, bytes_of(LQ_F32, SUMS_STRIDE));
}

/* Stores the f32 values of a row as `type`. */
INLINE void prepare_floats(lq_x_row row, lq_type type, uint8_t *to) {
    const int64_t size = bytes_of(type, 1);
    for (int64_t first = 0; first < row.cols; first += STRETCH) {
        const int64_t cols = min_i64(STRETCH, row.cols - first);
        const uint8_t *values = row.values + bytes_of(LQ_F32, first);
        _Alignas(VECTOR_BYTES) uint8_t copy[STRETCH * sizeof(float)];
        if (cols < STRETCH) {
            memset(copy, 0, sizeof copy);
            values = memcpy(copy, values, (size_t)bytes_of(LQ_F32, cols));
        }
        for (int64_t col = 0; type != LQ_F32 && col < STRETCH; col += BATCH)
            store_floats(type, copy + col * size,
                         load_floats(LQ_F32, values + bytes_of(LQ_F32, col)));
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
