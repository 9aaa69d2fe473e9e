/* Kinds of fault that other libraries have shipped, each with its answer written out. The other
 * suites cover each kind in bulk. Two more are elsewhere: AVX that the OS has disabled is a target
 * of scripts/test, and a scale in another shard is among the command's tests. */
#include "support/suite.h"

/* The reference and every back end must give these first codes of the output. */
#define EXPECT(c, s, ...) \
    expect(c, s, COUNT(((uint64_t[]){__VA_ARGS__})), (uint64_t[]){__VA_ARGS__})

static void expect(const call *c, slot s, int count, const uint64_t *codes) {
    check(c, PLAINLY);
    for (int i = 0; i < count; i++) assert_int_equal(get_bits(&c->t[s], i), codes[i]);
}

static void overflow(void) {
    call c = plain_call(CAST, LQ_F32, LQ_E4M3, 1, 3);
    SET(&c.t[X], 464, 465, -1000);
    EXPECT(&c, Y, 0x7E, 0x7E, 0xFE);
    c.saturate = false;
    EXPECT(&c, Y, 0x7E, 0x7F, 0xFF);
}

static void rounding_twice_through_f16(void) {
    call c = plain_call(CAST, LQ_F32, LQ_E4M3, 1, 1);
    put_bits(&c.t[X], 0, 0x3F880008);
    EXPECT(&c, Y, 0x39);
}

static void subnormals_rounded_twice(void) {
    call c = plain_call(CAST, LQ_F32, LQ_E4M3, 1, 3);
    SET(&c.t[X], 0x1p-10, 2.5 * 0x1p-9, 2.5 * 0x1p-9 + 0x1p-17);
    EXPECT(&c, Y, 0x00, 0x02, 0x03);
}

static void special_codes_decoded_as_normal(void) {
    call c = plain_call(CAST, LQ_E4M3, LQ_F32, 1, 3);
    memcpy(c.t[X].data, (uint8_t[]){0x00, 0x01, 0x7F}, 3);
    EXPECT(&c, Y, 0, f32_bits(0x1p-9f));
    assert_true(isnan(get(&c.t[Y], 2)));
}

static void absent_offset_loses_negative_zero(void) {
    FOR_EACH (lq_type, type, FLOATS) {
        call c = plain_call(QUANT, type, LQ_E4M3, 1, 1);
        SET(&c.t[X], -0.0);
        EXPECT(&c, Y, 0x80);
    }
    call c = plain_call(ANTI_QUANT, LQ_E4M3, LQ_F16, 1, 1);
    SET(&c.t[X], -0.0);
    EXPECT(&c, Y, 0x8000);
}

static void negative_underflow_lands_on_nan(void) {
    FOR_EACH (lq_round_mode, mode, LQ_ROUND_ROUND, LQ_ROUND_HYBRID) {
        call c = plain_call(CAST, LQ_F32, LQ_HIF8, 1, 2);
        c.round_mode = mode;
        SET(&c.t[X], -1e-8, -0.0);
        EXPECT(&c, Y, 0x00, 0x00);
    }
}

static void maximum_swallows_nan(void) {
    FOR_EACH (operator_id, op, MX_QUANT, BLOCK_QUANT, GROUPED_QUANT_MAX)
        FOR_EACH (lq_type, type, FLOATS) {
            int cols = op == MX_QUANT ? 32 : 128;
            for (int lane = 0; lane < cols; lane++) {
                call c = plain_call(op, type, LQ_E4M3, 1, cols);
                set_all(&c.t[X], 1);
                put(&c.t[X], lane, NAN);
                check(&c, PLAINLY);
                assert_true(isnan(get(&c.t[Y_SCALE], 0)));
            }
        }
}

static void zero_block_divides_zero_by_zero(void) {
    call c = plain_call(BLOCK_QUANT, LQ_BF16, LQ_E4M3, 1, 128);
    EXPECT(&c, Y_SCALE, 0);
    call back = plain_call(BLOCK_DEQUANT, LQ_E4M3, LQ_F32, 1, 128);
    back.t[X] = c.t[Y];
    back.t[SCALE] = c.t[Y_SCALE];
    check(&back, PLAINLY);
    for (int i = 0; i < 128; i++)
        assert_int_equal(get_bits(&c.t[Y], i) | get_bits(&back.t[Y], i), 0);
}

static void reciprocal_in_place_of_division(void) {
    FOR_EACH (lq_type, type, FLOATS)
        FOR_EACH (int, cols, 2, 128) {
            call c = plain_call(BLOCK_QUANT, type, LQ_E4M3, 1, cols);
            SET(&c.t[X], 13, 4.875);
            EXPECT(&c, Y_SCALE, 0x3CEDB6DB);
            EXPECT(&c, Y, 0x7E, 0x72);
        }
}

