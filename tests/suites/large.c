/* Calls that are large enough for prefetching and non-temporal stores, or for 32-bit counts to
 * wrap. They repeat a small call, so that the reference stays quick. */
#include "support/suite.h"

/* Not a power of two, so that an index which wraps finds different data. */
enum { PATTERN_ROWS = 3 * 128 };

/* Fills the inputs of the small call, and its outputs with what they should be. */
static void fill_pattern(call *c) {
    if (c->op == LINEAR) c->a_col_block = 0;
    if (c->op == NV_QUANT && one_in(2)) c->tensor_scale = 0.01f;
    for (slot s = 0; s < Y; s++) {
        const lq_tensor *t = &c->t[s];
        if (!is_present(t) || bits_of(t->type) == 64) continue;
        if (is_product(c->op)) /* small integers, whose sums are exact in any order */
            for (int64_t i = 0; i < count_of(t); i++) put(t, i, (double)between(1, 6));
        else if (s == X)
            fill_awkward(t);
        else
            fill_ordinary(t, 0);
    }
    if (c->op == LINEAR) put(&c->t[X], 0, 127); /* so that x's scale is 1 */
    if (has_weights(c->op))
        put_exact_sums(c);
    else
        compute_reference(c);
}

/* Checks the call that is `times` as long on that axis of x, or on the weights' N. */
static void check_repeated(call pattern, int axis, int64_t times, conditions how) {
    call large = pattern;
    lq_tensor *t = large.t;
    if (has_weights(pattern.op)) {
        t[W].shape[0] *= times;
        t[W_SCALE].shape[0] *= times;
        t[Y].shape[1] *= times;
    } else {
        t[X].shape[axis] *= times;
        if (pattern.op != AMAX) t[Y].shape[axis] *= times;
        if (pattern.op == BLOCK_DEQUANT) t[SCALE].shape[axis] *= times;
        if (converts_weight(pattern.op)) t[W_SCALE].shape[axis] *= times;
        if (pattern.op == GROUPED_QUANT_MAX)
            put_bits(&t[GROUPS], 0, t[X].shape[0]);
        else
            t[Y_SCALE].shape[axis] *= times;
    }
    check_outputs(&pattern, &large, how);
}

static void check_streaming(call c) {
    static const conditions ways[] = {
        {.layout = {.shifted = 1 << Y, .shift = 1, .gapped = 1 << Y, .gap = 7}},
        {.layout.after_guard = true},
        {.layout = {.shifted = ALL_SLOTS, .shift = 16},
         .host = {THREADED, 2, USUAL_MODE},
         .least_tasks = 2},
        {.layout = {.gapped = ALL_SLOTS, .gap = 64}},
    };
    fill_pattern(&c);
    int64_t bytes = lq_tensor_bytes(&c.t[has_weights(c.op) ? W : X]) + lq_tensor_bytes(&c.t[Y]);
    for (int i = 0; i < by_effort(1, COUNT(ways), COUNT(ways)); i++)
        check_repeated(c, 0, ceil_div(18 << 20, bytes), ways[i]);
    free_scratch();
}

static void streaming(operator_id op) {
    if (op == ATTENTION || op == FEEDBACK_QUANT) skip(); /* these don't stream */
    if (is_flat(op) && test_effort() == LIGHT) skip();   /* too slow to emulate */
    check_streaming(typical_call(op, PATTERN_ROWS, is_flat(op) ? 64 : 1024));
}

static void streaming_other_forms(void) {
    static const struct {
        operator_id op;
        lq_type x_type, y_type;
        int64_t cols, row_block, col_block;
    } forms[] = {
        {CAST, LQ_F32, LQ_BF16, 1001, 0, 0},
        {CAST, LQ_E5M2, LQ_F32, 1024, 0, 0},
        {BLOCK_QUANT, LQ_BF16, LQ_E4M3, 1100, 128, 128},
        {BLOCK_QUANT, LQ_BF16, LQ_HIF8, 1152, 128, 128},
        {BLOCK_QUANT, LQ_BF16, LQ_HIF8, 1024, 1, 64},
        {BLOCK_QUANT, LQ_F16, LQ_E5M2, 1056, 1, 32},
        {BLOCK_QUANT, LQ_F32, LQ_INT4, 1030, 1, 0},
        {BLOCK_DEQUANT, LQ_E4M3, LQ_BF16, 1100, 128, 128},
        {BLOCK_DEQUANT, LQ_HIF8, LQ_BF16, 1024, 128, 128},
        {BLOCK_DEQUANT, LQ_E2M1, LQ_F16, 1056, 1, 32},
        {MX_QUANT, LQ_F16, LQ_E4M3, 1000, 0, 0},
        {NV_QUANT, LQ_F32, LQ_E2M1, 1030, 0, 0},
        {ANTI_QUANT, LQ_INT4, LQ_BF16, 1030, 0, 0},
        {QUANT, LQ_F16, LQ_E4M3, 1001, 0, 0},
        {AMCT_QUANT, LQ_F64, LQ_F64, 1001, 0, 0},
        {MATMUL, LQ_E2M1, LQ_F32, 1024, 1, 128},
        {LINEAR, LQ_E4M3, LQ_BF16, 1024, 1, 128},
    };
    if (test_effort() == LIGHT) skip();
    for (int i = 0; i < COUNT(forms); i++) {
        call c =
            plain_call(forms[i].op, forms[i].x_type, forms[i].y_type, PATTERN_ROWS, forms[i].cols);
        c.row_block = forms[i].row_block;
        c.col_block = forms[i].col_block;
        if (c.op == BLOCK_DEQUANT)
            c.t[SCALE] = new_block_scale(&c.t[X], NULL, c.row_block, c.col_block, LQ_F32);
        if (c.op == QUANT) c.t[SCALE] = TENSOR(LQ_F32, forms[i].cols);
        add_outputs(&c, forms[i].y_type);
        check_streaming(c);
    }
}

static void check_huge(operator_id op, int64_t rows, int64_t cols, int axis) {
    if (test_effort() != FULL || op == ATTENTION || op == FEEDBACK_QUANT) skip();
    call c = typical_call(op, rows, cols);
    fill_pattern(&c);
    check_repeated(c, axis, ((int64_t)1 << 31) / (rows * cols) + 2, PLAINLY);
}

static void over_2_31_elements(operator_id op) {
    check_huge(op, PATTERN_ROWS, is_flat(op) ? 64 : 1024, 0);
}

static void over_2_31_columns(void) {
    FOR_EACH (operator_id, op, CAST, BLOCK_QUANT, BLOCK_DEQUANT)
        check_huge(op, 1, PATTERN_ROWS * 128L, 1);
}

SUITE(TEST_EACH_OPERATOR(streaming), TEST(streaming_other_forms),
      TEST_EACH_OPERATOR(over_2_31_elements), TEST(over_2_31_columns))
