/* GGUF's block types: decoding any bytes, and kinds of fault that other libraries have shipped. Each
 * of those tests is named after its fault, and has the right answer written out. */
#include "support/suite.h"

static void decodes_any_bytes(void) {
    FOR_EACH (lq_type, type, GGUF_TYPES) {
        FOR_EACH (lq_type, to, FLOATS) {
            call c = new_call(CAST);
            c.t[X] =
                TENSOR(type, 3, gguf_block_of(type).elements * between(1, by_effort(5, 19, 300)));
            fill_bytes(&c.t[X]);
            add_outputs(&c, to);
            check_threaded(c);
        }
    }
}

static void decodes_every_fp4_scale(void) {
    FOR_EACH (lq_type, type, LQ_GGUF_MXFP4, LQ_GGUF_NVFP4) {
        call c = new_call(CAST);
        c.t[X] = TENSOR(type, 256, gguf_block_of(type).elements);
        fill_bytes(&c.t[X]);
        for (int i = 0; i < 256; i++) *(uint8_t *)slice(&c.t[X], i, 1).data = (uint8_t)i;
        add_outputs(&c, LQ_F32);
        check_threaded(c);
    }
}

static void every_type_at_every_height(void) {
    FOR_EACH (lq_type, type, GGUF_TYPES) {
        FOR_EACH (int, rows, 1, 2, 3, 5, 8, 19, 50)
            check_threaded(random_gguf_linear(type, rows, between(1, by_effort(9, 70, 300)),
                                              between(1, by_effort(300, 1100, 5000))));
    }
}

/* One row of blocks whose bytes are all `filler`, but for a d of 1 and any min of 0. */
static lq_tensor blocks_of(lq_type type, int64_t k, int filler) {
    const gguf_block form = gguf_block_of(type);
    const lq_tensor w = TENSOR(type, 1, k);
    memset(w.data, filler, row_bytes(&w));
    for (uint8_t *b = w.data; b < (uint8_t *)w.data + row_bytes(&w); b += form.bytes) {
        put(&(lq_tensor){.data = b + form.d_at, .type = LQ_F16}, 0, 1);
        if (form.min_at >= 0) memset(b + form.min_at, 0, 2);
    }
    return w;
}

static void set_bytes(const lq_tensor *w, int first, int count, int value) {
    memset((uint8_t *)w->data + first, value, count);
}

static void set_f16(const lq_tensor *w, int at, double value) {
    put(&(lq_tensor){.data = (uint8_t *)w->data + at, .type = LQ_F16}, 0, value);
}

/* Every element of x is `x`, and every element of y must be `y`, within rounding. */
static void expect_product(lq_tensor w, lq_type x_type, double x, double y) {
    FOR_EACH (int, rows, 1, 4, 70) {
        call c = new_call(LINEAR);
        c.t[W] = w;
        c.t[X] = filled(TENSOR(x_type, rows, cols_of(&w)), x);
        if (!is_float(x_type)) c.t[SCALE] = filled(new_row_scale(&c.t[X], 32, LQ_F32), 1);
        add_outputs(&c, LQ_F32);
        FOR_EACH_BACK_END (isa) {
            invoke_plainly(&c, isa);
            for (int i = 0; i < rows; i++)
                if (!(fabs(get(&c.t[Y], i) - y) <= 1e-6 * fabs(y)))
                    FAIL_CALL(&c, "got %.9g on %s, want %.9g", get(&c.t[Y], i), lq_isa_name(isa),
                              y);
        }
    }
}

static void expect_values(lq_tensor w, lq_tensor values) {
    call c = new_call(CAST);
    c.t[X] = w;
    c.t[Y] = values;
    check_outputs(&c, &c, PLAINLY);
    double sum = 0;
    for (int64_t i = 0; i < cols_of(&w); i++) sum += get(&values, i);
    expect_product(w, LQ_F32, 127, 127 * sum);
}

static void sub_block_gets_its_neighbours_scale(void) {
    static const uint8_t scales[] = {0x01, 0x42, 0x83, 0xC4, 0x05, 0x46,
                                     0x87, 0xC8, 0x19, 0x2A, 0x3B, 0x4C};
    static const int sub_blocks[] = {-4, -2, -4, 0, 8, 34, 8, 68};
    const lq_tensor w = blocks_of(LQ_Q4_K, 256, 0x21), values = TENSOR(LQ_F32, 1, 256);
    set_f16(&w, 2, 1);
    memcpy((uint8_t *)w.data + 4, scales, sizeof scales);
    for (int i = 0; i < 256; i++) put(&values, i, sub_blocks[i >> 5]);
    expect_values(w, values);
    expect_product(w, LQ_F32, 127, 438912);
}

static lq_tensor q6_k(int scales, int codes) {
    const lq_tensor w = blocks_of(LQ_Q6_K, 256, codes);
    set_bytes(&w, 192, 16, scales);
    return w;
}

static void narrow_sum_overflows(void) {
    expect_product(blocks_of(LQ_Q4_K, 256, 0xFF), LQ_F32, 127, 30723840);
    expect_product(blocks_of(LQ_Q5_K, 256, 0xFF), LQ_F32, 127, 63495936);
    expect_product(q6_k(0x80, 0x00), LQ_F32, 127, 133169152);
    expect_product(q6_k(0x80, 0xFF), LQ_F32, 127, -129007616);
}

