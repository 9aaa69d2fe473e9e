/* Sweeps scales against inputs, to show that the encoders' fast paths equal the formulas. Inputs
 * come in order, so that an odd value sends only its own block to the general path.
 *
 * A sweep steps through the codes by an odd number, so that it meets every mantissa. At full effort
 * most steps are 1, which tries every 16-bit scale against every input. */
#include "support/suite.h"

typedef struct encoder {
    lq_type type;
    lq_round_mode mode;
    float dst_type_max;
} encoder;

#define FP8_ENCODERS                                                                        \
    {LQ_E4M3, LQ_ROUND_RINT, 0}, {LQ_E5M2, LQ_ROUND_RINT, 0}, {LQ_HIF8, LQ_ROUND_ROUND, 0}, \
        {LQ_HIF8, LQ_ROUND_HYBRID, 0}
#define ENCODERS FP8_ENCODERS, {LQ_INT8, LQ_ROUND_RINT, 0}, {LQ_INT4, LQ_ROUND_RINT, 0}
#define BLOCK_ENCODERS ENCODERS, {LQ_HIF8, LQ_ROUND_ROUND, 15}
#define MX_ENCODERS                                                                        \
    {LQ_E2M1, 0, 0}, {LQ_E4M3, 0, 0}, {LQ_E5M2, 0, 0}, {LQ_E2M1, 0, 7}, {LQ_E4M3, 0, 448}, \
        {LQ_E5M2, 0, 114688}

static void check_encoder(call c, encoder e) {
    c.round_mode = e.mode;
    c.dst_type_max = e.dst_type_max;
    add_outputs(&c, e.type);
    check(&c, PLAINLY);
}

static int64_t input_step(void) { return by_effort(61, 1, 1); }

/* ---- Scales from amax ---------------------------------------------------------------------- */

/* Each block holds amax, in another lane than the last. Together their other lanes hold the
 * magnitudes up to amax, with both signs. */
static lq_tensor inputs_up_to(lq_type type, uint32_t amax, int64_t width) {
    enum { COLS = 1536 };
    int64_t step = input_step(), values = 2 * (amax / step + 1);
    lq_tensor x = TENSOR(type, ceil_div(ceil_div(values, width - 1) * width, COLS), COLS);
    for (int64_t b = 0, next = 0; b < count_of(&x) / width; b++) {
        for (int64_t lane = 0, amax_lane = b % width; lane < width; lane++) {
            uint32_t code = amax | b % 2 << 15;
            if (lane != amax_lane) {
                code = (amax - next / 2 * step) | next % 2 << 15;
                next = (next + 1) % values;
            }
            put_bits(&x, b * width + lane, code);
        }
    }
    return x;
}

/* The step is 1 near both ends of the range, where the fast paths stop applying. */
static void for_each_amax(lq_type type, int64_t step, void (*visit)(lq_type, uint32_t)) {
    int64_t infinity = code_of(type, INFINITY, NEAREST, false);
    for (int64_t amax = 0; amax <= infinity + 1;) {
        visit(type, amax);
        free_scratch();
        amax = amax < 3 || amax >= infinity - 2 ? amax + 1 : least(amax + step, infinity - 2);
    }
}

static void check_block_quant(lq_type type, uint32_t amax) {
    call c = new_call(BLOCK_QUANT);
    c.col_block = PICK(32, 64, 128, 128, 192, 512);
    c.row_block = PICK(1, 1, 1, 4);
    c.t[X] = inputs_up_to(type, amax, c.col_block);
    FOR_EACH (encoder, e, BLOCK_ENCODERS) check_encoder(c, e);
    c.pow2_scale = true;
    check_encoder(c, PICK_AS(encoder, BLOCK_ENCODERS));
}

static void block_quant_bf16(void) {
    for_each_amax(LQ_BF16, by_effort(251, 63, 1), check_block_quant);
}

static void block_quant_f16(void) {
    for_each_amax(LQ_F16, by_effort(251, 31, 1), check_block_quant);
}

/* The tables for f16 depend on amax's mantissa, so this tries each mantissa with every value down to
 * a quarter of amax. */
static void block_quant_f16_every_mantissa(void) {
    enum { BINADE = 1 << 10, ROWS = 2 * BINADE / 127 + 1 };
    for (int64_t mantissa = 0; mantissa < BINADE; mantissa += by_effort(13, 1, 1)) {
        const int64_t amax = between(15, 30) * BINADE + mantissa;
        call c = plain_call(BLOCK_QUANT, LQ_F16, LQ_E4M3, ROWS, 128);
        for (int64_t i = 0, code = amax; i < ROWS * 128L; i++) {
            const int64_t magnitude = i % 128 == i / 128 ? amax : code--;
            put_bits(&c.t[X], i, amax - magnitude > 2 * BINADE ? 0 : magnitude | i % 2 << 15);
        }
        FOR_EACH (encoder, e, FP8_ENCODERS) check_encoder(c, e);
        free_scratch();
    }
}

