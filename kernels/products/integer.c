/* The microkernels for int8, int4 and e2m1 weights, which multiply them by int8 activations. */
#include "codecs/vector.h"
#include "kernels/products/tiles.h"
#include "simd/dot.h"

/* Expanded 4-bit weights are a form of their own: bytes that are known to be small. */
#define SMALL_BYTES LQ_NO_TYPE

enum {
#if defined(LQ_NEON) && !defined(LQ_DOTPROD)
    TALL = 4, /* each sum takes two registers */
#else
    TALL = VECTOR_REGISTERS / 4,
#endif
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

/* The weights that meet DOT_DEPTH prepared values, from number `step * DOT_DEPTH` on. */
INLINE vi load_weights(lq_type weights, const uint8_t *codes, int64_t step, int64_t part) {
    if (!has_nibbles(weights)) return vi_load(codes + step * SLAB_BYTES + part * VECTOR_BYTES);
    const vi packed = vi_load(codes + step / 2 * SLAB_BYTES + part * VECTOR_BYTES);
    return decode_nibbles(weights, packed, step % 2);
}

INLINE void expand(lq_type weights, const uint8_t *codes, int64_t cols, uint8_t *to) {
    for (int64_t col = 0; col < cols; col += 2 * DOT_DEPTH, codes += SLAB_BYTES) {
        vi bytes[2][DOT_PARTS];
        UNROLLED for (int i = 0; i < 2 * DOT_PARTS; i++) bytes[i / DOT_PARTS][i % DOT_PARTS] =
            load_weights(weights, codes, i / DOT_PARTS, i % DOT_PARTS);
        UNROLLED for (int64_t i = 0; i < 2 * DOT_PARTS; i++)
            vi_store(to + col * NR + i * VECTOR_BYTES, bytes[i / DOT_PARTS][i % DOT_PARTS]);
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

typedef dot_sums run_sums[MOST_MR / DOT_ROWS][DOT_PARTS];

/* The bytes of SHORT_RUN columns of a panel. */
INLINE int64_t short_run_bytes(lq_type weights) {
    return NR * SHORT_RUN / (has_nibbles(weights) ? 2 : 1);
}

/* Adds the first or the second SHORT_RUN columns of a run, whose header is at `x_at`. */
INLINE void add_columns(const tile *t, lq_type weights, int rows, int64_t x_at,
                        const uint8_t *codes, int64_t half, run_sums sums) {
    enum { STEPS = SHORT_RUN / DOT_DEPTH };
    const uint8_t *x[MOST_MR];
    UNROLLED for (int r = 0; r < rows; r++) x[r] = t->x[r] + x_at + sizeof(lq_run_header);
    if (rows < DOT_ROWS) x[rows] = x[0];
    UNROLLED for (int64_t step = half * STEPS; step < (half + 1) * STEPS; step++) {
        vi w[DOT_PARTS];
        UNROLLED for (int i = 0; i < DOT_PARTS; i++) w[i] =
            vi_in_register(load_weights(weights, codes, step, i));
        UNROLLED for (int r = 0; r < rows; r += DOT_ROWS) {
            dot_sums *parts = sums[r / DOT_ROWS];
            UNROLLED for (int i = 0; i < DOT_PARTS; i++) parts[i] =
                dot(is_small(weights), parts[i], w[i], x + r, step * DOT_DEPTH);
        }
    }
}

INLINE void add_shifts(const tile *t, int rows, int64_t x_at, int64_t block) {
    UNROLLED for (int r = 0; r < rows; r++) {
        const vf x_sum = f32_load_splat(t->x[r] + x_at + offsetof(lq_run_header, scaled_sum));
        UNROLLED for (int64_t half = 0; half < 2; half++) {
            const vf shift = f32_load(t->shifts + block * SCALES_BYTES + half * VECTOR_BYTES);
            float *total = t->sums + r * NC + half * LANES;
            f32_store(total, f32_fma(shift, x_sum, f32_load(total)));
        }
    }
}

INLINE void multiply_tile(const lq_microkernel_call *p, int64_t row, int rows, lq_type weights) {
    const bool small = is_small(weights), is_long = p->run == LONG_RUN;
    const int64_t x_step = run_bytes(p->run, dot_value_bytes(small)), end = p->runs * x_step;
    /* Expanded codes were packed two to a byte. */
    const int64_t packed_bytes = short_run_bytes(small ? LQ_INT4 : LQ_INT8);
    tile t = start_tile(p, row, rows);
    for (int64_t x_at = 0; x_at < end; x_at += x_step) {
        run_sums sums;
        UNROLLED for (int r = 0; r < rows; r += DOT_ROWS) {
            UNROLLED for (int i = 0; i < DOT_PARTS; i++) sums[r / DOT_ROWS][i] =
                dot_start(small, t.x[r] + x_at + offsetof(lq_run_header, excess));
        }
        prefetch_codes(&t, packed_bytes);
        add_columns(&t, weights, rows, x_at, t.codes, 0, sums);
        if (is_long) {
            prefetch_codes(&t, packed_bytes);
            add_columns(&t, weights, rows, x_at, t.codes, 1, sums);
        }
        t.codes += short_run_bytes(weights) << is_long;

        const int64_t block = next_block(&t.blocks);
        UNROLLED for (int r = 0; r < rows; r++) {
            const dot_sums *parts = sums[r / DOT_ROWS];
            const vf halves[] = {i32_to_f32(dot_total(small, parts, r % DOT_ROWS, 0)),
                                 i32_to_f32(dot_total(small, parts, r % DOT_ROWS, 1))};
            add_run(&t, r, t.x[r] + x_at, block, halves);
        }
        if (weights != LQ_E2M1 && t.shifts) add_shifts(&t, rows, x_at, block);
    }
}

static void multiply_int8(const lq_microkernel_call *p) {
    multiply_tiles(p, multiply_tile, LQ_INT8, TALL);
}

static void multiply_int4(const lq_microkernel_call *p) {
    multiply_tiles(p, multiply_tile, LQ_INT4, TALL);
}

static void multiply_e2m1(const lq_microkernel_call *p) {
    multiply_tiles(p, multiply_tile, LQ_E2M1, TALL);
}

static void multiply_small_bytes(const lq_microkernel_call *p) {
    multiply_tiles(p, multiply_tile, SMALL_BYTES, TALL);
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
    .prepare = prepare, .multiply = multiply_##format

#define EXPANDING(format)                                                    \
    .expand_from = 3 * TALL, .expanded_bytes = 1, .expand = expand_##format, \
    .multiply_expanded = multiply_small_bytes

const lq_microkernel LQ_DESCRIPTORS[] = {
    {MICROKERNEL(int8, LQ_INT8, 0x80, DOT_VALUE_BYTES)},
    {MICROKERNEL(int4, LQ_INT4, 0x88, DOT_SMALL_VALUE_BYTES), EXPANDING(int4)},
    {MICROKERNEL(e2m1, LQ_E2M1, 0, DOT_SMALL_VALUE_BYTES), EXPANDING(e2m1)},
    {0}};
