/* Kinds of fault that other libraries' linear layers have shipped. Each test is named after its
 * fault, and has the right answer written out. Most run with one row of x, and with 17. */
#include "support/suite.h"

/* Weights that are all `w` with scales of 1, in blocks of 32. */
static call layer(lq_type w_type, double w, int64_t n, int64_t k) {
    call c = new_call(LINEAR);
    c.col_block = 32;
    c.t[W] = filled(TENSOR(w_type, n, k), w);
    c.t[W_SCALE] = filled(new_row_scale(&c.t[W], 32, w_type == LQ_E2M1 ? LQ_E8M0 : LQ_F16), 1);
    return c;
}

static lq_tensor repeated(lq_tensor row, int64_t times) {
    lq_tensor t = TENSOR(row.type, times, cols_of(&row));
    for (int64_t i = 0; i < times; i++) memcpy(slice(&t, i, 1).data, row.data, row_bytes(&row));
    return t;
}

/* Each row of x is `x`, with scales of 1 if it is int8, and each row of y must be `y`. Float
 * activations are rounded, so their results need only be close. */
static void expect_row(call c, lq_tensor x, lq_tensor y) {
    const lq_tensor ids = c.t[EXPERT_IDS];
    const double tolerance = is_float(x.type) ? 1e-6 : 0;
    FOR_EACH (int, rows, 1, 17) {
        c.t[X] = repeated(x, rows);
        if (!is_float(x.type))
            c.t[SCALE] = filled(new_row_scale(&c.t[X], c.a_col_block, LQ_F32), 1);
        if (is_present(&ids)) c.t[EXPERT_IDS] = repeated(ids, rows);
        add_outputs(&c, LQ_F32);
        FOR_EACH_BACK_END (isa) {
            invoke_plainly(&c, isa);
            for (int64_t i = 0; i < count_of(&c.t[Y]); i++) {
                const double got = get(&c.t[Y], i), want = get(&y, i % count_of(&y));
                if (isnan(want) ? !isnan(got) : !(fabs(got - want) <= tolerance * fabs(want)))
                    FAIL_CALL(&c, "got %.9g on %s, want %.9g", got, lq_isa_name(isa), want);
            }
            check_outputs(&c, &c, (conditions){.only_on = isa});
        }
    }
}

/* Every element of x is `x`, and every element of y must be `y`. */
static void expect(call c, lq_type x_type, double x, double y) {
    expect_row(c, filled(TENSOR(x_type, cols_of(&c.t[W])), x), filled(TENSOR(LQ_F32, 1), y));
}

static void pairs_of_products_saturate(void) {
    expect(layer(LQ_INT4, -8, 1, 4096), LQ_INT8, -128, 4194304);
    expect(layer(LQ_INT8, -128, 1, 4096), LQ_INT8, -128, 0x1p26);
    expect(layer(LQ_INT8, -128, 1, 4096), LQ_INT8, -1, 524288);
    expect(layer(LQ_E2M1, -6, 1, 4096), LQ_INT8, -128, 3145728);
}

static void negative_zero_is_not_zero(void) {
    expect(layer(LQ_E2M1, -0.0, 1, 4096), LQ_INT8, 127, 0);
}

static void integer_sum_wraps(void) {
    if (test_effort() == LIGHT) skip(); /* too slow to emulate */
    call c = layer(LQ_INT4, -8, 1, 1 << 21);
    c.col_block = c.a_col_block = 0;
    c.t[W_SCALE] = filled(TENSOR(LQ_F32, 1, 1), 1);
    expect(c, LQ_INT8, -128, 0x1p31);
}

static void nibbles_swapped(void) {
    lq_tensor x = TENSOR(LQ_INT8, 32);
    for (int i = 0; i < 32; i += 2) put(&x, i, 1);
    FOR_EACH (lq_type, type, LQ_INT4, LQ_E2M1) {
        call c = layer(type, 0, 1, 32);
        memset(c.t[W].data, 0x71, 16);
        expect_row(c, x, filled(TENSOR(LQ_F32, 1), type == LQ_INT4 ? 16 : 8));
    }
}

static void activations_scale_overflows(void) {
    FOR_EACH (bool, precise, false, true)
        FOR_EACH (double, x, 4096, 1e7, 0) {
            call c = layer(LQ_INT4, 1, 1, 32);
            c.precise = precise;
            expect(c, LQ_F32, x, 32 * x);
        }
    expect(layer(LQ_INT4, 1, 1, 32), LQ_F32, 1e-37, 3.2e-36);
}