/* A tiny block takes another path than its neighbours, which may share a vector with it. */
static void tiny_blocks_among_others(void) {
    for (int64_t pass = by_effort(8, 80, 2000); pass > 0; pass--) {
        call c = new_call(BLOCK_QUANT);
        c.col_block = PICK(32, 64, 128);
        c.t[X] = TENSOR(PICK(LQ_BF16, LQ_F32), 4, 1024);
        for (int64_t first = 0; first < count_of(&c.t[X]); first += c.col_block) {
            const lq_tensor all = lq_vector(c.t[X].data, c.t[X].type, count_of(&c.t[X]));
            const lq_tensor block = slice(&all, first, c.col_block);
            if (!one_in(5)) fill_ordinary(&block, one_in(2) ? (int)between(-133, -60) : 0);
        }
        FOR_EACH (encoder, e, BLOCK_ENCODERS) check_encoder(c, e);
        c.op = MX_QUANT;
        FOR_EACH (encoder, e, MX_ENCODERS) check_encoder(c, e);
        free_scratch();
    }
}

static void check_mx_quant(lq_type type, uint32_t amax) {
    call c = new_call(MX_QUANT);
    c.t[X] = inputs_up_to(type, amax, 32);
    FOR_EACH (encoder, e, MX_ENCODERS) check_encoder(c, e);
}

/* Only amax's exponent reaches the codes, so a few mantissas of each are enough for them. */
static void mx_quant(void) {
    for_each_amax(LQ_BF16, by_effort(251, 125, 7), check_mx_quant);
    for_each_amax(LQ_F16, by_effort(1001, 509, 31), check_mx_quant);
}

static void check_nv_quant(lq_type type, uint32_t amax) {
    call c = new_call(NV_QUANT);
    c.t[X] = inputs_up_to(type, amax, 16);
    if (one_in(2)) c.tensor_scale = fminf(value_of(type, amax) * random_f32(-14, 8), FLT_MAX);
    check_encoder(c, (encoder){LQ_E2M1, 0, 0});
}

static void nv_quant(void) {
    for_each_amax(LQ_BF16, by_effort(251, 63, 1), check_nv_quant);
    for_each_amax(LQ_F16, by_effort(251, 31, 1), check_nv_quant);
}

static void every_amax_gives_its_scale(void) {
    FOR_EACH (lq_type, type, FLOATS) {
        int64_t step = by_effort(61, 1, 1), blocks = (1 << 15) / step;
        call c = new_call(BLOCK_QUANT);
        c.col_block = 32;
        c.t[X] = TENSOR(type, 1, blocks * 32);
        for (int64_t b = 0; b < blocks; b++) /* for f32: just under, at and over each bf16 */
            put_bits(&c.t[X], b * 32 + b % 32,
                     type == LQ_F32 ? (b * step << 16) + between(-1, 1) : b * step);
        FOR_EACH (encoder, e, BLOCK_ENCODERS) {
            c.pow2_scale = one_in(2);
            check_encoder(c, e);
        }
        c.op = MX_QUANT;
        FOR_EACH (encoder, e, MX_ENCODERS) check_encoder(c, e);
        free_scratch();
    }
}

/* Halfway between two neighbouring values of the format, or one of them. */
static float any_tie(lq_type type) {
    uint32_t code = below(1 << (bits_of(type) - 1));
    float tie = (value_of(type, code) + value_of(type, code ? code - 1 : 1)) / 2;
    return isfinite(tie) ? tie : largest_value(type);
}

/* Moves a value by up to two of its last bits. */
static float nudged(float value) { return f32_from_bits(f32_bits(value) + between(-2, 2)); }

/* f32 has too many inputs to sweep, so these are the ones whose quotients lie around the ties. */
static void f32_quotients_near_ties(void) {
    for (int64_t pass = by_effort(1, 20, 2000); pass > 0; pass--) {
        FOR_EACH (encoder, e, BLOCK_ENCODERS) {
            call c = plain_call(BLOCK_QUANT, LQ_F32, e.type, 32, 1024);
            c.col_block = PICK(32, 64, 128, 256);
            float largest = e.dst_type_max ? e.dst_type_max : largest_value(e.type);
            for (int64_t first = 0; first < count_of(&c.t[X]); first += c.col_block) {
                float amax = pass % 2 ? random_f32(-149, 127) : random_f32(-20, 20);
                for (int64_t i = first; i < first + c.col_block; i++) {
                    float x = fminf(amax, fabsf(nudged(any_tie(e.type) * (amax / largest))));
                    put(&c.t[X], i, i % 3 ? x : -x);
                }
                put(&c.t[X], first + below(c.col_block), amax);
            }
            check_encoder(c, e);
            c.op = MX_QUANT;
            check_encoder(c, PICK_AS(encoder, MX_ENCODERS));
        }
        free_scratch();
    }
}

