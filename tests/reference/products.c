/* The sums of FlatQuant and matmul. */
#include <math.h>

#include "reference/reference.h"

static float *widened(const lq_tensor *t) {
    int64_t count = count_of(t);
    float *values = scratch(count * (int64_t)sizeof *values);
    for (int64_t i = 0; i < count; i++) values[i] = get(t, i);
    return values;
}

static float *scaled_tokens(const call *c) {
    const lq_tensor *scale = argument(c, CHANNEL_SCALE);
    float *values = widened(&c->t[X]);
    for (int64_t i = 0, count = scale ? count_of(&c->t[X]) : 0; i < count; i++)
        values[i] *= (float)get(scale, i % cols_of(scale));
    return values;
}

static float *left_factor(const call *c) {
    float *p1 = widened(&c->t[P1]);
    int64_t m = cols_of(&c->t[P1]);
    for (int64_t i = 0; c->p1_transposed && i < m * m; i++)
        p1[i] = get(&c->t[P1], i % m * m + i / m);
    return p1;
}

/* fmaf, which MinGW gets wrong. The product is exact in f64. An inexact sum is made odd, so that
 * narrowing it can't take it for a tie. */
float fused_multiply_add(float a, float b, float c) {
    const double product = (double)a * b, sum = product + c, part = sum - product;
    const double lost = (product - (sum - part)) + (c - part);
    uint64_t bits;
    memcpy(&bits, &sum, sizeof bits);
    if (!isfinite(sum) || lost == 0 || bits % 2) return (float)sum;
    bits = (lost > 0) == (sum > 0) ? bits + 1 : bits - 1;
    double odd;
    memcpy(&odd, &bits, sizeof odd);
    return (float)odd;
}

/* product [m, n] = left [m, k] * right [k, n] */
static void fused_product(float *product, const float *left, const float *right, int64_t m,
                          int64_t k, int64_t n) {
    for (int64_t i = 0; i < m * n; i++) product[i] = 0;
    for (int64_t i = 0; i < m; i++)
        for (int64_t p = 0; p < k; p++)
            for (int64_t j = 0; j < n; j++)
                product[i * n + j] =
                    fused_multiply_add(left[i * k + p], right[p * n + j], product[i * n + j]);
}

lq_tensor fused_transform(const call *c) {
    const lq_tensor *x = &c->t[X];
    int64_t m = x->shape[1], n = x->shape[2];
    float *right = scaled_tokens(c), *p1 = left_factor(c);
    if (is_present(&c->t[P2])) {
        float *product = tensor_like(x, LQ_F32).data;
        fused_product(product, right, widened(&c->t[P2]), rows_of(x), n, n);
        right = product;
    }
    lq_tensor z = tensor_like(x, LQ_F32);
    for (int64_t k = 0; k < x->shape[0]; k++)
        fused_product((float *)z.data + k * m * n, p1, right + k * m * n, m, m, n);
    return z;
}

static void add_product(exact_sum *sum, double factor, exact_sum other) {
    sum->value += factor * other.value;
    sum->magnitude += fabs(factor) * other.magnitude;
}

static exact_sum term(double value) { return (exact_sum){value, fabs(value), 0}; }

static exact_sum *exact_transform(const call *c) {
    const lq_tensor *x = &c->t[X];
    int64_t m = x->shape[1], n = x->shape[2], rows = rows_of(x);
    const float *values = scaled_tokens(c), *p1 = left_factor(c);
    const float *p2 = is_present(&c->t[P2]) ? widened(&c->t[P2]) : NULL;
    exact_sum *right = new_sums(x), *z = new_sums(x);
    for (int64_t i = 0; i < rows * n; i++) {
        if (!p2) right[i] = term(values[i]);
        for (int64_t j = 0; p2 && j < n; j++)
            add_product(&right[i - i % n + j], values[i], term(p2[i % n * n + j]));
    }
    for (int64_t row = 0; row < rows; row++) {
        int64_t i = row % m;
        for (int64_t p = 0; p < m; p++)
            for (int64_t j = 0; j < n; j++)
                add_product(&z[row * n + j], p1[i * m + p], right[(row - i + p) * n + j]);
    }
    return z;
}

static const float *decoded(const lq_tensor *x, const lq_tensor *scale, int64_t row_block,
                            int64_t col_block) {
    if (!is_present(scale)) return widened(x);
    call decode = new_call(BLOCK_DEQUANT);
    decode.t[X] = *x;
    decode.t[SCALE] = *scale;
    decode.row_block = row_block;
    decode.col_block = col_block;
    add_outputs(&decode, LQ_F32);
    compute_reference(&decode);
    return decode.t[Y].data;
}

static exact_sum *exact_matmul(const call *c) {
    const lq_tensor *groups = &c->t[GROUPS];
    int64_t m = c->t[Y].shape[0], n = c->t[Y].shape[1], k = cols_of(&c->t[X]);
    const float *a = decoded(&c->t[X], &c->t[SCALE], 1, c->a_col_block);
    const float *w = decoded(&c->t[W], &c->t[W_SCALE], c->row_block, c->col_block);
    exact_sum *y = new_sums(&c->t[Y]);
    for (int64_t i = 0, g = 0; i < m; i++) {
        while (is_present(groups) && (double)i >= get(groups, g)) g++;
        for (int64_t j = 0; j < n; j++)
            for (int64_t p = 0; p < k; p++)
                add_product(&y[i * n + j], a[i * k + p], term(w[(g * n + j) * k + p]));
    }
    return y;
}

exact_sum *exact_sums(const call *c) {
    if (c->op == LINEAR) return exact_linear(c);
    return c->op == MATMUL ? exact_matmul(c) : exact_transform(c);
}

void put_exact_sums(const call *c) {
    const exact_sum *sums = exact_sums(c);
    for (int64_t i = 0; i < count_of(&c->t[Y]); i++) put(&c->t[Y], i, sums[i].value);
}

bool is_within_bound(const call *c, exact_sum exact, double result) {
    if (!isfinite(exact.value)) return !isfinite(result);
    /* The bound doesn't hold once steps underflow. */
    if (exact.magnitude > 0 && exact.magnitude < 0x1p-100) return fabs(result) < 0x1p-99;
    const int64_t *shape = c->t[X].shape;
    int64_t terms = has_weights(c->op) ? cols_of(&c->t[X]) : shape[1] + shape[2];
    return fabs(result - exact.value) <=
           (double)(terms + 8) * 0x1p-24 * exact.magnitude + exact.allowance;
}