static void outlier_spoils_other_blocks(void) {
    call c = layer(LQ_INT4, 1, 1, 64);
    memset(c.t[W].data, 0, 16);
    lq_tensor x = TENSOR(LQ_F32, 64);
    for (int i = 32; i < 64; i++) put(&x, i, 1);
    put(&x, 0, 1000);
    expect_row(c, x, filled(TENSOR(LQ_F32, 1), 32));
}

static call mxfp4_block(double w, int scale_byte) {
    call c = layer(LQ_E2M1, w, 1, 32);
    put_bits(&c.t[W_SCALE], 0, scale_byte);
    return c;
}

static void e8m0_decoded_by_a_shift(void) {
    expect(mxfp4_block(6, 0x00), LQ_F32, 0x1p100, 192 * 0x1p-27);
    expect(mxfp4_block(0.5, 0xFE), LQ_F32, 0x1p-100, 0x1p31);
    expect(mxfp4_block(0.5, 0xFF), LQ_F32, 0x1p-100, NAN);
}

static void ragged_tiles_misplaced(void) {
    FOR_EACH (int64_t, n, 1, 7, 9, 17, by_effort(1669, 151669, 151669))
        FOR_EACH (int, k, 32, 96, 704) {
            if (n > 1 << 16 && k > by_effort(0, 32, 704)) continue;
            call c = layer(LQ_INT4, 1, n, k);
            c.t[W_SCALE] = tensor_like(&c.t[W_SCALE], LQ_F32);
            lq_tensor y = TENSOR(LQ_F32, n);
            for (int64_t row = 0; row < n; row++) {
                const lq_tensor scales = slice(&c.t[W_SCALE], row, 1);
                set_all(&scales, (double)row + 1);
                put(&y, row, (double)(k * (row + 1)));
            }
            expect_row(c, filled(TENSOR(LQ_INT8, k), 1), y);
            free_scratch();
        }
}

/* Expert e is one row of 32 times e + 1. */
static call four_experts(int first_id, int second_id) {
    call c = new_call(LINEAR);
    c.t[W] = TENSOR(LQ_INT4, 4, 1, 32);
    for (int i = 0; i < 128; i++) put_bits(&c.t[W], i, i / 32 + 1);
    c.t[W_SCALE] = filled(TENSOR(LQ_F32, 4, 1, 1), 1);
    c.t[EXPERT_IDS] = TENSOR(LQ_INT32, 2);
    SET(&c.t[EXPERT_IDS], first_id, second_id);
    return c;
}

static void repeated_or_absent_expert(void) {
    expect(four_experts(2, 2), LQ_F32, 1, 96);
    lq_tensor y = TENSOR(LQ_F32, 2);
    SET(&y, 0, 64);
    expect_row(four_experts(-1, 1), filled(TENSOR(LQ_F32, 32), 1), y);
}

static void unused_experts_are_read(void) {
    call c = four_experts(1, 1);
    SET(&c.t[W_SCALE], NAN, 1, NAN, NAN);
    c.t[X] = filled(TENSOR(LQ_F32, 1000, 32), 127);
    c.t[EXPERT_IDS] = repeated(c.t[EXPERT_IDS], 1000);
    c.t[Y] = filled(TENSOR(LQ_F32, 1000, 2, 1), 64 * 127);
    check_outputs(&c, &c, PLAINLY);
}

static void scale_of_no_weights_is_used(void) {
    call c = layer(LQ_INT4, 1, 1, 0);
    c.t[W_TENSOR_SCALE] = filled(TENSOR(LQ_F32, 1), NAN);
    c.t[X] = TENSOR(LQ_F32, 2, 0);
    c.t[BIAS] = filled(TENSOR(LQ_F32, 1), 3);
    c.t[Y] = filled(TENSOR(LQ_F32, 2, 1), 3);
    check_outputs(&c, &c, PLAINLY);
}

SUITE(TEST(pairs_of_products_saturate), TEST(negative_zero_is_not_zero), TEST(integer_sum_wraps),
      TEST(nibbles_swapped), TEST(activations_scale_overflows), TEST(outlier_spoils_other_blocks),
      TEST(e8m0_decoded_by_a_shift), TEST(ragged_tiles_misplaced), TEST(repeated_or_absent_expert),
      TEST(unused_experts_are_read), TEST(scale_of_no_weights_is_used))
