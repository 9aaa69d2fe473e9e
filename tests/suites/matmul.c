/* The shapes and values at which matmul changes tile or path. `check` holds it to its bound, and to
 * the same bytes at any thread count. */
#include "support/suite.h"

static void matmul_every_row_count(void) {
    for (int64_t m = 1; m <= 70; m += m < 18 ? 1 : by_effort(17, 3, 1)) {
        for (int64_t i = by_effort(2, 12, 200); i > 0; i--) {
            int64_t n = between(1, 70);
            check_threaded(random_matmul(m, n, one_in(2) ? between(1, 300) : PICK(128, 256, 384)));
        }
    }
}

/* Longer along each axis in turn than any panel. */
static void matmul_long_axes(void) {
    for (int64_t i = by_effort(1, 12, 200); i > 0; i--) {
        check_threaded(random_matmul(1100, 9, 160));
        check_threaded(random_matmul(PICK(1, 4, 30), 1100, by_effort(96, 288, 288)));
        check_threaded(random_matmul(PICK(1, 4, 30), 9, by_effort(4200, 17000, 17000)));
        if (by_effort(false, i % 4 == 0, true)) check_threaded(random_matmul(270, 150, 1200));
    }
}

/* With one non-zero term in a sum, its bound leaves no room for a wrongly decoded code. */
static void matmul_decodes_every_code(void) {
    FOR_EACH (lq_type, type, QUANTISED)
        FOR_EACH (int, m, 1, 4, 40)
            FOR_EACH (int, width, 32, 128) {
                int64_t codes = 1 << bits_of(type), k = 128;
                call c = plain_call(MATMUL, type, LQ_F32, codes, k);
                c.t[X] = TENSOR(PICK(FLOATS), m, k);
                set_all(&c.t[X], 1.5);
                for (int64_t code = 0; code < codes; code++)
                    put_bits(&c.t[W], code * k + below(k), code);
                c.col_block = width;
                c.t[W_SCALE] =
                    new_block_scale(&c.t[W], NULL, 1, width, width == 32 ? LQ_E8M0 : LQ_F32);
                fill_ordinary(&c.t[W_SCALE], 0);
                add_outputs(&c, LQ_F32);
                check_threaded(c);
            }
}

/* Zeros, with a scale of 1 for each row of w, and of a if it is quantised. */
static call unscaled_matmul(lq_type a_type, lq_type w_type, int64_t m, int64_t k) {
    call c = plain_call(MATMUL, w_type, LQ_F32, 3, k);
    c.col_block = 0;
    c.t[X] = TENSOR(a_type, m, k);
    if (!is_float(a_type)) c.t[SCALE] = filled(TENSOR(LQ_F32, m, 1), 1);
    c.t[W_SCALE] = filled(TENSOR(LQ_F32, 3, 1), 1);
    add_outputs(&c, LQ_F32);
    return c;
}

/* Pairs of extreme products overflow 16 bits, and 2^17 of them overflow 32. */
static void matmul_integer_extremes(void) {
    FOR_EACH (lq_type, a_type, LQ_INT8, LQ_INT4)
        FOR_EACH (lq_type, w_type, LQ_INT8, LQ_INT4)
            FOR_EACH (int, a, -128, 127)
                FOR_EACH (int, w, -128, 127)
                    FOR_EACH (int, m, 1, 20) {
                        bool longest =
                            a_type == LQ_INT8 && w_type == LQ_INT8 && by_effort(a + w < -200, 1, 1);
                        call c = unscaled_matmul(a_type, w_type, m, longest ? 140000 : 1200);
                        set_all(&c.t[X], a);
                        set_all(&c.t[W], w);
                        check_threaded(c);
                    }
}

/* One tiny value of a must keep all of it from the instruction that flushes subnormals. */
static void matmul_keeps_subnormal_bf16(void) {
    FOR_EACH (lq_type, type, QUANTISED)
        FOR_EACH (int, m, 1, 5, 40, 300) {
            call c = unscaled_matmul(LQ_BF16, type, m, 150);
            set_all(&c.t[W], 2);
            set_all(&c.t[W_SCALE], 0x1p60);
            put(&c.t[X], below(count_of(&c.t[X])), PICK_REAL(0x1p-133f, -0x1p-127f));
            check_threaded(c);
        }
}

/* Everything else is zero, so a product that is skipped or a lane that is masked out shows. */
static void matmul_passes_nan_on(void) {
    FOR_EACH (lq_type, type, QUANTISED)
        FOR_EACH (int, m, 1, 3, 20)
            FOR_EACH (slot, s, X, SCALE, W, W_SCALE)
                FOR_EACH (float, poison, NAN, INFINITY) {
                    bool quantised_a = s == SCALE || (s != X && one_in(2));
                    call c = unscaled_matmul(quantised_a ? type : LQ_BF16, type, m, 150);
                    put_unsaturated(&c.t[s], below(count_of(&c.t[s])), poison);
                    check_threaded(c);
                }
}

SUITE(TEST(matmul_every_row_count), TEST(matmul_long_axes), TEST(matmul_decodes_every_code),
      TEST(matmul_integer_extremes), TEST(matmul_keeps_subnormal_bf16), TEST(matmul_passes_nan_on))
