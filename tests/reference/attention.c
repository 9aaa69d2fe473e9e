/* Attention in f64, a query at a time, and the bound on its error. */
#include <math.h>

#include "reference/reference.h"

/* All of k or v, with its scales applied. */
static const double *decoded(const lq_tensor *t, const lq_tensor *scale) {
    double *values = scratch(count_of(t) * (int64_t)sizeof *values);
    for (int64_t i = 0, count = count_of(t); i < count; i++) {
        values[i] = is_gguf(t->type) ? gguf_element(t->type, t->data, i).scaled : get(t, i);
        if (is_present(scale)) values[i] *= get(scale, i / cols_of(t));
    }
    return values;
}

/* The cache's cell for an entry, or -1 if it is closed. `token` counts through all sequences. */
static int64_t open_cell(const call *c, int64_t token, int64_t entry, double *bias) {
    const attention_sizes n = sizes_of_attention(c);
    const lq_tensor *list = &c->t[CELLS], *mask = &c->t[MASK];
    const int64_t sequence = token / n.tokens;
    const int64_t cell = is_present(list) ? (int64_t)get(list, sequence * n.used + entry) : entry;
    *bias = is_present(mask) ? get(mask, token * n.used + entry) : 0;
    if (cell < 0 || *bias == -INFINITY) return -1;
    if (c->causal && entry > n.used - n.tokens + token % n.tokens) return -1;
    return sequence * n.cached + cell;
}

static double dot(const double *a, const double *b, int64_t size) {
    double sum = 0;
    for (int64_t i = 0; i < size; i++) sum += a[i] * b[i];
    return sum;
}

/* An open cell, as one query sees it. */
typedef struct term {
    double score;
    const double *value;
} term;

/* Fills the query's row of y, and returns the size that its error is measured by. That is the row's
 * length, or the length that it would have if its terms didn't cancel. */
static double softmax_sum(const term *terms, int64_t count, double sink, int64_t size, double *y) {
    double top = sink, total, squares = 0;
    for (int64_t i = 0; i < count; i++) top = fmax(top, terms[i].score);
    total = exp(sink - top);
    for (int64_t i = 0; i < count; i++) total += exp(terms[i].score - top);
    for (int64_t i = 0; i < count; i++) {
        const double p = exp(terms[i].score - top) / total;
        for (int64_t j = 0; j < size; j++) y[j] += p * terms[i].value[j];
        squares += p * p * dot(terms[i].value, terms[i].value, size);
    }
    return sqrt(fmax(squares, dot(y, y, size)));
}

exact_attention attend_exactly(const call *c) {
    const attention_sizes n = sizes_of_attention(c);
    const int64_t size = cols_of(&c->t[X]), v_size = cols_of(&c->t[Y]), rows = rows_of(&c->t[Y]);
    const double *q = decoded(&c->t[X], &(lq_tensor){0});
    const double *k = decoded(&c->t[KEYS], &c->t[KEY_SCALE]);
    const double *v = decoded(&c->t[VALUES], &c->t[VALUE_SCALE]);
    const double scale = c->scale != 0 ? c->scale : 1 / sqrt((double)size), cap = c->soft_cap;
    const exact_attention exact = {scratch(rows * v_size * (int64_t)sizeof(double)),
                                   scratch(rows * (int64_t)sizeof(double))};
    term *terms = scratch(n.used * (int64_t)sizeof *terms);

    for (int64_t row = 0; row < rows; row++, q += size) {
        const int64_t head = row % n.heads;
        int64_t count = 0;
        double reach = 0; /* how large the scores could be */
        for (int64_t entry = 0; entry < n.used; entry++) {
            double bias;
            const int64_t cell = open_cell(c, row / n.heads, entry, &bias);
            if (cell < 0) continue;
            const int64_t at = cell * n.cache_heads + head / (n.heads / n.cache_heads);
            const double *key = k + at * size;
            double score = scale * dot(q, key, size);
            if (!isfinite(score)) score = NAN;
            if (cap > 0) score = cap * tanh(score / cap);
            terms[count++] = (term){score + bias, v + at * v_size};
            reach = fmax(reach, fabs(scale) * sqrt(dot(q, q, size) * dot(key, key, size)));
        }
        if (!count) continue;
        const double sink = is_present(&c->t[SINKS]) ? get(&c->t[SINKS], head) : -INFINITY;
        exact.slack[row] = softmax_sum(terms, count, sink, v_size, exact.y + row * v_size) *
                           0x1p-9 * fmax(reach / 16, 1);
    }
    return exact;
}

int64_t first_row_out_of_bound(exact_attention exact, const lq_tensor *y) {
    const int64_t size = cols_of(y);
    for (int64_t row = 0; row < rows_of(y); row++) {
        double squares = 0;
        bool is_finite = true, is_all_nan = true;
        for (int64_t i = row * size; i < (row + 1) * size; i++) {
            squares += pow(get(y, i) - exact.y[i], 2);
            is_finite &= isfinite(exact.y[i]) != 0;
            is_all_nan &= isnan(get(y, i)) != 0;
        }
        if (is_finite ? !(sqrt(squares) <= exact.slack[row]) : !is_all_nan) return row;
    }
    return -1;
}
