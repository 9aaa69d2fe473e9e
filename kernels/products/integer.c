/* The microkernels for int8, int4 and e2m1 weights, which multiply them by int8 activations. One
 * loop takes any call. A plainer one gives the same bytes sooner for the usual calls, and so does
 * integer_row.h for a single row. */
#include "kernels/products/integer_prepare.h"
#include "kernels/products/integer_row.h"
#include "kernels/products/integer_tile.h"

/* ---- Any call ---- */

/* Sums `runs_together` runs at a time, and then scales them. `is_plain` promises long runs and no
 * shifts. */
INLINE void multiply_groups(const lq_microkernel_call *call, int64_t row, int rows, lq_type weights,
                            bool is_plain) {
    const bool is_long = is_plain || call->run == LONG_RUN;
    const int64_t x_step = run_bytes(SHORT_RUN << is_long, dot_value_bytes(is_small(weights)));
    const int64_t end = (call->cols / SHORT_RUN >> is_long) * x_step,
                  group = call->runs_together * x_step;
    tile t = start_tile(call, row, rows);
    for (int64_t x_at = 0; x_at < end; x_at += x_step) {
        const int64_t block = next_block(&t.blocks), last = min_i64(x_at + group, end) - x_step;
        run_sums sums;
        start_run(&t, weights, x_at, false, &sums, NULL);
        for (;; start_run(&t, weights, x_at += x_step, true, &sums, call->carried)) {
            add_columns(&t, weights, x_at, 0, &sums);
            if (is_long) add_columns(&t, weights, x_at, 1, &sums);
            t.codes += short_run_bytes(weights) << is_long;
            if (!is_plain && weights != LQ_E2M1 && t.shifts) add_shifts(&t, x_at, block);
            if (x_at == last) break;
        }
        end_runs(&t, weights, x_at, block, &sums, call->runs_together > 1 ? call->carried : NULL);
    }
    end_tile(&t);
}

INLINE void multiply_any_tile(const lq_microkernel_call *call, int64_t row, int rows,
                              lq_type weights) {
    if (rows == DOT_TILE_ROWS && call->run == LONG_RUN && !call->shifts)
        multiply_groups(call, row, rows, weights, true);
    else
        multiply_groups(call, row, rows, weights, false);
}

/* ---- The usual calls ---- */

/* The usual call has no shifts, scales each run on its own, and has blocks of 2^n runs. Its loop
 * needs next to no bookkeeping, which would otherwise take half of a low tile's time. This returns
 * n, or -1 for any other call. */
static inline int usual_block_shift(const lq_microkernel_call *call) {
    const int64_t runs = call->blocks.runs_per_block;
    if (call->shifts || call->runs_together > 1) return -1;
    /* A call that lies within one block can take that block as vast. */
    if (call->blocks.runs_left >= call->cols / SHORT_RUN >> (call->run == LONG_RUN)) return 31;
    return call->blocks.runs_left == runs && !(runs & (runs - 1)) ? __builtin_ctzll(runs) : -1;
}

INLINE void multiply_usual_tile(const lq_microkernel_call *call, int64_t row, int rows,
                                lq_type weights, int run) {
    const int shift = usual_block_shift(call);
    const int64_t x_step = run_bytes(run, dot_value_bytes(is_small(weights)));
    tile t = start_tile(call, row, rows);
    for (int64_t i = 0, runs = call->cols / run; i < runs; i++) {
        run_sums sums;
        sum_run(&t, weights, i * x_step, run, &sums);
        end_runs(&t, weights, i * x_step, i >> shift, &sums, NULL);
    }
    end_tile(&t);
}

INLINE void multiply_long_runs(const lq_microkernel_call *call, int64_t row, int rows,
                               lq_type weights) {
    multiply_usual_tile(call, row, rows, weights, LONG_RUN);
}

INLINE void multiply_short_runs(const lq_microkernel_call *call, int64_t row, int rows,
                                lq_type weights) {
    multiply_usual_tile(call, row, rows, weights, SHORT_RUN);
}

/* ---- The descriptors ---- */

INLINE void multiply(const lq_microkernel_call *call, lq_type weights) {
    const int tall = has_nibbles(weights) ? 4 : DOT_TILE_ROWS; /* more rows are expanded */
    const bool is_usual = usual_block_shift(call) >= 0;
    const bool may_be_nvfp4 = weights == LQ_E2M1 || weights == SMALL_BYTES;
    if (is_usual && call->run == LONG_RUN)
        multiply_tiles(call, multiply_long_runs, weights, tall);
    else if (is_usual && may_be_nvfp4)
        multiply_tiles(call, multiply_short_runs, weights, tall);
    else
        multiply_tiles(call, multiply_any_tile, weights, tall);
}

static void multiply_int8(const lq_microkernel_call *call) { multiply(call, LQ_INT8); }
static void multiply_int4(const lq_microkernel_call *call) { multiply(call, LQ_INT4); }
static void multiply_e2m1(const lq_microkernel_call *call) { multiply(call, LQ_E2M1); }
static void multiply_small_bytes(const lq_microkernel_call *call) { multiply(call, SMALL_BYTES); }

static void prepare(const lq_x_row *row, lq_type weights, uint8_t *to) {
    if (weights == LQ_INT8) prepare_integers(row, LQ_INT8, to);
    if (weights == LQ_INT4) prepare_integers(row, LQ_INT4, to);
    if (weights == LQ_E2M1) prepare_integers(row, LQ_E2M1, to);
}

INLINE void expand(lq_type weights, const uint8_t *codes, int64_t cols, uint8_t *to) {
    for (int64_t at = 0; at < cols * NR / 2; at += SLAB_BYTES) {
        UNROLLED_FOR (int64_t i = 0; i < SLAB_BYTES; i += VECTOR_BYTES) {
            const vi packed = vi_load(codes + at + i);
            vi_store(to + 2 * at + i, decode_nibbles(weights, packed, false));
            vi_store(to + 2 * at + SLAB_BYTES + i, decode_nibbles(weights, packed, true));
        }
    }
}

static void expand_int4(const uint8_t *codes, int64_t cols, uint8_t *to) {
    expand(LQ_INT4, codes, cols, to);
}

static void expand_e2m1(const uint8_t *codes, int64_t cols, uint8_t *to) {
    expand(LQ_E2M1, codes, cols, to);
}

#define MICROKERNEL(format, type, bias_bits, bytes)                                            \
    .name = #format "_" LQ_TIER, .weights = (type), .takes_integers = true, .unit = DOT_DEPTH, \
    .flip = DOT_IS_UNSIGNED ? (bias_bits) : 0, .value_bytes = (bytes), .factor = 1,            \
    .prepare = prepare, .multiply = multiply_##format, .stream_row = stream_row

#define EXPANDING(format)                                              \
    .expand_from = 13, .expanded_bytes = 1, .expand = expand_##format, \
    .multiply_expanded = multiply_small_bytes

const lq_microkernel LQ_DESCRIPTORS[] = {
    {MICROKERNEL(int8, LQ_INT8, 0x80, DOT_VALUE_BYTES)},
    {MICROKERNEL(int4, LQ_INT4, 0x88, DOT_SMALL_VALUE_BYTES), EXPANDING(int4)},
    {MICROKERNEL(e2m1, LQ_E2M1, 0, DOT_SMALL_VALUE_BYTES), EXPANDING(e2m1)},
    {0}};
