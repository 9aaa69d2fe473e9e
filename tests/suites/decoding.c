/* Sweeps scales against codes, to show that the decoders' fast paths equal the formulas. */
#include "support/suite.h"

/* Every code in each 256 columns. With `ordinary`, 1.0 replaces the codes that a fast path might
 * hand over: NaN, infinity, zero and subnormals. */
static lq_tensor all_codes(lq_type type, int64_t rows, bool ordinary) {
    lq_tensor x = TENSOR(type, rows, 256);
    float least_normal = type == LQ_E4M3 ? 0x1p-6f : 0x1p-14f;
    for (int64_t i = 0; i < 256; i++) {
        put_bits(&x, i, i + i / 16 * (bits_of(type) == 4));
        double value = fabs(get(&x, i));
        if (ordinary && !(isfinite(value) && value >= least_normal)) put(&x, i, 1);
    }
    for (int64_t row = 1; row < rows; row++)
        memcpy((uint8_t *)x.data + row * row_bytes(&x), x.data, row_bytes(&x));
    return x;
}

/* Each row of scales repeats one value. They step through the type's codes, or the top 16 bits of
 * an f32. */
static void fill_scale_rows(const lq_tensor *scale) {
    int64_t rows = rows_of(scale), cols = cols_of(scale);
    int64_t step = bits_of(scale->type) == 8 ? 1 : ((1 << 16) / rows) | 1, start = below(1 << 16);
    for (int64_t row = 0; row < rows; row++) {
        uint64_t code = (start + row * step) & 0xFFFF;
        if (scale->type == LQ_F32) code = code << 16 | (one_in(4) ? 0 : below(1 << 16));
        for (int64_t col = 0; col < cols; col++) put_bits(scale, row * cols + col, code);
    }
}

static void check_block_dequant(lq_type from, lq_type scale_type, lq_type to, int64_t height,
                                int64_t width) {
    int64_t scales = bits_of(scale_type) == 8 ? 256 : by_effort(256, 2048, 1 << 16);
    if (height > 1) scales = ceil_div(least(scales, by_effort(64, 2048, 1 << 14)), height / 4);
    call c = new_call(BLOCK_DEQUANT);
    c.row_block = height;
    c.col_block = width;
    c.t[X] = all_codes(from, scales * height, one_in(3));
    c.t[SCALE] = new_block_scale(&c.t[X], NULL, height, width, scale_type);
    fill_scale_rows(&c.t[SCALE]);
    if (scale_type == LQ_E4M3) c.tensor_scale = random_f32(-20, 4);
    add_outputs(&c, to);
    check(&c, PLAINLY);
    free_scratch();
}

static void block_dequant(void) {
    FOR_EACH (lq_type, from, QUANTISED)
        FOR_EACH (lq_type, to, FLOATS) {
            FOR_EACH (lq_type, scale_type, FLOATS, LQ_E8M0)
                check_block_dequant(from, scale_type, to, 1, PICK(32, 64, 128, 256));
            check_block_dequant(from, LQ_E4M3, to, 1, 16);
            check_block_dequant(from, LQ_F32, to, 1, 128);
            check_block_dequant(from, LQ_F32, to, PICK(16, 128), 128);
        }
}

/* One scale that doesn't suit sends its neighbours to the general path too, so each has a call. */
static void mxfp4_with_every_scale(void) {
    for (int code = 0; code < 256; code++) {
        call c = new_call(BLOCK_DEQUANT);
        c.col_block = 32;
        c.t[X] = all_codes(LQ_E2M1, 3, false);
        c.t[SCALE] = new_block_scale(&c.t[X], NULL, 1, 32, LQ_E8M0);
        for (int64_t i = 0; i < count_of(&c.t[SCALE]); i++)
            put_bits(&c.t[SCALE], i, i % 3 ? between(2, 252) : code);
        add_outputs(&c, LQ_BF16);
        check(&c, PLAINLY);
        free_scratch();
    }
}

static void anti_quant(void) {
    FOR_EACH (lq_type, from, LQ_E4M3, LQ_E5M2, LQ_HIF8, LQ_INT8, LQ_INT4)
        FOR_EACH (lq_type, to, FLOATS)
            FOR_EACH (bool, with_offset, false, true) {
                call c = new_call(ANTI_QUANT);
                c.t[X] = all_codes(from, by_effort(100, 2048, 1 << 16), one_in(3));
                c.t[SCALE] =
                    TENSOR(is_fp8(from) ? LQ_F32 : PICK(LQ_F32, LQ_BF16), rows_of(&c.t[X]), 1);
                fill_scale_rows(&c.t[SCALE]);
                if (with_offset) {
                    c.t[OFFSET] = tensor_like(&c.t[SCALE], c.t[SCALE].type);
                    fill_awkward(&c.t[OFFSET]);
                }
                add_outputs(&c, to);
                check(&c, PLAINLY);
                free_scratch();
            }
}

/* Ordinary scales for each column have a fast path, which one unusual scale must turn off. Scales
 * with few bits put many products on ties of bf16. */
static void anti_quant_by_column(void) {
    for (int64_t pass = by_effort(24, 240, 5000); pass > 0; pass--) {
        const int64_t cols = PICK(96, 320, 1030);
        call c = plain_call(ANTI_QUANT, PICK(LQ_INT4, LQ_INT8), LQ_BF16, 40, cols);
        for (int64_t i = 0; i < 40 * cols; i++) put_bits(&c.t[X], i, random_bits());
        c.t[SCALE] = TENSOR(PICK(LQ_F32, LQ_F32, LQ_BF16), cols);
        for (int64_t i = 0; i < cols; i++) {
            const uint32_t bits = f32_bits(random_f32(-40, 39));
            put(&c.t[SCALE], i, f32_from_bits(i % 2 ? bits : bits & ~0x7FFFu));
        }
        if (pass % 4 == 0) {
            const int64_t i = below(cols);
            put(&c.t[SCALE], i, PICK_REAL(0, -1, 0x1p-41f, 0x1p-140f, 0x1p126f, NAN));
        }
        if (pass % 3) c.t[OFFSET] = tensor_like(&c.t[SCALE], c.t[SCALE].type);
        for (int64_t i = 0; pass % 3 && i < cols; i++)
            put(&c.t[OFFSET], i, pass % 3 == 1 ? (float)between(-8, 8) : -random_f32(-4, 3));
        check(&c, PLAINLY);
        free_scratch();
    }
}

static void amct_weight_quant(void) {
    FOR_EACH (lq_type, type, LQ_F16, LQ_F32, LQ_F64) {
        call c = plain_call(AMCT_WEIGHT_QUANT, LQ_INT8, type, 256, 256);
        c.t[X] = all_codes(LQ_INT8, 256, false);
        c.t[OFFSET] = TENSOR(LQ_INT8, 256, 1);
        for (int i = 0; i < 256; i++) put_bits(&c.t[OFFSET], i, i);
        check(&c, PLAINLY);
    }
}

SUITE(TEST(block_dequant), TEST(mxfp4_with_every_scale), TEST(anti_quant),
      TEST(anti_quant_by_column), TEST(amct_weight_quant))
