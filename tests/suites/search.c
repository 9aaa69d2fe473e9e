/* What the scale search gains. `check` holds every search to its rules, here and in the properties. */
#include "support/suite.h"

typedef struct target {
    operator_id op;
    int64_t width;
    double least_decibels; /* the ratio of signal to error, on Gaussian data */
    double most_share;     /* of the error without a search, where one column in 32 is important */
} target;

#define TARGETS                                                                           \
    {NV_QUANT, 16, 21.7, 0.3}, {BLOCK_QUANT, 32, 21.6, 0.3}, {BLOCK_QUANT, 128, 20.1, 1}, \
        {MX_QUANT, 32, 19.0, 0.9}

static double uniform(void) { return (double)between(1, 1 << 30) * 0x1p-30; }

static call gaussian_call(target t, lq_type type, int64_t rows, int64_t cols) {
    call c = new_call(t.op);
    c.col_block = t.width;
    c.t[X] = TENSOR(type, rows, cols);
    for (int64_t i = 0; i < rows * cols; i++) {
        const double radius = sqrt(-2 * log(uniform()));
        put(&c.t[X], i, radius * cos(2 * M_PI * uniform()));
    }
    add_outputs(&c, t.op == BLOCK_QUANT ? LQ_INT4 : LQ_E2M1);
    return c;
}

/* The weighted squared error of the call's outputs, over the weighted square of x. */
static double relative_error(const call *c, int64_t width) {
    const lq_tensor *x = &c->t[X], *importance = argument(c, IMPORTANCE);
    const double g = c->op == NV_QUANT ? get(&c->t[Y_TENSOR_SCALE], 0) : 1;
    double error = 0, signal = 0;
    for (int64_t i = 0, count = count_of(x); i < count; i++) {
        const double weight = importance ? get(importance, i % cols_of(x)) : 1;
        const double difference = get(x, i) - get(&c->t[Y], i) * get(&c->t[Y_SCALE], i / width) * g;
        error += weight * difference * difference;
        signal += weight * get(x, i) * get(x, i);
    }
    return error / signal;
}

static void gaussian_data_reaches_its_ratio(void) {
    FOR_EACH (target, t, TARGETS) {
        call c = gaussian_call(t, PICK(FLOATS), 256, 1024);
        c.search = true;
        check(&c, (conditions){.host = {THREADED, 2, USUAL_MODE}, .least_tasks = 2});
        const double decibels = -10 * log10(relative_error(&c, t.width));
        if (!(decibels >= t.least_decibels)) FAIL_CALL(&c, "reached only %.2f dB", decibels);
    }
}

static void importance_steers_the_error(void) {
    FOR_EACH (target, t, TARGETS) {
        call c = gaussian_call(t, PICK(FLOATS), 32, 1024);
        c.t[IMPORTANCE] = filled(TENSOR(LQ_F32, 1024), 1e-3);
        for (int64_t i = below(32); i < 1024; i += 32) put(&c.t[IMPORTANCE], i, 1);
        compute_reference(&c);
        const double plain_error = relative_error(&c, t.width);
        c.search = true;
        check(&c, PLAINLY);
        const double share = relative_error(&c, t.width) / plain_error;
        if (!(share < t.most_share)) FAIL_CALL(&c, "kept %.2f of the plain rule's error", share);
    }
}

/* Squares of such values overflow or vanish in f32, which would blind the search. */
static void size_of_the_data_does_not_matter(void) {
    FOR_EACH (target, t, TARGETS) {
        call c = gaussian_call(t, LQ_F32, 4, 512);
        c.search = true;
        check(&c, PLAINLY);
        FOR_EACH (int, exponent, -90, 100) {
            call scaled = c;
            scaled.t[X] = tensor_like(&c.t[X], LQ_F32);
            for (int i = 0; i < 4 * 512; i++)
                put(&scaled.t[X], i, ldexp(get(&c.t[X], i), exponent));
            add_outputs(&scaled, c.t[Y].type);
            check(&scaled, PLAINLY);
            assert_int_equal(first_difference(&scaled.t[Y], &c.t[Y]), -1);
        }
    }
}

static void any_rows_keep_the_rules(void) {
    FOR_EACH (operator_id, op, BLOCK_QUANT, MX_QUANT, NV_QUANT)
        for (int64_t i = by_effort(30, 300, 10000); i > 0; i--) {
            call c = frozen_call(op, i % 20 ? 1500 : 30000);
            add_search(&c);
            check_threaded(c);
        }
}

/* A caller that streams a tensor finds the tensor scale first, and then quantises it in slices. */
static void slices_share_a_tensor_scale(void) {
    FOR_EACH (bool, search, false, true) {
        call whole = gaussian_call((target){.op = NV_QUANT}, LQ_BF16, 9, 80);
        whole.search = search;
        check(&whole, PLAINLY);
        call amax = new_call(AMAX), part = whole;
        amax.t[X] = whole.t[X];
        add_outputs(&amax, LQ_F32);
        check(&amax, PLAINLY);
        part.tensor_scale = lq_nv_tensor_scale((float)get(&amax.t[Y], 0));
        FOR_EACH (slot, s, X, Y, Y_SCALE) part.t[s] = slice(&whole.t[s], 5, 3);
        check_outputs(&part, &part, PLAINLY);
    }
    assert_true(lq_nv_tensor_scale(0) == 0x1p-117f && isnan(lq_nv_tensor_scale(NAN)));
}

SUITE(TEST(gaussian_data_reaches_its_ratio), TEST(importance_steers_the_error),
      TEST(size_of_the_data_does_not_matter), TEST(any_rows_keep_the_rules),
      TEST(slices_share_a_tensor_scale))
