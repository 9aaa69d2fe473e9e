/* The microkernels for int8, int4 and e2m1 weights, which multiply them by int8 activations. */
#include "kernels/products/pairs.h"
#include "kernels/products/tiles.h"
#include "simd/dot.h"

/* Expanded 4-bit weights are a form of their own: bytes that are known to be small. */
#define SMALL_BYTES LQ_NO_TYPE

enum {
    TALL = DOT_TILE_ROWS,
    SLAB_BYTES = NR * DOT_DEPTH /* one unit of each row of a panel */
};

INLINE bool is_small(lq_type weights) { return weights != LQ_INT8; }
INLINE bool has_nibbles(lq_type weights) { return weights == LQ_INT4 || weights == LQ_E2M1; }

/* ---- Codes as integers ---- */

INLINE int bias_of(lq_type weights) {
    return !DOT_IS_UNSIGNED ? 0 : weights == LQ_INT8 ? 128 : weights == LQ_INT4 ? 8 : 12;
}

/* Twice an e2m1 value is a whole number. */
INLINE vi doubled_e2m1(vi codes, int bias) {
    static const int8_t doubled[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    if (HAS_LOOKUP) return lookup16(u8_add(table16(doubled), u8_splat(bias)), codes);
    /* The steps are 1 up to code 4, then 2, and 4 to reach code 7. */
    const vi code = codes & u8_splat(7), last = u8_subs(code, u8_splat(6));
    const vi size = u8_add(u8_add(code, u8_subs(code, u8_splat(4))), u8_add(last, last));
    const vi is_negative = (vi)((i8_lanes)codes > 7);
    return u8_add(u8_sub(size ^ is_negative, is_negative), u8_splat(bias));
}

/* The low or the high halves of packed bytes. Packing has already given int4 its bias. */
INLINE vi decode_nibbles(lq_type weights, vi packed, bool high) {
    if (weights == LQ_INT4 && !DOT_IS_UNSIGNED)
        return (vi)((i8_lanes)(high ? packed : (vi)((u8_lanes)packed << 4)) >> 4);
    const vi codes = u8_shift_right(packed, high ? 4 : 0) & u8_splat(0x0F);
    return weights == LQ_E2M1 ? doubled_e2m1(codes, bias_of(weights)) : codes;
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

/* ---- Preparing activations ---- */

enum { STRETCH = 256 }; /* columns that are prepared at a time */

typedef struct {
    _Alignas(VECTOR_BYTES) uint8_t values[2 * STRETCH];
    /* Of each two neighbouring values, with 128 added to both. */
    _Alignas(VECTOR_BYTES) uint16_t pair_sums[STRETCH / 2];
} stretch;

/* A packed byte holds an even column and an odd one, so 4-bit weights meet the even columns of a
 * unit first. */
INLINE vi order_for(lq_type weights) {
    uint8_t columns[16];
    UNROLLED for (int place = 0; place < 16; place++) {
        const int i = dot_value_at(is_small(weights), place), within = i % (2 * DOT_DEPTH);
        columns[place] =
            has_nibbles(weights) ? i - within + within % DOT_DEPTH * 2 + within / DOT_DEPTH : i;
    }
    return table16(columns);
}

INLINE vi load_values(lq_type type, const uint8_t *source, int64_t count) {
    uint8_t padded[BATCH];
    if (count < BATCH) {
        vi_store(padded, vi_load_partial(source, bytes_of(type, count)));
        source = padded;
    }
    if (type == LQ_INT8) return vi_load(source);
    const vi codes = load_nibbles(source);
    return type == LQ_E2M1 ? doubled_e2m1(codes, 0) : u8_sub(codes ^ u8_splat(8), u8_splat(8));
}

INLINE void arrange(lq_type weights, vi values, int64_t col, stretch *s) {
    const vi biased = values ^ u8_splat(0x80);
    vi_store(s->pair_sums + col / 2, u16_add(u16_byte(biased, 0), u16_byte(biased, 1)));
    if (dot_value_bytes(is_small(weights)) == 1) {
        vi_store(s->values + col, values);
        return;
    }
    const vi spread = spread_for_shorts(values);
    store_shorts(s->values + 2 * col, interleave(spread, (vi)((i8_lanes)spread < 0)));
}

/* Four 16-bit sums are added at once in a 64-bit number. None is large enough to carry. */
INLINE lq_run_header header_of(lq_type weights, const uint16_t *pair_sums, int run, float scale) {
    uint64_t fours = 0;
    UNROLLED for (int64_t i = 0; i < run / 8; i++) {
        uint64_t four;
        memcpy(&four, pair_sums + 4 * i, sizeof four);
        fours += four;
    }
    fours += fours >> 32;
    const int first = (uint16_t)fours - 64 * run, second = (uint16_t)(fours >> 16) - 64 * run;
    const float sum = (float)(first + second);
    return (lq_run_header){scale, dot_excess(is_small(weights), bias_of(weights), first, second),
                           sum, sum * scale};
}

INLINE void prepare_runs(lq_x_row row, lq_type weights, int run, uint8_t *to) {
    const int64_t size = dot_value_bytes(is_small(weights));
    const float factor = (weights == LQ_E2M1 ? 0.5F : 1) * (row.type == LQ_E2M1 ? 0.5F : 1);
    const vi order = order_for(weights);
    for (int64_t first = 0; first < row.cols; first += STRETCH) {
        const int64_t cols = min_i64(STRETCH, row.cols - first);
        stretch s;
        for (int64_t col = 0; col < divide_up(cols, run) * run; col += BATCH) {
            const uint8_t *source = row.values + bytes_of(row.type, first + min_i64(col, cols));
            const vi values = load_values(row.type, source, max_i64(cols - col, 0));
            arrange(weights, lookup16(values, order), col, &s);
        }
        for (int64_t col = 0; col < cols; col += run, to += run_bytes(run, size)) {
            const float scale = row.scales[next_block(&row.blocks)] * factor;
            const lq_run_header header = header_of(weights, s.pair_sums + col / 2, run, scale);
            memcpy(to, &header, sizeof header);
            memcpy(to + sizeof header, s.values + col * size, (size_t)(run * size));
        }
    }
}

INLINE void prepare_for(const lq_x_row *row, lq_type weights, uint8_t *to) {
    if (row->run == LONG_RUN)
        prepare_runs(*row, weights, LONG_RUN, to);
    else
        prepare_runs(*row, weights, SHORT_RUN, to);
}

static void prepare(const lq_x_row *row, lq_type weights, uint8_t *to) {
    if (weights == LQ_INT8) prepare_for(row, LQ_INT8, to);
    if (weights == LQ_INT4) prepare_for(row, LQ_INT4, to);
    if (weights == LQ_E2M1) prepare_for(row, LQ_E2M1, to);
}

/* ---- Multiplying ---- */

/* One row alone has too few sums to keep the multipliers busy, so it splits each between its even and
 * its odd steps. */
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
    const uint8_t *x[MOST_MR];
    UNROLLED for (int r = 0; r < t->rows; r++) x[r] = t->x[r] + x_at + sizeof(lq_run_header);
    if (t->rows < DOT_ROWS) x[t->rows] = x[0];
    if (t->rows > 4) forget_loads();
    vi packed[DOT_PARTS];
    UNROLLED for (int64_t step = half * STEPS; step < (half + 1) * STEPS; step++) {
        const int64_t uses = has_nibbles(weights) ? 2 : 1;
        vi w[DOT_PARTS];
        UNROLLED for (int64_t i = 0; i < DOT_PARTS; i++) {
            const uint8_t *source = t->codes + step / uses * SLAB_BYTES + i * VECTOR_BYTES;
            if (step % uses == 0) packed[i] = vi_in_register(vi_load(source));
            if (step % 2 && skips_shift(weights, t->rows))
                w[i] = packed[i] & u8_splat(0xF0);
            else
                w[i] =
                    has_nibbles(weights) ? decode_nibbles(weights, packed[i], step % 2) : packed[i];
        }
        UNROLLED for (int r = 0; r < t->rows; r += DOT_ROWS) {
            const bool is_odd = splits_sums(weights, t->rows) && step % 2;
            dot_sums *parts = is_odd ? sums->odd_steps : sums->rows[r / DOT_ROWS];
            UNROLLED for (int i = 0; i < DOT_PARTS; i++) parts[i] =
                dot(is_small(weights), parts[i], w[i], x + r, step * DOT_DEPTH);
        }
    }
}

INLINE void add_shifts(tile *t, int64_t x_at, int64_t block) {
    const uint8_t *shifts = t->shifts + block * SCALES_BYTES;
    UNROLLED for (int r = 0; r < t->rows; r++) {
        const vf x_sum = f32_load_splat(t->x[r] + x_at + offsetof(lq_run_header, scaled_sum));
        UNROLLED for (int64_t half = 0; half < 2; half++)
            add_to_output(t, r, half, f32_load(shifts + half * VECTOR_BYTES), x_sum);
    }
}

INLINE vi total_of(lq_type weights, int rows, const run_sums *sums, int row, int half) {
    const vi total = dot_total(is_small(weights), sums->rows[row / DOT_ROWS], row % DOT_ROWS, half);
    if (!splits_sums(weights, rows)) return total;
    const vi odd = dot_total(is_small(weights), sums->odd_steps, 0, half);
    return i32_add(total, skips_shift(weights, rows) ? i32_shift_right(odd, 4) : odd);
}

/* Starts the sums of the run at `x_at`, or with `carry` goes on into it. Sums of 16 bits can't go on,
 * so they move to `carried`. */
INLINE void start_run(const tile *t, lq_type weights, int64_t x_at, bool carry, run_sums *sums,
                      int32_t *carried) {
    const bool goes_on = carry && !adds_in_16_bits(is_small(weights));
    UNROLLED for (int64_t i = 0; i < 2 * t->rows; i++) {
        if (!carry || goes_on) break;
        int32_t *at = carried + i * LANES;

        vi_store(at, i32_add(vi_load(at), total_of(weights, t->rows, sums, i / 2, i % 2)));
    }
    UNROLLED for (int r = 0; r < t->rows; r += DOT_ROWS) {
        const uint8_t *excess = t->x[r] + x_at + offsetof(lq_run_header, excess);
        dot_sums *parts = sums->rows[r / DOT_ROWS];
        UNROLLED for (int i = 0; i < DOT_PARTS; i++) parts[i] =
            goes_on ? dot_go_on(parts[i], excess) : dot_start(excess);
    }
    UNROLLED for (int i = 0; i < DOT_PARTS; i++) {
        if (!goes_on) sums->odd_steps[i] = (dot_sums){0};
    }
}

INLINE void end_runs(tile *t, lq_type weights, int64_t x_at, int64_t block, const run_sums *sums,
                     int32_t *carried) {
    vi totals[MOST_MR][2];
    vf converted[MOST_MR][2];
    UNROLLED for (int i = 0; i < 2 * t->rows; i++) totals[i / 2][i % 2] =
        total_of(weights, t->rows, sums, i / 2, i % 2);
    if (adds_in_16_bits(is_small(weights)) && carried) {
        UNROLLED for (int64_t i = 0; i < 2 * t->rows; i++) {
            totals[i / 2][i % 2] = i32_add(totals[i / 2][i % 2], vi_load(carried + i * LANES));
            vi_store(carried + i * LANES, vi_zero());
        }
    }
    UNROLLED for (int i = 0; i < 2 * t->rows; i++) converted[i / 2][i % 2] =
        i32_to_f32(totals[i / 2][i % 2]);
    add_run(t, x_at, block, converted);
}

/* Takes any call, unless `is_plain` promises long runs and no shifts. */
INLINE void multiply_groups(const lq_microkernel_call *p, int64_t row, int rows, lq_type weights,
                            bool is_plain) {
    const bool is_long = is_plain || p->run == LONG_RUN;
    const int64_t x_step = run_bytes(SHORT_RUN << is_long, dot_value_bytes(is_small(weights)));
    const int64_t end = (p->cols / SHORT_RUN >> is_long) * x_step,
                  group = p->runs_together * x_step;
    int32_t *carried = p->runs_together > 1 ? p->carried : NULL;
    tile t = start_tile(p, row, rows);
    for (int64_t x_at = 0; x_at < end; x_at += x_step) {
        const int64_t block = next_block(&t.blocks), last = min_i64(x_at + group, end) - x_step;
        run_sums sums;
        start_run(&t, weights, x_at, false, &sums, carried);
        for (;; start_run(&t, weights, x_at += x_step, true, &sums, carried)) {
            add_columns(&t, weights, x_at, 0, &sums);
            if (is_long) add_columns(&t, weights, x_at, 1, &sums);
            t.codes += short_run_bytes(weights) << is_long;
            if (!is_plain && weights != LQ_E2M1 && t.shifts) add_shifts(&t, x_at, block);
            if (x_at == last) break;
        }
        end_runs(&t, weights, x_at, block, &sums, carried);
    }
    end_tile(&t);
}

INLINE void multiply_any_tile(const lq_microkernel_call *p, int64_t row, int rows,
                              lq_type weights) {
    if (rows == TALL && p->run == LONG_RUN && !p->shifts)
        multiply_groups(p, row, rows, weights, true);
    else
        multiply_groups(p, row, rows, weights, false);
}

/* The usual call has no shifts and scales each run on its own, and its blocks are a power of two of
 * runs. Its loop has next to no bookkeeping, which a low tile would otherwise spend half its time on.
 * Returns that power, or -1 for any other call. */
static inline int usual_block_shift(const lq_microkernel_call *p) {
    const int64_t runs = p->blocks.runs_per_block;
    if (p->shifts || p->runs_together > 1) return -1;
    if (p->blocks.runs_left >= p->cols / SHORT_RUN >> (p->run == LONG_RUN)) return 31;
    return p->blocks.runs_left == runs && !(runs & (runs - 1)) ? __builtin_ctzll(runs) : -1;
}

INLINE void sum_run(tile *t, lq_type weights, int64_t x_at, int run, run_sums *sums) {
    start_run(t, weights, x_at, false, sums, NULL);
    UNROLLED for (int half = 0; half < run / SHORT_RUN; half++)
        add_columns(t, weights, x_at, half, sums);
    t->codes += run / SHORT_RUN * short_run_bytes(weights);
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

static bool stream_row(const lq_microkernel_call *p, lq_type weights, lq_type scale_type) {
#define FORMAT(its_weights, its_scale_type, its_run)                                       \
    if (weights == (its_weights) && scale_type == (its_scale_type) && p->run == (its_run)) \
    return multiply_row(p, its_weights, its_scale_type, its_run), true
    FORMAT(LQ_INT4, LQ_F16, LONG_RUN);
    FORMAT(LQ_INT4, LQ_BF16, LONG_RUN);
    FORMAT(LQ_INT8, LQ_F16, LONG_RUN);
    FORMAT(LQ_E2M1, LQ_E8M0, LONG_RUN);
    FORMAT(LQ_E2M1, LQ_E4M3, SHORT_RUN);
    return false;
}

INLINE void multiply(const lq_microkernel_call *p, lq_type weights) {
    const int tall = has_nibbles(weights) ? 4 : TALL; /* more rows are expanded */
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
