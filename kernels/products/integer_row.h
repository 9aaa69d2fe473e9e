/* The integer microkernels' loop for a single row of x, which is how an engine generates text. It
 * waits for memory, and memory idles whenever the loop stops. So it takes a whole panel in one go,
 * and decodes the scales on the way. */
#ifndef LQ_KERNELS_PRODUCTS_INTEGER_ROW_H
#define LQ_KERNELS_PRODUCTS_INTEGER_ROW_H

#include "kernels/products/integer_tile.h"
#include "kernels/products/pairs.h"

INLINE void multiply_row(const lq_microkernel_call *call, lq_type weights, lq_type scale_type,
                         int run) {
    enum { SCALES_AHEAD = 1024 };
    const int64_t x_step = run_bytes(run, dot_value_bytes(is_small(weights))),
                  runs = call->cols / run;
    tile t = start_tile(call, 0, 1);
    for (int64_t first = 0; first < runs; first += 2) {
        const uint8_t *source = t.scales + bytes_of(scale_type, first * NR);
        prefetch((uintptr_t)source + SCALES_AHEAD, bytes_of(scale_type, BATCH));
        const floats scales = load_scale_pair(scale_type, source);
        UNROLLED_FOR (int64_t i = 0; i < 2; i++) {
            if (i && first + i == runs) break;
            const int64_t x_at = (first + i) * x_step;
            run_sums sums;
            sum_run(&t, weights, x_at, run, &sums);
            vf totals[1][2] = {{i32_to_f32(total_of(weights, 1, &sums, 0, 0)),
                                i32_to_f32(total_of(weights, 1, &sums, 0, 1))}};
            add_scaled(&t, x_at, scales.v + 2 * i, totals);
        }
    }
    end_tile(&t);
}

INLINE bool multiply_row_if(const lq_microkernel_call *call, bool applies, lq_type weights,
                            lq_type scale_type, int run) {
    if (applies && call->run == run) multiply_row(call, weights, scale_type, run);
    return applies && call->run == run;
}

static bool stream_row(const lq_microkernel_call *call, lq_type weights, lq_type scales) {
    if (weights == LQ_INT8)
        return multiply_row_if(call, scales == LQ_F16, LQ_INT8, LQ_F16, LONG_RUN);
    if (weights == LQ_INT4)
        return multiply_row_if(call, scales == LQ_F16, LQ_INT4, LQ_F16, LONG_RUN) ||
               multiply_row_if(call, scales == LQ_BF16, LQ_INT4, LQ_BF16, LONG_RUN);
    return multiply_row_if(call, scales == LQ_E8M0, LQ_E2M1, LQ_E8M0, LONG_RUN) ||
           multiply_row_if(call, scales == LQ_E4M3, LQ_E2M1, LQ_E4M3, SHORT_RUN);
}

#endif
