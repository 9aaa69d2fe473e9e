/* Each format's encoder and decoder, through lq_cast. */
#include "support/suite.h"

static void check_cast(lq_tensor x, lq_type y_type, lq_round_mode mode, bool saturate) {
    call c = new_call(CAST);
    c.t[X] = x;
    c.round_mode = mode;
    c.saturate = saturate;
    add_outputs(&c, y_type);
    check(&c, PLAINLY);
}

static void check_each_form(lq_tensor x, lq_type y_type) {
    for (int saturate = !is_fp8(y_type); saturate <= 1; saturate++) {
        check_cast(x, y_type, LQ_ROUND_DEFAULT, saturate);
        if (y_type == LQ_HIF8) check_cast(x, y_type, LQ_ROUND_HYBRID, saturate);
    }
}

static lq_tensor consecutive_codes(lq_type type, uint64_t first, int64_t count) {
    lq_tensor t = TENSOR(type, count);
    for (int64_t i = 0; i < count; i++) put_bits(&t, i, first + i);
    return t;
}

static void every_16_bit_value(void) {
    FOR_EACH (lq_type, from, LQ_F16, LQ_BF16) {
        lq_tensor x = consecutive_codes(from, 0, 1 << 16);
        FOR_EACH (lq_type, to, FLOATS, QUANTISED) check_each_form(x, to);
    }
}

static void every_code(void) {
    FOR_EACH (lq_type, from, QUANTISED, LQ_E8M0) {
        lq_tensor x = consecutive_codes(from, 0, 256);
        FOR_EACH (lq_type, to, FLOATS) check_each_form(x, to);
    }
}

/* A format with p mantissa bits has its values and its ties where an f32 has at most p + 1. This
 * takes all of those f32 values, and their neighbours. */
static void every_rounding_boundary(void) {
    FOR_EACH (lq_type, to, LQ_F16, LQ_BF16, QUANTISED) {
        int free_bits = 23 - (to == LQ_F16 ? 11 : to == LQ_BF16 || to == LQ_INT8 ? 8 : 4);
        lq_tensor x = TENSOR(LQ_F32, (int64_t)3 << (32 - free_bits));
        for (int64_t i = 0; i < cols_of(&x); i++) put_bits(&x, i, (i / 3 << free_bits) + i % 3 - 1);
        check_each_form(x, to);
    }
}

/* Hybrid rounding compares an f32's low 14 bits with its position between two hif8 values. That is
 * the 14 bits after the 0 to 3 that hif8 keeps, so the two overlap. The inner loop finds low bits that
 * equal the position, and the test takes them and their neighbours. */
static void every_hybrid_threshold(void) {
    enum { EXPONENTS = 42, HIGH_BITS = 9, TRIES = 4 * 3 };
    lq_tensor x = TENSOR(LQ_F32, (EXPONENTS << HIGH_BITS) * (int64_t)TRIES);
    for (int64_t i = 0; i < cols_of(&x); i++) {
        uint32_t high = ((127 - 25) << 23) + (i / TRIES << 14), low = 0;
        for (int pass = 0; pass < 4; pass++) low = (high | low) >> (9 - i % 4) & 0x3FFF;
        put_bits(&x, i, (high | low) + i % 3 - 1);
    }
    check_each_form(x, LQ_HIF8);
}

static void every_f32_value(void) {
    enum { CHUNK = 1 << 16 };
    if (test_effort() != FULL) skip();
    for (uint64_t first = 0; first < (uint64_t)1 << 32; first += CHUNK) {
        lq_tensor x = consecutive_codes(LQ_F32, first, CHUNK);
        FOR_EACH (lq_type, to, LQ_F16, LQ_BF16, QUANTISED) check_each_form(x, to);
        free_scratch();
    }
}

/* Worked by hand from the formats' definitions, to anchor the reference. */
static void worked_examples(void) {
    static const struct {
        lq_type type;
        rounding mode;
        float value;
        uint32_t code;
    } examples[] = {
        {LQ_E4M3, NEAREST, 1, 0x38},        {LQ_E4M3, NEAREST, -0.f, 0x80},
        {LQ_E4M3, NEAREST, 17, 0x58},       {LQ_E4M3, NEAREST, 19, 0x5A},
        {LQ_E5M2, NEAREST, 1, 0x3C},        {LQ_E5M2, NEAREST, 0x1p-16f, 0x01},
        {LQ_E5M2, NEAREST, INFINITY, 0x7B}, {LQ_E2M1, NEAREST, 0.25f, 0},
        {LQ_E2M1, NEAREST, -5, 0xE},        {LQ_E2M1, NEAREST, NAN, 0},
        {LQ_INT8, NEAREST, -200, 0x80},     {LQ_INT8, NEAREST, 2.5f, 2},
        {LQ_INT4, NEAREST, -1.5f, 0xE},     {LQ_INT4, NEAREST, 7.5f, 7},
        {LQ_HIF8, NEAREST, 1, 0x08},        {LQ_HIF8, NEAREST, 1.0625f, 0x09},
        {LQ_HIF8, NEAREST, 0.5f, 0x18},     {LQ_HIF8, NEAREST, 0.125f, 0x38},
        {LQ_HIF8, NEAREST, -16, 0xC0},      {LQ_HIF8, NEAREST, 0x1p-15f, 0x7E},
        {LQ_HIF8, NEAREST, 0x1p-23f, 0x01}, {LQ_HIF8, NEAREST, 0x1p-16f, 0x07},
        {LQ_HIF8, NEAREST, 40960, 0x6E},    {LQ_HIF8, NEAREST, NAN, 0x80},
        {LQ_HIF8, HYBRID, 16, 0x41},        {LQ_HIF8, HYBRID, 0x1.000002p4f, 0x40},
        {LQ_HIF8, HYBRID, 8, 0x28},
    };
    for (int i = 0; i < COUNT(examples); i++) {
        call c = plain_call(CAST, LQ_F32, examples[i].type, 1, 2);
        if (examples[i].mode == HYBRID) c.round_mode = LQ_ROUND_HYBRID;
        put(&c.t[X], 0, examples[i].value);
        check(&c, PLAINLY);
        assert_int_equal(get_bits(&c.t[Y], 0), examples[i].code);
    }
}

static void cast_array(void) {
    const float x[] = {1, -2, 1000};
    uint8_t y[4] = {0};
    assert_int_equal(lq_cast_array(x, LQ_F32, y, LQ_E4M3, 3, NULL), LQ_OK);
    assert_memory_equal(y, "\x38\xC0\x7E", 4);
    assert_int_equal(lq_cast_array(NULL, LQ_F32, NULL, LQ_E4M3, 0, NULL), LQ_OK);
    assert_int_equal(lq_cast_array(x, LQ_F32, y, LQ_INT4, 3, NULL), LQ_BAD_SHAPE);
    assert_int_equal(lq_cast_array(x, LQ_F32, y, LQ_E4M3, -1, NULL), LQ_BAD_SHAPE);
    assert_int_equal(lq_cast_array(NULL, LQ_F32, y, LQ_E4M3, 3, NULL), LQ_BAD_POINTER);
}

SUITE(TEST(worked_examples), TEST(every_16_bit_value), TEST(every_code),
      TEST(every_rounding_boundary), TEST(every_hybrid_threshold), TEST(every_f32_value),
      TEST(cast_array))