/* Each block's amax lies around a tie between two scales, and the rest around ties between codes. */
static void nv_quant_near_ties(void) {
    for (int64_t pass = by_effort(10, 200, 20000); pass > 0; pass--) {
        call c = plain_call(NV_QUANT, LQ_F32, LQ_E2M1, 4, 1024);
        const float g = c.tensor_scale = pass % 2 ? random_f32(-149, 110) : random_f32(-20, 4);
        for (int64_t first = 0; first < count_of(&c.t[X]); first += 16) {
            const float amax = fabsf(nudged(any_tie(LQ_E4M3) * 6 * g));
            const float scale = value_of(LQ_E4M3, code_of(LQ_E4M3, amax / 6 / g, NEAREST, true));
            for (int64_t i = first; i < first + 16; i++) {
                float x = fminf(amax, fabsf(nudged(any_tie(LQ_E2M1) * (scale * g))));
                put(&c.t[X], i, i % 3 ? x : -x);
            }
            put(&c.t[X], first + below(16), amax);
        }
        check(&c, PLAINLY);
        free_scratch();
    }
}

/* The library divides by tables that depend on dst_type_max, and must not mix them up. */
static void many_values_of_dst_type_max(void) {
    for (int64_t pass = by_effort(20, 100, 3000); pass > 0; pass--) {
        call c = new_call(BLOCK_QUANT);
        c.t[X] = inputs_up_to(LQ_BF16, between(0x3000, 0x5000), c.col_block);
        check_encoder(c, (encoder){LQ_HIF8, LQ_ROUND_ROUND, random_f32(-20, 14)});
        free_scratch();
    }
}

/* ---- Given scales -------------------------------------------------------------------------- */

/* A sweep of the 16-bit codes. For f32 they are the upper halves. */
static lq_tensor all_inputs(lq_type type) {
    int64_t step = input_step(), start = below(step);
    lq_tensor x = TENSOR(type, ceil_div(1 << 16, step * 1024), 1024);
    for (int64_t i = 0; i < count_of(&x); i++) {
        uint32_t code = (start + i * step) & 0xFFFF;
        put_bits(&x, i, type == LQ_F32 ? code << 16 | PICK(0, 0, 1, 0x8000, 0xFFFF) : code);
    }
    return x;
}

/* A divisor of any size or, more often, one that takes some 16-bit input to within a rounding
 * error of a tie. */
static float any_divisor(lq_type x_type, lq_type y_type) {
    if (one_in(8)) return PICK_REAL(1, 0x1p-149f, 0x1p-127f, FLT_MIN, 0x1p126f, 0x1p127f, FLT_MAX);
    if (one_in(4)) return random_f32(-149, 127);
    lq_type coarse = x_type == LQ_F16 ? LQ_F16 : LQ_BF16;
    float x = value_of(coarse, code_of(coarse, random_f32(-12, 12), NEAREST, true));
    return nudged(x / any_tie(y_type));
}

/* scale_floor and min_scale together pin the scale to any f32. */
static void block_quant_pinned_scales(void) {
    for (int64_t pass = by_effort(30, 60, 3000); pass > 0; pass--) {
        call c = new_call(BLOCK_QUANT);
        c.t[X] = all_inputs(PICK(FLOATS));
        FOR_EACH (encoder, e, ENCODERS) {
            c.col_block = PICK(32, 64, 128, 1024);
            c.scale_floor = any_divisor(c.t[X].type, e.type);
            c.min_scale = fminf(1 / c.scale_floor, FLT_MAX);
            check_encoder(c, e);
        }
        free_scratch();
    }
}

/* One block of the 1024 values that f16 has in [1, 2). */
static call one_to_two(lq_type x_type, lq_type y_type) {
    call c = plain_call(BLOCK_QUANT, x_type, y_type, 1, 1024);
    for (int i = 0; i < 1024; i++) put(&c.t[X], i, 1 + i / 1024.0);
    c.col_block = 0;
    add_outputs(&c, y_type);
    return c;
}

/* Checks f16 values divided by `scale` against the same values in f32, where the
 * kernels really divide. That is many times quicker than the reference, which checks a sample. */
static void check_significands(call *narrow, call *wide, float scale) {
    narrow->scale_floor = wide->scale_floor = scale;
    if (one_in(4096)) check(wide, PLAINLY);
    assert_int_equal(invoke(wide, NULL, NULL), LQ_OK);
    lq_context context = LQ_CONTEXT_DEFAULTS;
    FOR_EACH_BACK_END (isa) {
        context.isa = isa;
        if (invoke(narrow, &context, NULL) || memcmp(narrow->t[Y].data, wide->t[Y].data, 1024) != 0)
            FAIL_CALL(narrow, "differs from f32 on %s", lq_isa_name(isa));
    }
}

