/* The steps of an integer microkernel: starting a run, adding its columns, and scaling its sums. */
#ifndef LQ_KERNELS_PRODUCTS_INTEGER_STRIP_H
#define LQ_KERNELS_PRODUCTS_INTEGER_STRIP_H

#include "codecs/scalar.h"
#include "kernels/products/integer_codes.h"
#include "kernels/products/strips.h"

/* One row alone has too few sums to keep the multipliers busy, so it splits each between its even
 * and its odd steps. */
typedef struct {
    dot_sums rows[MOST_MR / DOT_ROWS][DOT_PARTS];
    dot_sums odd_steps[DOT_PARTS];
} run_sums;

INLINE bool splits_sums(const strip *t) {
    return t->rows == 1 && DOT_PARTS == 2 && !adds_in_16_bits(is_small(t->form.codes));
}

/* A signed nibble at the top of its byte is 16 times its value, and needs no second shift: 0xF0 is -16.
 * Sums of 32 bits can stay that much too large until they are totalled. */
INLINE bool keeps_nibbles_high(const strip *t) {
    return t->form.codes == CODES_INT4 && !DOT_IS_UNSIGNED && !adds_in_16_bits(true);
}

/* The odd steps of unsigned nibbles can do the same, if they have sums of their own. */
INLINE bool skips_shift(const strip *t) {
    const lq_codes codes = t->form.codes;
    return (codes == CODES_INT4 || codes == CODES_UINT4) && DOT_IS_UNSIGNED && splits_sums(t);
}

/* The bytes of some columns of a panel. */
INLINE int64_t packed_bytes(lq_codes codes, int64_t cols) {
    return cols * NR * code_bits(codes) / 8;
}

INLINE int64_t x_run_bytes(lq_codes codes, int run) {
    return run_bytes(run, dot_value_bytes(is_small(codes)));
}

/* Adds SHORT_RUN columns to the sums. They start at column `w_col` after t->codes, and at column
 * `x_col` of the run whose header is at `x_at`. */
INLINE void add_columns(strip *t, int64_t w_col, int64_t x_at, int64_t x_col, run_sums *sums) {
    const lq_codes codes = t->form.codes;
    /* Expanded codes take their time over the packed ones, and leave some for the next strips. */
    prefetch_codes(t, packed_bytes(is_expanded(codes) ? CODES_INT4 : codes, SHORT_RUN));
    const uint8_t *x[MOST_MR] = {t->x[0]};
    UNROLLED_FOR (int r = 0; r < t->rows; r++) x[r] = t->x[r] + x_at + sizeof(lq_run_header);
    if (t->rows < DOT_ROWS) x[t->rows] = x[0];
    if (t->rows > 4) forget_loads();
    UNROLLED_FOR (int64_t col = 0; col < SHORT_RUN; col += DOT_DEPTH) {
        const int64_t step = (w_col + col) / DOT_DEPTH;
        vi w[DOT_PARTS];
        UNROLLED_FOR (int64_t i = 0; i < DOT_PARTS; i++) {
            if (step % 2 && (skips_shift(t) || keeps_nibbles_high(t)))
                w[i] = load_packed_nibbles(t->codes, step, i) & u8_splat(0xF0);
            else if (keeps_nibbles_high(t))
                w[i] = (vi)((u8_lanes)load_packed_nibbles(t->codes, step, i) << 4);
            else
                w[i] = load_weights(codes, t->codes, step, i);
        }
        UNROLLED_FOR (int r = 0; r < t->rows; r += DOT_ROWS) {
            dot_sums *parts =
                splits_sums(t) && step % 2 ? sums->odd_steps : sums->rows[r / DOT_ROWS];
            UNROLLED_FOR (int i = 0; i < DOT_PARTS; i++)
                parts[i] = dot(is_small(codes), parts[i], w[i], x + r, x_col + col);
        }
    }
}

INLINE void add_shifts(strip *t, int64_t x_at, int64_t block) {
    const float *shifts = t->shifts + block * NR;
    const vf w_shifts[] = {f32_load(shifts), f32_load(shifts + LANES)};
    UNROLLED_FOR (int r = 0; r < t->rows; r++) {
        const vf x_sum = f32_load_splat(t->x[r] + x_at + offsetof(lq_run_header, scaled_sum));
        UNROLLED_FOR (int half = 0; half < 2; half++)
            add_to_output(t, r, half, w_shifts[half], x_sum);
    }
}

/* One row's sums for the first or second LANES outputs, as 32-bit integers. */
INLINE vi total_of(const strip *t, const run_sums *sums, int row, int half) {
    const bool small = is_small(t->form.codes);
    vi total = dot_total(small, sums->rows[row / DOT_ROWS], row % DOT_ROWS, half);
    if (splits_sums(t)) {
        const vi odd = dot_total(small, sums->odd_steps, 0, half);
        total = i32_add(total, skips_shift(t) ? i32_shift_right(odd, 4) : odd);
    }
    return keeps_nibbles_high(t) ? i32_shift_right(total, 4) : total;
}

/* Starts the sums of the run at `x_at`, or with `goes_on` keeps those of the runs before it. */
INLINE void start_run(const strip *t, int64_t x_at, bool goes_on, run_sums *sums) {
    UNROLLED_FOR (int r = 0; r < t->rows; r += DOT_ROWS) {
        const uint8_t *excess = t->x[r] + x_at + offsetof(lq_run_header, excess);
        dot_sums *parts = sums->rows[r / DOT_ROWS];
        UNROLLED_FOR (int i = 0; i < DOT_PARTS; i++)
            parts[i] = goes_on ? dot_go_on(parts[i], excess) : dot_start(excess);
    }
    UNROLLED_FOR (int i = 0; i < DOT_PARTS; i++) {
        if (!goes_on) sums->odd_steps[i] = (dot_sums){0};
    }
}

/* Sums the run at `x_at`, which starts at column `w_col`, and adds it to the outputs. */
INLINE void multiply_run(strip *t, int64_t w_col, int64_t x_at, int64_t block) {
    const bool in_halves = t->form.run == LONG_RUN && needs_two_sums(t->form.codes);
    run_sums sums;
    vi first_half[MOST_MR][2];
    vf totals[MOST_MR][2];
    start_run(t, x_at, false, &sums);
    UNROLLED_FOR (int64_t col = 0; col < t->form.run; col += SHORT_RUN) {
        if (col && in_halves) {
            UNROLLED_FOR (int i = 0; i < 2 * t->rows; i++)
                first_half[i / 2][i % 2] = total_of(t, &sums, i / 2, i % 2);
            start_run(t, x_at, false, &sums); /* these codes have no bias, and so no excess */
        }
        add_columns(t, w_col + col, x_at, col, &sums);
    }
    UNROLLED_FOR (int i = 0; i < 2 * t->rows; i++) {
        const vi total = total_of(t, &sums, i / 2, i % 2);
        totals[i / 2][i % 2] =
            i32_to_f32(in_halves ? i32_add(total, first_half[i / 2][i % 2]) : total);
    }
    add_run(t, x_at, block, totals);
}

#endif
