/* What error feedback is for, and what it refuses. `properties` holds it to the scalar reference. */
#include "reference/reference.h"
#include "support/spoil.h"
#include "support/suite.h"

enum { ROWS = 24, COLS = 256 };

/* Each input is `carry` times the next one, plus noise of its own. Then H = U * U^T for
 * U[k][j] = carry^(j - k), and each D is 1. */
static call layer_with_related_inputs(lq_type codes, lq_type scales, int64_t width, double carry) {
    call c = random_feedback(codes, scales, ROWS, COLS, width);
    c.t[X] = TENSOR(LQ_F32, ROWS, COLS);
    fill_ordinary(&c.t[X], 0);
    c.t[CELLS] = c.t[W_TENSOR_SCALE] = (lq_tensor){0};
    for (int j = 0; j < COLS; j++)
        for (int k = 0; k <= j; k++)
            put(&c.t[P1], j * (int64_t)COLS + k, k == j ? 1 : j - k > 60 ? 0 : pow(carry, j - k));
    return c;
}

/* The mean square error of the layer's outputs, on inputs that are related in that way. */
static double output_error(const call *c, double carry) {
    lq_weight w = LQ_WEIGHT_DEFAULTS;
    w.codes = c->t[Y];
    w.scale = c->t[Y_SCALE];
    w.col_block_size = c->col_block;
    const lq_tensor decoded = tensor_like(&c->t[X], LQ_F32);
    assert_int_equal(lq_weight_decode(NULL, &w, &decoded, NULL), LQ_OK);
    double total = 0, sum = 0;
    for (int i = 0; i < ROWS * COLS; i++) {
        sum = (i % COLS ? sum * carry : 0) + get(&c->t[X], i) - get(&decoded, i);
        total += sum * sum;
    }
    return total / (ROWS * COLS);
}

static void halves_the_error_on_related_inputs(void) {
    static const int schemes[][3] = {{LQ_INT4, LQ_F16, 32},     {LQ_INT4, LQ_BF16, 128},
                                     {LQ_E2M1, LQ_E4M3, 16},    {LQ_E2M1, LQ_E8M0, 32},
                                     {LQ_Q4_K, LQ_NO_TYPE, 32}, {LQ_Q6_K, LQ_NO_TYPE, 16}};
    for (int i = 0; i < COUNT(schemes); i++) {
        FOR_EACH_BACK_END (isa) {
            double errors[2];
            for (int feeds_back = 0; feeds_back < 2; feeds_back++) {
                seed(i);
                const call c = layer_with_related_inputs(schemes[i][0], schemes[i][1],
                                                         schemes[i][2], feeds_back * 0.9);
                invoke_plainly(&c, isa);
                errors[feeds_back] = output_error(&c, 0.9);
                /* Without feedback it is a scale search, which keeps 17 dB of this data or more. */
                if (!feeds_back) assert_true(output_error(&c, 0) < 0.02 / 9);
            }
            assert_true(errors[1] < errors[0] / 2);
        }
    }
}

static void keeps_the_scales_of_whole_rows(void) {
    FOR_EACH (int, cols, 16, 80, 528) {
        call c = random_feedback(LQ_INT4, LQ_F32, 37, cols, 16);
        c.col_block = 0;
        c.t[Y_SCALE] = TENSOR(LQ_F32, 37, 1);
        fill_ordinary(&c.t[Y_SCALE], -3);
        put(&c.t[Y_SCALE], 5, 0);
        call expected = c;
        expected.t[Y] = tensor_like(&c.t[Y], LQ_INT4);
        FOR_EACH_BACK_END (isa) {
            feed_errors_back(&expected, isa != LQ_ISA_PORTABLE);
            invoke_plainly(&c, isa);
            assert_memory_equal(c.t[Y].data, expected.t[Y].data, 37 * cols / 2);
        }
    }
}

#define REFUSES_SWEEP(change, status, words) REFUSES(FEEDBACK_QUANT, change, status, words)

static void refuses_what_is_not_finite(void) {
    FOR_EACH (float, poison, NAN, -INFINITY) {
        REFUSES_SWEEP(put(&spoilt.t[X], 777, poison), LQ_BAD_VALUE, "x");
        REFUSES_SWEEP(put(&spoilt.t[P1], 777, poison), LQ_BAD_VALUE, "factor");
    }
    FOR_EACH (float, scale, NAN, 0, -1, 1e-40f, 1e38f)
        REFUSES_SWEEP(put(&spoilt.t[W_TENSOR_SCALE], 0, scale), LQ_BAD_VALUE, "w_tensor_scale");
}

static void refuses_other_orders(void) {
    FOR_EACH (int, col, -1, 256, 2, 200)
        REFUSES_SWEEP(put(&spoilt.t[CELLS], 3, col), LQ_BAD_VALUE, "order");
    REFUSES_SWEEP((put(&spoilt.t[CELLS], 3, 200), put(&spoilt.t[CELLS], 200, 3)), LQ_BAD_VALUE,
                  "order");
}

static void refuses_other_blocks(void) {
    FOR_EACH (int, width, 8, 24, 96)
        REFUSES_SWEEP((spoilt.col_block = width, spoilt.t[Y_SCALE].shape[1] = ceil_div(256, width)),
                      LQ_BAD_VALUE, "w_col_block_size");
    REFUSES_SWEEP((spoilt.col_block = 0, spoilt.t[Y_SCALE].shape[1] = 1), LQ_BAD_VALUE,
                  "w_col_block_size");
    REFUSES_SWEEP((spoilt.row_block = 2, spoilt.t[Y_SCALE].shape[0] = 3), LQ_BAD_VALUE,
                  "w_row_block_size");
    REFUSES_SWEEP(spoilt.workspace.size--, LQ_BAD_BUFFER, "workspace");
}

SUITE(TEST(halves_the_error_on_related_inputs), TEST(keeps_the_scales_of_whole_rows),
      TEST(refuses_what_is_not_finite), TEST(refuses_other_orders), TEST(refuses_other_blocks))