/* 16-bit input is divided by multiplying with a reciprocal in two parts, and this is its proof. The
 * last two exponents put the quotients around half of e4m3's least subnormal. */
static void every_significand_of_a_divisor(void) {
    static const struct {
        lq_type type;
        int exponent;
    } ranges[] = {{LQ_INT8, -6}, {LQ_INT8, -5}, {LQ_E4M3, 0}, {LQ_E4M3, 9}, {LQ_E4M3, 10}};
    const int64_t step = by_effort(1 << 17, 1 << 11, 1), last = (1 << 23) - 1;
    for (int r = 0; r < COUNT(ranges); r++) {
        call narrow = one_to_two(LQ_F16, ranges[r].type), wide = one_to_two(LQ_F32, ranges[r].type);
        uint32_t power = f32_bits(ldexpf(1, ranges[r].exponent));
        for (int64_t i = 0; i * step <= last; i++) {
            check_significands(&narrow, &wide, f32_from_bits(power + i * step));
            if (step == 1) continue;
            FOR_EACH (int64_t, mantissa, i, last - i, below(last))
                check_significands(&narrow, &wide, f32_from_bits(power + mantissa));
        }
    }
}

static void check_static_scale(lq_tensor x, encoder e, float divisor) {
    call c = plain_call(GROUPED_QUANT_MAX, x.type, e.type, x.shape[0], x.shape[1]);
    c.t[X] = x;
    if (one_in(8)) divisor = -divisor;
    put(&c.t[SCALE], 0, isfinite(1 / divisor) ? 1 / divisor : 0);
    if (is_fp8(e.type)) check_encoder(c, e);

    c = new_call(QUANT);
    c.t[X] = x;
    c.t[SCALE] = TENSOR(LQ_F32, one_in(6) ? cols_of(&x) : 1);
    set_all(&c.t[SCALE], divisor);
    if (one_in(4)) {
        c.t[OFFSET] = tensor_like(&c.t[SCALE], LQ_F32);
        set_all(&c.t[OFFSET], PICK_REAL(0, -0.f, 0.5f, -3, 128, 0.1f));
    }
    check_encoder(c, e);
}

static void static_scales(void) {
    for (int64_t pass = by_effort(60, 256, 8192); pass > 0; pass--) {
        lq_tensor x = all_inputs(PICK(FLOATS, LQ_BF16));
        FOR_EACH (encoder, e, ENCODERS) check_static_scale(x, e, any_divisor(x.type, e.type));
        free_scratch();
    }
}

/* ---- AMCT ---------------------------------------------------------------------------------- */

/* Every f16, and in the wider types a neighbour of each: the values just under a half are where
 * rounding by adding 0.5 goes wrong. */
static lq_tensor amct_inputs(lq_type type) {
    lq_tensor halves = all_inputs(LQ_F16), x = tensor_like(&halves, type);
    for (int64_t i = 0; i < count_of(&x); i++) {
        put(&x, i, get(&halves, i));
        if (type != LQ_F16) put_bits(&x, i, get_bits(&x, i) + between(-1, 1));
    }
    return x;
}

static void amct(void) {
    FOR_EACH (lq_type, type, LQ_F16, LQ_F32, LQ_F64) {
        for (int shift = 0; shift <= 16; shift++) {
            lq_tensor x = amct_inputs(type);
            FOR_EACH (operator_id, op, AMCT_QUANT, AMCT_ANTI_QUANT, AMCT_DEQUANT) {
                call c = plain_call(op, type, type, x.shape[0], x.shape[1]);
                c.t[X] = x;
                c.scale = shift % 2 ? random_f32(-8, 30) : PICK_REAL(1, 1, 0.5f, 256);
                c.offset = PICK_REAL(0, -128, 5, 0.25f);
                c.quant_bits = shift < 2 ? 8 : shift;
                c.ksize[0] = PICK(1, 3, 7, 4097);
                if (op == AMCT_DEQUANT) put_bits(&c.t[SCALE], 0, lq_amct_deq_scale(c.scale, shift));
                check(&c, PLAINLY);
            }
            free_scratch();
        }
    }
}

SUITE(TEST(block_quant_bf16), TEST(block_quant_f16), TEST(block_quant_f16_every_mantissa),
      TEST(tiny_blocks_among_others), TEST(mx_quant), TEST(nv_quant), TEST(nv_quant_near_ties),
      TEST(every_amax_gives_its_scale), TEST(f32_quotients_near_ties),
      TEST(block_quant_pinned_scales), TEST(every_significand_of_a_divisor), TEST(static_scales),
      TEST(amct), TEST(many_values_of_dst_type_max))
