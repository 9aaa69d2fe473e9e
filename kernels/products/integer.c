/* The microkernels for int8, int4 and e2m1 weights, which multiply them by int8 activations. One loop
 * takes any call, and two plainer ones give the same bytes sooner for the usual calls. */
#include "kernels/products/integer_prepare.h"
#include "kernels/products/integer_tile.h"
#include "kernels/products/pairs.h"

/* ---- Any call ---- */

/* `is_plain` promises long runs and no shifts. */
INLINE void multiply_groups(const lq_microkernel_call *p, int64_t row, int rows, lq_type weights,
                            bool is_plain) {
    const bool is_long = is_plain || p->run == LONG_RUN;
    const int64_t x_step = run_bytes(SHORT_RUN << is_long, dot_value_bytes(is_small(weights)));
    const int64_t end = (p->cols / SHORT_RUN >> is_long) * x_step,
                  group = p->runs_together * x_step;
    tile t = start_tile(p, row, rows);
    for (int64_t x_at = 0; x_at < end; x_at += x_step) {
        const int64_t block = next_block(&t.blocks), last = min_i64(x_at + group, end) - x_step;
        run_sums sums;
        start_run(&t, weights, x_at, false, &sums, NULL);
        for (;; start_run(&t, weights, x_at += x_step, true, &sums, p->carried)) {
            add_columns(&t, weights, x_at, 0, &sums);
            if (is_long) add_columns(&t, weights, x_at, 1, &sums);
            t.codes += short_run_bytes(weights) << is_long;
            if (!is_plain && weights != LQ_E2M1 && t.shifts) add_shifts(&t, x_at, block);
            if (x_at == last) break;
        }
        end_runs(&t, weights, x_at, block, &sums, p->runs_together > 1 ? p->carried : NULL);
    }
    end_tile(&t);
}

INLINE void multiply_any_tile(const lq_microkernel_call *p, int64_t row, int rows,
                              lq_type weights) {
    if (rows == DOT_TILE_ROWS && p->run == LONG_RUN && !p->shifts)
        multiply_groups(p, row, rows, weights, true);
    else
        multiply_groups(p, row, rows, weights, false);
}

/* ---- The usual calls ---- */

/* The usual call has no shifts and scales each run on its own, and its blocks are a power of two of
 * runs. Its loop has next to no bookkeeping, which a low tile would otherwise spend half its time on.
 * Returns that power, or -1 for any other call. */
static inline int usual_block_shift(const lq_microkernel_call *p) {
    const int64_t runs = p->blocks.runs_per_block;
    if (p->shifts || p->runs_together > 1) return -1;
    if (p->blocks.runs_left >= p->cols / SHORT_RUN >> (p->run == LONG_RUN)) return 31;
    return p->blocks.runs_left == runs && !(runs & (runs - 1)) ? __builtin_ctzll(runs) : -1;
}

INLINE void multiply_usual_tile(const lq_microkernel_call *p, int64_t row, int rows,
                                lq_type weights, int run) {
    const int shift = usual_block_shift(p);
    const int64_t x_step = run_bytes(run, dot_value_bytes(is_small(weights)));
    tile t = start_tile(p, row, rows);
    for (int64_t i = 0, runs = p->cols / run; i < runs; i++) {
        run_sums sums;
        sum_run(&t, weights, i * x_step, run, &sums);
        end_runs(&t, weights, i * x_step, i >> shift, &sums, NULL);
    }
    end_tile(&t);
}

INLINE void multiply_long_runs(const lq_microkernel_call *p, int64_t row, int rows,
                               lq_type weights) {
    multiply_usual_tile(p, row, rows, weights, LONG_RUN);
}

INLINE void multiply_short_runs(const lq_microkernel_call *p, int64_t row, int rows,
                                lq_type weights) {
    multiply_usual_tile(p, row, rows, weights, SHORT_RUN);
}

/* One row, which is how an engine generates text, is bound by memory. Memory idles whenever the loop
 * stops, so this one decodes the scales as it goes, and takes a whole panel in one go. */
INLINE void multiply_row(const lq_microkernel_call *p, lq_type weights, lq_type scale_type,
                         int run) {
    enum { SCALES_AHEAD = 1024 };
    const int64_t x_step = run_bytes(run, dot_value_bytes(is_small(weights))), runs = p->cols / run;
    tile t = start_tile(p, 0, 1);
    for (int64_t first = 0; first < runs; first += 2) {
        const uint8_t *source = t.scales + bytes_of(scale_type, first * NR);
        UNROLLED for (int64_t i = 0; i < bytes_of(scale_type, BATCH); i += LINE)
            prefetch((uintptr_t)source + SCALES_AHEAD + i);
        const floats scales = load_scale_pair(scale_type, source);
        UNROLLED for (int64_t i = 0; i < 2; i++) {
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

INLINE bool multiply_row_if(const lq_microkernel_call *p, bool applies, lq_type weights,
                            lq_type scale_type, int run) {
    if (applies && p->run == run) multiply_row(p, weights, scale_type, run);
    return applies && p->run == run;
}

static bool stream_row(const lq_microkernel_call *p, lq_type weights, lq_type scales) {
    if (weights == LQ_INT8) return multiply_row_if(p, scales == LQ_F16, LQ_INT8, LQ_F16, LONG_RUN);
    if (weights == LQ_INT4)
        return multiply_row_if(p, scales == LQ_F16, LQ_INT4, LQ_F16, LONG_RUN) ||
               multiply_row_if(p, scales == LQ_BF16, LQ_INT4, LQ_BF16, LONG_RUN);
    return multiply_row_if(p, scales == LQ_E8M0, LQ_E2M1, LQ_E8M0, LONG_RUN) ||
           multiply_row_if(p, scales == LQ_E4M3, LQ_E2M1, LQ_E4M3, SHORT_RUN);
}

/* ---- The descriptors ---- */

INLINE void multiply(const lq_microkernel_call *p, lq_type weights) {
    const int tall = has_nibbles(weights) ? 4 : DOT_TILE_ROWS; /* more rows are expanded */
    const bool is_usual = usual_block_shift(p) >= 0;
    const bool may_be_nvfp4 = weights == LQ_E2M1 || weights == SMALL_BYTES;
    if (is_usual && p->run == LONG_RUN)
        multiply_tiles(p, multiply_long_runs, weights, tall);
    else if (is_usual && may_be_nvfp4)
        multiply_tiles(p, multiply_short_runs, weights, tall);
    else
        multiply_tiles(p, multiply_any_tile, weights, tall);
}

static void multiply_int8(const lq_microkernel_call *p) { multiply(p, LQ_INT8); }
static void multiply_int4(const lq_microkernel_call *p) { multiply(p, LQ_INT4); }
static void multiply_e2m1(const lq_microkernel_call *p) { multiply(p, LQ_E2M1); }
static void multiply_small_bytes(const lq_microkernel_call *p) { multiply(p, SMALL_BYTES); }

static void prepare(const lq_x_row *row, lq_type weights, uint8_t *to) {
    if (weights == LQ_INT8) prepare_integers(row, LQ_INT8, to);
    if (weights == LQ_INT4) prepare_integers(row, LQ_INT4, to);
    if (weights == LQ_E2M1) prepare_integers(row, LQ_E2M1, to);
}

INLINE void expand(lq_type weights, const uint8_t *codes, int64_t cols, uint8_t *to) {
    for (int64_t at = 0; at < cols * NR / 2; at += SLAB_BYTES) {
        UNROLLED for (int64_t i = 0; i < SLAB_BYTES; i += VECTOR_BYTES) {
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
