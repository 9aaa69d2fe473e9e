/* The steps of an integer microkernel: starting a run, adding its columns, and scaling its sums. */
#ifndef LQ_KERNELS_PRODUCTS_INTEGER_TILE_H
#define LQ_KERNELS_PRODUCTS_INTEGER_TILE_H

#include "kernels/products/integer_codes.h"
#include "kernels/products/tiles.h"

enum { SLAB_BYTES = NR * DOT_DEPTH }; /* one unit of each row of a panel */

/* One row alone has too few sums to keep the multipliers busy, so it splits each between its even
 * and its odd steps. */
typedef struct {
    dot_sums rows[MOST_MR / DOT_ROWS][DOT_PARTS];
    dot_sums odd_steps[DOT_PARTS];
} run_sums;

INLINE bool splits_sums(lq_type weights, int rows) {
    return rows == 1 && DOT_PARTS == 2 && !adds_in_16_bits(is_small(weights));
}

/* The odd steps of int4 are its high nibbles. With sums of their own, they can stay 16 times too
 * large until those are totalled. */
INLINE bool skips_shift(lq_type weights, int rows) {
    return weights == LQ_INT4 && splits_sums(weights, rows);
}

/* The bytes of SHORT_RUN columns of a panel. */
INLINE int64_t short_run_bytes(lq_type weights) {
    return NR * SHORT_RUN / (has_nibbles(weights) ? 2 : 1);
}

/* Adds the first or the second SHORT_RUN columns of a run, whose header is at `x_at`. */
INLINE void add_columns(tile *t, lq_type weights, int64_t x_at, int64_t half, run_sums *sums) {
    enum { STEPS = SHORT_RUN / DOT_DEPTH };
    /* Expanded codes were packed two to a byte. */
    prefetch_codes(t, short_run_bytes(is_small(weights) ? LQ_INT4 : LQ_INT8));
    const uint8_t *x[MOST_MR] = {t->x[0]};
    UNROLLED_FOR (int r = 0; r < t->rows; r++) x[r] = t->x[r] + x_at + sizeof(lq_run_header);
    if (t->rows < DOT_ROWS) x[t->rows] = x[0];
    if (t->rows > 4) forget_loads();
    vi packed[DOT_PARTS];
    UNROLLED_FOR (int64_t step = half * STEPS; step < (half + 1) * STEPS; step++) {
        const int64_t uses = has_nibbles(weights) ? 2 : 1;
        vi w[DOT_PARTS];
        UNROLLED_FOR (int64_t i = 0; i < DOT_PARTS; i++) {
            const uint8_t *source = t->codes + step / uses * SLAB_BYTES + i * VECTOR_BYTES;
            if (step % uses == 0) packed[i] = vi_in_register(vi_load(source));
            if (step % 2 && skips_shift(weights, t->rows))
                w[i] = packed[i] & u8_splat(0xF0);
            else
                w[i] =
                    has_nibbles(weights) ? decode_nibbles(weights, packed[i], step % 2) : packed[i];
        }
        UNROLLED_FOR (int r = 0; r < t->rows; r += DOT_ROWS) {
            const bool is_odd = splits_sums(weights, t->rows) && step % 2;
            dot_sums *parts = is_odd ? sums->odd_steps : sums->rows[r / DOT_ROWS];
            UNROLLED_FOR (int i = 0; i < DOT_PARTS; i++)
                parts[i] = dot(is_small(weights), parts[i], w[i], x + r, step * DOT_DEPTH);
        }
    }
}

INLINE void add_shifts(tile *t, int64_t x_at, int64_t block) {
    const uint8_t *shifts = t->shifts + block * SCALES_BYTES;
    UNROLLED_FOR (int r = 0; r < t->rows; r++) {
        const vf x_sum = f32_load_splat(t->x[r] + x_at + offsetof(lq_run_header, scaled_sum));
        UNROLLED_FOR (int64_t half = 0; half < 2; half++)
            add_to_output(t, r, half, f32_load(shifts + half * VECTOR_BYTES), x_sum);
    }
}

/* One row's sums for the first or second LANES outputs, as 32-bit integers. */
INLINE vi total_of(lq_type weights, int rows, const run_sums *sums, int row, int half) {
    const vi total = dot_total(is_small(weights), sums->rows[row / DOT_ROWS], row % DOT_ROWS, half);
    if (!splits_sums(weights, rows)) return total;
    const vi odd = dot_total(is_small(weights), sums->odd_steps, 0, half);
    return i32_add(total, skips_shift(weights, rows) ? i32_shift_right(odd, 4) : odd);
}

/* Starts the run at `x_at`. With `carry`, the sums of the runs before it are kept. Sums of 32 bits
 * just go on, but those of 16 bits would overflow, so they are moved to `carried`. */
INLINE void start_run(const tile *t, lq_type weights, int64_t x_at, bool carry, run_sums *sums,
                      int32_t *carried) {
    const bool goes_on = carry && !adds_in_16_bits(is_small(weights));
    UNROLLED_FOR (int64_t i = 0; i < 2 * t->rows; i++) {
        if (!carry || goes_on) break;
        int32_t *at = carried + i * LANES;
        vi_store(at, i32_add(vi_load(at), total_of(weights, t->rows, sums, i / 2, i % 2)));
    }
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

/* Totals the sums, with any that were carried, and adds them to the outputs. */
INLINE void end_runs(tile *t, lq_type weights, int64_t x_at, int64_t block, const run_sums *sums,
                     int32_t *carried) {
    vi totals[MOST_MR][2];
    vf converted[MOST_MR][2];
    UNROLLED_FOR (int i = 0; i < 2 * t->rows; i++)
        totals[i / 2][i % 2] = total_of(weights, t->rows, sums, i / 2, i % 2);
    if (adds_in_16_bits(is_small(weights)) && carried) {
        UNROLLED_FOR (int64_t i = 0; i < 2 * t->rows; i++) {
            totals[i / 2][i % 2] = i32_add(totals[i / 2][i % 2], vi_load(carried + i * LANES));
            vi_store(carried + i * LANES, vi_zero());
        }
    }
    UNROLLED_FOR (int i = 0; i < 2 * t->rows; i++)
        converted[i / 2][i % 2] = i32_to_f32(totals[i / 2][i % 2]);
    add_run(t, x_at, block, converted);
}

INLINE void sum_run(tile *t, lq_type weights, int64_t x_at, int run, run_sums *sums) {
    start_run(t, weights, x_at, false, sums, NULL);
    UNROLLED_FOR (int half = 0; half < run / SHORT_RUN; half++)
        add_columns(t, weights, x_at, half, sums);
    t->codes += run / SHORT_RUN * short_run_bytes(weights);
}

#endif
