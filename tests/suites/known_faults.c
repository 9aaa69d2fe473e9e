/* Kinds of fault that other libraries have shipped. Each test is named after its fault, and has the
 * right answer written out. The other suites cover each kind in bulk. linear_faults.c has linear's,
 * scripts/test has targets for those of CPU detection, and the command's tests have checkpoints'. */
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
    FOR_EACH (operator_id, op, MX_QUANT, NV_QUANT, AMAX, BLOCK_QUANT, GROUPED_QUANT_MAX)
        FOR_EACH (lq_type, type, FLOATS) {
            int cols = op == MX_QUANT ? 32 : op == NV_QUANT ? 16 : 128;
            lq_type y_type = typical_call(op, 1, cols).t[Y].type;
            for (int lane = 0; lane < cols; lane++) {
                call c = plain_call(op, type, y_type, 1, cols);
                c.tensor_scale = 1;
                set_all(&c.t[X], 1);
                put(&c.t[X], lane, NAN);
                check(&c, PLAINLY);
                assert_true(isnan(get(&c.t[op == AMAX ? Y : Y_SCALE], 0)));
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

/* The rows of each tensor in turn lie 2 GiB apart. Only the pages under them are ever touched. */
static void offset_wraps_at_32_bits(operator_id op) {
    call c = typical_call(op, 3, 256);
    if (has_weights(op)) {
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

static void sum_of_unscaled_codes_overflows(void) {
    FOR_EACH (operator_id, op, MATMUL, LINEAR)
        FOR_EACH (int, rows, 1, 64) {
            call c = plain_call(op, LQ_E5M2, LQ_F32, 1, 128);
            c.t[X] = filled(TENSOR(LQ_F32, rows, 128), 1e33);
            set_all(&c.t[W], 57344);
            set_all(&c.t[W_SCALE], 0.01 / 57344);
            add_outputs(&c, LQ_F32);
            check(&c, PLAINLY);
            assert_true(fabs(get(&c.t[Y], 0) / 1.28e33 - 1) < 1e-5);
        }
}

/* A row of blocks. The first is [2688], which makes the tensor scale 1. */
static call nvfp4_blocks(int blocks) {
    call c = plain_call(NV_QUANT, LQ_F32, LQ_E2M1, 1, 16L * blocks);
    SET(&c.t[X], 2688);
    return c;
}

static lq_tensor nvfp4_decoded(const call *quantised) {
    call c = new_call(BLOCK_DEQUANT);
    c.t[X] = quantised->t[Y];
    c.t[SCALE] = quantised->t[Y_SCALE];
    c.col_block = 16;
    c.tensor_scale = get(&quantised->t[Y_TENSOR_SCALE], 0);
    add_outputs(&c, LQ_F32);
    check(&c, PLAINLY);
    return c.t[Y];
}

static void nvfp4_ties_between_codes(void) {
    call c = nvfp4_blocks(2);
    lq_tensor second = lq_vector((float *)c.t[X].data + 16, LQ_F32, 16);
    SET(&second, 6, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5);
    EXPECT(&c, Y_TENSOR_SCALE, f32_bits(1));
    EXPECT(&c, Y_SCALE, 0x7E, 0x38);
    assert_memory_equal((uint8_t *)c.t[Y].data + 8, "\x07\x22\x44\x66", 4);
}

static void nvfp4_ties_between_scales(void) {
    call c = nvfp4_blocks(4);
    put(&c.t[X], 16, 6.3);
    put(&c.t[X], 17, -6.3);
    put(&c.t[X], 32, 6.375);
    put(&c.t[X], 48, 6.5);
    EXPECT(&c, Y_SCALE, 0x7E, 0x38, 0x38, 0x39);
}

static void nvfp4_subnormal_scale(void) {
    call c = nvfp4_blocks(2);
    put(&c.t[X], 16, 6 * 0x1p-9);
    EXPECT(&c, Y_SCALE, 0x7E, 0x01);
    lq_tensor decoded = nvfp4_decoded(&c);
    assert_int_equal(first_difference(&decoded, &c.t[X]), -1);
}

/* These blocks get the least scale, 2^-9, under which 2^-10 is the least value that isn't zero. */
static void nvfp4_tiny_blocks_divide_by_zero(void) {
    FOR_EACH (bool, all_zeros, false, true) {
        call c = nvfp4_blocks(4);
        put(&c.t[X], 16, 0x1p-10);
        put(&c.t[X], 32, 0x1p-12);
        if (all_zeros) set_all(&c.t[X], 0);
        EXPECT(&c, Y_TENSOR_SCALE, f32_bits(all_zeros ? 0x1p-117f : 1));
        EXPECT(&c, Y_SCALE, all_zeros ? 0x01 : 0x7E, 0x01, 0x01, 0x01);
        lq_tensor decoded = nvfp4_decoded(&c);
        put(&c.t[X], 32, 0);
        assert_int_equal(first_difference(&decoded, &c.t[X]), -1);
    }
}

static void nvfp4_tensor_scale_dropped_or_inverted(void) {
    call c = nvfp4_blocks(1);
    SET(&c.t[X], 1);
    EXPECT(&c, Y, 7);
    EXPECT(&c, Y_SCALE, 0x7E);
    lq_tensor decoded = nvfp4_decoded(&c);
    assert_true(fabs(get(&decoded, 0) - 1) < 1e-6);
}

SUITE(TEST(overflow), TEST(rounding_twice_through_f16), TEST(subnormals_rounded_twice),
      TEST(special_codes_decoded_as_normal), TEST(absent_offset_loses_negative_zero),
      TEST(negative_underflow_lands_on_nan), TEST(maximum_swallows_nan),
      TEST(zero_block_divides_zero_by_zero), TEST(reciprocal_in_place_of_division),
      TEST(reciprocal_of_tiny_scale_overflows), TEST(partial_blocks_misplaced), TEST(empty_expert),
      TEST_EACH_OPERATOR(offset_wraps_at_32_bits), TEST(e8m0_decoded_by_a_shift),
      TEST(scale_rounded_after_quantising), TEST(flush_to_zero_left_on),
      TEST(vector_code_needs_alignment), TEST(sum_of_unscaled_codes_overflows),
      TEST(nvfp4_ties_between_codes), TEST(nvfp4_ties_between_scales), TEST(nvfp4_subnormal_scale),
      TEST(nvfp4_tiny_blocks_divide_by_zero), TEST(nvfp4_tensor_scale_dropped_or_inverted))