/* Quantising never gives -128, but a caller may. */
static void narrow_sum_overflows_at_the_least_activation(void) {
    FOR_EACH (lq_type, type, GGUF_TYPES) {
        if (gguf_block_of(type).d_at < 0) continue;
        FOR_EACH (int, filler, 0x00, 0x80, 0xFF) {
            lq_tensor w = blocks_of(type, 256, filler);
            if (type == LQ_Q6_K) w = q6_k(1, filler);
            double sum = 0;
            for (int i = 0; i < 256; i++) sum += get(&w, i);
            expect_product(w, LQ_INT8, -128, -128 * sum);
        }
    }
}

static void fifth_bit_is_read_in_the_wrong_order(void) {
    const lq_tensor w = blocks_of(LQ_Q5_0, 32, 0), values = filled(TENSOR(LQ_F32, 1, 32), -16);
    set_bytes(&w, 4, 1, 0x02);
    put(&values, 17, 0);
    expect_values(w, values);
}

static void high_bit_of_q3_k_is_inverted(void) {
    expect_values(blocks_of(LQ_Q3_K, 256, 0x00), filled(TENSOR(LQ_F32, 1, 256), 128));
    expect_values(blocks_of(LQ_Q3_K, 256, 0xFF), filled(TENSOR(LQ_F32, 1, 256), 93));
}

static void table_of_iq4_saturates(void) {
    expect_product(blocks_of(LQ_IQ4_NL, 32, 0xFF), LQ_F32, 127, 459232);
    expect_product(blocks_of(LQ_IQ4_NL, 32, 0x00), LQ_F32, -127, 516128);
}

static void tail_after_groups_of_blocks_is_lost(void) {
    FOR_EACH (int, k, 32, 96, 160, 704)
        expect_product(blocks_of(LQ_IQ4_NL, k, 0x88), LQ_F32, 127, 127 * k);
}

static void sum_of_activations_overflows_f16(void) {
    const lq_tensor w = blocks_of(LQ_Q4_1, 32, 0x11);
    set_f16(&w, 2, 1);
    expect_product(w, LQ_F32, 4096, 262144);
}

static void scales_are_multiplied_in_f16(void) {
    const lq_tensor w = q6_k(1, 0x11);
    set_bytes(&w, 128, 64, 0xAA);
    set_f16(&w, 208, 0x1p-24);
    expect_product(w, LQ_F32, 127, 32512 * 0x1p-24);
}

/* MXFP4's largest scale is 2^128, which f32 lacks, though it holds half of that. */
static void largest_mxfp4_scale_is_infinite(void) {
    const lq_tensor w = TENSOR(LQ_GGUF_MXFP4, 1, 32);
    set_bytes(&w, 0, 1, 0xFF);
    set_bytes(&w, 1, 16, 0x11);
    expect_product(w, LQ_F32, 0x1p-100, 0x1p32);
}

static void partial_block_is_refused(void) {
    FOR_EACH (lq_type, type, GGUF_TYPES) {
        const lq_tensor w = lq_matrix(NULL, type, 2, gguf_block_of(type).elements * 3 / 2);
        lq_error error;
        assert_int_equal(lq_tensor_bytes(&w), -1);
        assert_int_equal(lq_linear_packed_size(NULL, &w, NULL, NULL, NULL, NULL, &error), 0);
        assert_true(has_word(error.message, "w", 1));
        assert_non_null(strstr(error.message, lq_type_name(type)));
    }
}

static void blocks_have_their_sizes(void) {
    FOR_EACH (lq_type, type, GGUF_TYPES) {
        assert_int_equal(lq_type_from_name(lq_type_name(type)), type);
        assert_int_equal(lq_type_block_elements(type), gguf_block_of(type).elements);
        assert_int_equal(lq_type_block_bytes(type), gguf_block_of(type).bytes);
        FOR_EACH (int, k, 576, 4096) {
            const lq_tensor w = lq_matrix(NULL, type, 1024, k - k % gguf_block_of(type).elements);
            FOR_EACH_BACK_END (isa) {
                const lq_context context = plain_context(isa);
                assert_in_range(lq_linear_packed_size(&context, &w, NULL, NULL, NULL, NULL, NULL),
                                lq_tensor_bytes(&w), lq_tensor_bytes(&w) * 103 / 100);
            }
        }
    }
}

SUITE(TEST(decodes_any_bytes), TEST(decodes_every_fp4_scale), TEST(every_type_at_every_height),
      TEST(sub_block_gets_its_neighbours_scale), TEST(narrow_sum_overflows),
      TEST(narrow_sum_overflows_at_the_least_activation),
      TEST(fifth_bit_is_read_in_the_wrong_order), TEST(high_bit_of_q3_k_is_inverted),
      TEST(table_of_iq4_saturates), TEST(tail_after_groups_of_blocks_is_lost),
      TEST(sum_of_activations_overflows_f16), TEST(scales_are_multiplied_in_f16),
      TEST(largest_mxfp4_scale_is_infinite), TEST(partial_block_is_refused),
      TEST(blocks_have_their_sizes))
