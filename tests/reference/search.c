/* The rules that the scale search keeps, whichever scales it chooses. */
#include <math.h>

#include "reference/reference.h"

/* Elements [first, end) of x, which use the scale with that index. */
typedef struct block {
    int64_t first, end, scale_index;
} block;

static float divisor_of(const call *c, block b) {
    const float scale = get(&c->t[Y_SCALE], b.scale_index);
    return c->op == NV_QUANT ? scale * (float)get(&c->t[Y_TENSOR_SCALE], 0) : scale;
}

static double importance_of(const call *c, int64_t i) {
    return is_present(&c->t[IMPORTANCE]) ? get(&c->t[IMPORTANCE], i % cols_of(&c->t[X])) : 1;
}

static double error_of(const call *c, block b) {
    double sum = 0;
    for (int64_t i = b.first; i < b.end; i++) {
        const double difference = get(&c->t[X], i) - get(&c->t[Y], i) * divisor_of(c, b);
        sum += importance_of(c, i) * difference * difference;
    }
    return sum;
}

static const char *fault_in_block(const call *c, const call *plain, block b) {
    double energy = 0;
    for (int64_t i = b.first; i < b.end; i++) {
        const float x = get(&c->t[X], i), quotient = x / divisor_of(c, b);
        if (get_bits(&c->t[Y], i) != code_of(c->t[Y].type, quotient, NEAREST, true))
            return "the codes don't follow from the scale";
        energy += importance_of(c, i) * x * x;
    }
    if (!isfinite(energy) || !isfinite(divisor_of(plain, b))) {
        const float got = divisor_of(c, b), want = divisor_of(plain, b);
        return got == want || (isnan(got) && isnan(want)) ? NULL : "a non-finite block changed";
    }
    /* The search compares errors that it has rounded to f32, so near ties may go either way. */
    const double limit = error_of(plain, b) * (1 + 0x1p-10) + 0x1p-36 * energy;
    return error_of(c, b) <= limit ? NULL : "a block is worse than without the search";
}

/* Each group moves the scales of all later rows down by one row. */
static int64_t scale_row_of(const call *c, int64_t row) {
    const lq_tensor *groups = argument(c, GROUPS), *x = &c->t[X];
    if (!groups || c->op != BLOCK_QUANT) return row; /* the others take no groups */
    const int64_t rows = x->shape[x->rank - 2];
    int64_t g = 0;
    for (int64_t end = group_end(c, 0, 0); end <= row % rows; end = group_end(c, g, end)) g++;
    return row + row / rows * cols_of(groups) + g;
}

const char *fault_in_search(const call *c) {
    call plain = *c;
    add_outputs(&plain, c->t[Y].type);
    compute_reference(&plain);
    if (c->op == NV_QUANT && first_difference(&c->t[Y_TENSOR_SCALE], &plain.t[Y_TENSOR_SCALE]) >= 0)
        return "the tensor scale changed";

    const int64_t cols = cols_of(&c->t[X]);
    int64_t width = c->op == NV_QUANT ? 16 : 32;
    if (c->op == BLOCK_QUANT) width = block_length(c->col_block, cols);
    for (block b = {0}; b.first < count_of(&c->t[X]); b.first = b.end) {
        const int64_t col = b.first % cols;
        b.end = b.first + least(width, cols - col);
        b.scale_index = scale_row_of(c, b.first / cols) * cols_of(&c->t[Y_SCALE]) + col / width;
        const char *fault = fault_in_block(c, &plain, b);
        if (fault) return fault;
    }
    return NULL;
}
