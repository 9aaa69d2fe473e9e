/* The sums of linear. */
#include <math.h>

#include "reference/reference.h"

/* Each element of x, as a sum of one term. */
static const exact_sum *activations(const call *c) {
    const bool is_rounded = multiplies_integers(c) && is_float(c->t[X].type);
    lq_tensor x = as_rows(&c->t[X]), scale = c->t[SCALE];
    if (is_rounded && !c->precise) {
        call quantise = new_call(BLOCK_QUANT);
        quantise.t[X] = x;
        quantise.col_block = c->a_col_block;
        add_outputs(&quantise, LQ_INT8);
        compute_reference(&quantise);
        x = quantise.t[Y];
        scale = quantise.t[Y_SCALE];
    }
    const int64_t k = cols_of(&x), width = block_length(c->a_col_block, k);
    exact_sum *terms = new_sums(&x);
    for (int64_t first = 0, block = 0, count = count_of(&x); first < count; block++) {
        const int64_t end = first + least(width, k - first % k);
        double amax = 0;
        for (int64_t i = first; i < end; i++) {
            terms[i].value = get(&x, i) * (is_present(&scale) ? get(&scale, block) : 1);
            terms[i].magnitude = fabs(terms[i].value);
            amax = fmax(amax, terms[i].magnitude);
        }
        for (; first < end; first++)
            terms[first].allowance = is_rounded && c->precise ? 0x1p-15 * amax : 0;
    }
    return terms;
}

/* Each element of w, likewise. */
static const exact_sum *weights(const call *c) {
    const lq_tensor *w = &c->t[W], *scale = argument(c, W_SCALE), *shift = argument(c, W_SHIFT);
    const lq_tensor *tensor_scale = argument(c, W_TENSOR_SCALE);
    const int64_t n = w->shape[w->rank - 2], k = cols_of(w);
    const int64_t height = block_length(c->row_block, n), width = block_length(c->col_block, k);
    exact_sum *terms = new_sums(w);
    for (int64_t row = 0, rows = rows_of(w); row < rows; row++) {
        const int64_t scale_row = row / n * ceil_div(n, height) + row % n / height;
        const double g = tensor_scale ? get(tensor_scale, row % cols_of(tensor_scale)) : 1;
        for (int64_t col = 0; col < k; col++) {
            const int64_t block = scale_row * ceil_div(k, width) + col / width;
            double scaled, offset = shift ? get(shift, block) : 0;
            if (is_gguf(w->type)) {
                const gguf_terms both = gguf_element(w->type, w->data, row * k + col);
                scaled = both.scaled, offset = both.shift;
            } else {
                scaled = get(w, row * k + col) * (scale ? get(scale, block) : 1);
            }
            terms[row * k + col].value = (scaled + offset) * g;
            terms[row * k + col].magnitude = (fabs(scaled) + fabs(offset)) * fabs(g);
        }
    }
    return terms;
}

static exact_sum dot(const exact_sum *x, const exact_sum *w, int64_t k, double bias) {
    exact_sum sum = {bias, fabs(bias), 0};
    for (int64_t i = 0; i < k; i++) {
        sum.value += x[i].value * w[i].value;
        sum.magnitude += x[i].magnitude * w[i].magnitude;
        sum.allowance += x[i].allowance * w[i].magnitude;
    }
    return sum;
}

exact_sum *exact_linear(const call *c) {
    const lq_tensor *ids = argument(c, EXPERT_IDS), *bias = argument(c, BIAS);
    const int64_t n = cols_of(&c->t[Y]), k = cols_of(&c->t[X]);
    const int64_t uses_of_a_row = ids && c->t[X].rank == 2 ? cols_of(ids) : 1;
    const exact_sum *x = activations(c), *w = weights(c);
    exact_sum *y = new_sums(&c->t[Y]);
    for (int64_t i = 0, count = count_of(&c->t[Y]); i < count; i++) {
        const int64_t expert = ids ? (int64_t)get(ids, i / n) : 0, w_row = expert * n + i % n;
        if (expert < 0) continue;
        y[i] = dot(x + i / n / uses_of_a_row * k, w + w_row * k, k,
                   bias ? get(bias, w_row % count_of(bias)) : 0);
    }
    return y;
}
