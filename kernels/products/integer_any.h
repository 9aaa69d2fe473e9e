/* The integer microkernels' loop for any call. It sums `runs_together` runs before it scales them,
 * and follows blocks of any width. Its codes have 4 or 8 bits. */
#ifndef LQ_KERNELS_PRODUCTS_INTEGER_ANY_H
#define LQ_KERNELS_PRODUCTS_INTEGER_ANY_H

#include "kernels/products/integer_strip.h"

/* Keeps the sums so far, and starts the run at `x_at`. Sums of 32 bits just go on, but those of 16
 * bits would overflow, so they are moved to `carried`. */
INLINE void continue_with_run(const strip *t, int64_t x_at, run_sums *sums, int32_t *carried) {
    const bool goes_on = !adds_in_16_bits(is_small(t->form.codes));
    UNROLLED_FOR (int64_t i = 0; i < 2 * t->rows; i++) {
        if (goes_on) break;
        int32_t *at = carried + i * LANES;
        vi_store(at, i32_add(vi_load(at), total_of(t, sums, i / 2, i % 2)));
    }
    start_run(t, x_at, goes_on, sums);
}

/* Totals the sums, with any that were carried, and adds them to the outputs. */
INLINE void end_runs(strip *t, int64_t x_at, int64_t block, const run_sums *sums,
                     int32_t *carried) {
    vi totals[MOST_MR][2];
    vf converted[MOST_MR][2];
    UNROLLED_FOR (int i = 0; i < 2 * t->rows; i++)
        totals[i / 2][i % 2] = total_of(t, sums, i / 2, i % 2);
    if (adds_in_16_bits(is_small(t->form.codes)) && carried) {
        UNROLLED_FOR (int64_t i = 0; i < 2 * t->rows; i++) {
            totals[i / 2][i % 2] = i32_add(totals[i / 2][i % 2], vi_load(carried + i * LANES));
            vi_store(carried + i * LANES, vi_zero());
        }
    }
    UNROLLED_FOR (int i = 0; i < 2 * t->rows; i++)
        converted[i / 2][i % 2] = i32_to_f32(totals[i / 2][i % 2]);
    add_run(t, x_at, block, converted);
}

/* `is_plain` promises long runs and no shifts. */
INLINE void multiply_groups(lq_microkernel_call *call, int64_t row, int rows, strip_form form,
                            bool is_plain) {
    const bool is_long = is_plain || call->run == LONG_RUN;
    const int64_t x_step = x_run_bytes(form.codes, SHORT_RUN << is_long);
    const int64_t end = (call->cols / SHORT_RUN >> is_long) * x_step,
                  group = call->runs_together * x_step;
    strip t = start_strip(call, row, rows, form);
    for (int64_t x_at = 0; x_at < end; x_at += x_step) {
        const int64_t block = next_block(&t.blocks), last = min_i64(x_at + group, end) - x_step;
        run_sums sums;
        start_run(&t, x_at, false, &sums);
        for (;; continue_with_run(&t, x_at += x_step, &sums, call->carried)) {
            add_columns(&t, 0, x_at, 0, &sums);
            if (is_long) add_columns(&t, SHORT_RUN, x_at, SHORT_RUN, &sums);
            t.codes += packed_bytes(form.codes, SHORT_RUN) << is_long;
            if (!is_plain && form.codes != CODES_E2M1 && t.shifts) add_shifts(&t, x_at, block);
            if (x_at == last) break;
        }
        end_runs(&t, x_at, block, &sums, call->runs_together > 1 ? call->carried : NULL);
    }
    end_strip(&t, call);
}

INLINE void multiply_any_strip(lq_microkernel_call *call, int64_t row, int rows, strip_form form) {
    if (rows == DOT_STRIP_ROWS && call->run == LONG_RUN && !call->shifts)
        multiply_groups(call, row, rows, form, true);
    else
        multiply_groups(call, row, rows, form, false);
}

#endif