static void reciprocal_of_tiny_scale_overflows(void) {
    FOR_EACH (lq_type, type, LQ_F32, LQ_BF16)
        FOR_EACH (int, cols, 2, 128) {
            call c = plain_call(BLOCK_QUANT, type, LQ_E4M3, 1, cols);
            SET(&c.t[X], 0x1p-120, 0);
            EXPECT(&c, Y, 0x7E, 0x00);
        }
}

static void partial_blocks_misplaced(void) {
    call c = plain_call(BLOCK_DEQUANT, LQ_E4M3, LQ_F32, 576, 128);
    lq_tensor shape;
    assert_int_equal(lq_block_scale_shape(&c.t[X], NULL, 128, 128, &shape, NULL), LQ_OK);
    assert_memory_equal(shape.shape, ((int64_t[]){5, 1}), 2 * sizeof(int64_t));
    c.row_block = 128;
    c.t[SCALE] = TENSOR(LQ_F32, 5, 1);
    SET(&c.t[SCALE], 1, 2, 3, 4, 5);
    set_all(&c.t[X], 1);
    check(&c, PLAINLY);
    assert_true(get(&c.t[Y], 120L * 128) == 1 && get(&c.t[Y], 575L * 128) == 5);
}

static void empty_expert(void) {
    call c = plain_call(GROUPED_QUANT_MAX, LQ_F32, LQ_E4M3, 3, 1);
    SET(&c.t[X], 1, -2, 3);
    c.t[GROUPS] = TENSOR(LQ_INT32, 4);
    SET(&c.t[GROUPS], 0, 2, 2, 3);
    c.t[SCALE] = TENSOR(LQ_F32, 4);
    set_all(&c.t[SCALE], 1);
    add_outputs(&c, LQ_E4M3);
    EXPECT(&c, Y_SCALE, 0, f32_bits(2), 0, f32_bits(3));
}

/* Only the pages under the rows are ever touched. */
static void offset_wraps_at_32_bits(operator_id op) {
    call c = typical_call(op, 3, 256);
    if (op == MATMUL) {
        c.t[X] = TENSOR(LQ_BF16, 3, 256);
        add_outputs(&c, LQ_F32);
    }
    if (is_flat(op)) {
        c.t[X] = TENSOR(c.t[X].type, 1, 4, 64);
        add_outputs(&c, c.t[Y].type);
    }
    for (slot s = 0; s < SLOTS; s++) {
        if (!is_present(&c.t[s]) || rows_of(&c.t[s]) < 3 || rows_of(&c.t[s]) > 4) continue;
        if (!is_output(s)) fill_ordinary(&c.t[s], 0);
        check(&c, (conditions){.layout = {.gapped = 1u << s,
                                          .gap = ((int64_t)1 << 31) - row_bytes(&c.t[s])}});
    }
}

static void e8m0_decoded_by_a_shift(void) {
    call c = plain_call(CAST, LQ_E8M0, LQ_F32, 1, 2);
    put_bits(&c.t[X], 1, 0xFF);
    EXPECT(&c, Y, f32_bits(0x1p-127f));
    assert_true(isnan(get(&c.t[Y], 1)));
}

static void scale_rounded_after_quantising(void) {
    call c = plain_call(BLOCK_QUANT, LQ_BF16, LQ_E4M3, 1, 128);
    c.pow2_scale = true;
    SET(&c.t[X], 3);
    EXPECT(&c, Y_SCALE, f32_bits(0x1p-7f));
    EXPECT(&c, Y, 0x7C);
}

static void flush_to_zero_left_on(void) {
    call c = plain_call(BLOCK_DEQUANT, LQ_E2M1, LQ_F32, 1, 32);
    c.t[SCALE] = TENSOR(LQ_E8M0, 1, 1);
    SET(&c.t[X], 4);
    check(&c, (conditions){.host.mode = FLUSH_TO_ZERO});
    assert_true(get(&c.t[Y], 0) == 0x1p-125);
}

static void vector_code_needs_alignment(void) {
    call c = plain_call(CAST, LQ_BF16, LQ_F32, 1, 1);
    put_bits(&c.t[X], 0, 0x3F80);
    check(&c, (conditions){.layout = {.shifted = ALL_SLOTS, .shift = 1}});
    assert_true(get(&c.t[Y], 0) == 1);
}

SUITE(TEST(overflow), TEST(rounding_twice_through_f16), TEST(subnormals_rounded_twice),
      TEST(special_codes_decoded_as_normal), TEST(absent_offset_loses_negative_zero),
      TEST(negative_underflow_lands_on_nan), TEST(maximum_swallows_nan),
      TEST(zero_block_divides_zero_by_zero), TEST(reciprocal_in_place_of_division),
      TEST(reciprocal_of_tiny_scale_overflows), TEST(partial_blocks_misplaced), TEST(empty_expert),
      TEST_EACH_OPERATOR(offset_wraps_at_32_bits), TEST(e8m0_decoded_by_a_shift),
      TEST(scale_rounded_after_quantising), TEST(flush_to_zero_left_on),
      TEST(vector_code_needs_alignment))
