#include "support/random_calls.h"

#include <float.h>

#include "support/frozen_attention.h"
#include "support/random.h"

call random_linear(int64_t m, int64_t n, int64_t k) {
    return one_in(3) ? random_gguf_linear(PICK(GGUF_TYPES), m, n, k) : frozen_linear(m, n, k);
}

static call with_further_options(call c) {
    const lq_tensor *x = &c.t[X], *w = &c.t[W];
    if (c.op == CAST && one_in(6))
        return random_gguf_cast(PICK(GGUF_TYPES), least(rows_of(x), 99), cols_of(x));
    if (c.op == LINEAR && one_in(4))
        return random_gguf_linear(PICK(GGUF_TYPES), rows_of(x), least(w->shape[w->rank - 2], 99),
                                  cols_of(w));
    if (is_flat(c.op) && one_in(3)) add_channel_scale(&c);
    if ((c.op == BLOCK_DEQUANT || c.op == MATMUL) && one_in(5)) add_e4m3_scales(&c);
    if (c.op == BLOCK_DEQUANT && !c.null_options && one_in(3))
        c.tensor_scale = one_in(2) ? random_f32(-20, 4) : PICK_REAL(0, -3, 1e-40f, FLT_MAX);
    if ((c.op == BLOCK_QUANT || c.op == MX_QUANT || c.op == NV_QUANT) && one_in(5)) add_search(&c);
    return c;
}

static lq_tensor awkward(lq_tensor t) {
    fill_awkward(&t);
    return t;
}

/* Neighbouring rows often share one, as those of an expert do. */
static lq_tensor any_tensor_scale(int64_t rows) {
    const lq_tensor t = awkward(TENSOR(LQ_F32, one_in(2) ? 1 : rows));
    for (int64_t i = 1; i < count_of(&t); i++)
        if (!one_in(3)) put_bits(&t, i, get_bits(&t, i - 1));
    return t;
}

/* Takes the types, the shape and the blocks of a call of block_dequant. */
static call weight_call(operator_id op, call blocks) {
    call c = new_call(op);
    lq_tensor *t = c.t;
    const slot from = op == WEIGHT_DECODE ? X : Y, to = op == WEIGHT_DECODE ? Y : X;
    const bool is_unscaled = op == WEIGHT_DECODE && one_in(4);
    c.row_block = blocks.row_block;
    c.col_block = one_in(4) ? 16 : blocks.col_block;
    t[X] = awkward(
        tensor_like(&blocks.t[X], is_unscaled ? PICK(LQ_F16, LQ_BF16) : blocks.t[from].type));
    if (is_unscaled && one_in(2))
        t[X] = random_gguf_cast(PICK(GGUF_TYPES), rows_of(&t[X]), cols_of(&t[X])).t[X];
    if (!is_unscaled) {
        const lq_type type = PICK(LQ_F32, LQ_F16, LQ_BF16, LQ_E8M0, LQ_E4M3);
        t[W_SCALE] = awkward(new_block_scale(&t[X], NULL, c.row_block, c.col_block, type));
        if (one_in(2))
            t[W_SHIFT] = awkward(tensor_like(&t[W_SCALE], PICK(LQ_F32, LQ_F16, LQ_BF16)));
    }
    if (one_in(2)) t[W_TENSOR_SCALE] = any_tensor_scale(rows_of(&t[X]));
    add_outputs(&c, blocks.t[to].type);
    return c;
}

static call any_sweep(int64_t rows, int64_t cols) {
    if (one_in(7)) return random_feedback(LQ_Q6_K, LQ_NO_TYPE, rows, cols, 16);
    return any_feedback(rows, cols);
}

call random_call(operator_id op, int64_t elements) {
    if (op == FEEDBACK_QUANT) { /* whose reference takes a thousand steps for each element */
        const int64_t rows = least(elements / 500, 70),
                      cols = between(1, elements > 10000 ? 300 : 100);
        return elements || one_in(2) ? any_sweep(rows + (elements > 0), cols) : any_sweep(3, 0);
    }
    if (op == ATTENTION) return frozen_attention(elements);
    if (converts_weight(op)) return weight_call(op, frozen_call(BLOCK_DEQUANT, elements));
    return with_further_options(frozen_call(op, elements));
}

call random_call_of(operator_id op, int64_t rows, int64_t cols) {
    if (op == FEEDBACK_QUANT) return any_sweep(rows, cols / 4 + 1);
    if (op == ATTENTION) /* the columns are the mask's */
        return random_attention((attention_sizes){0, rows, 1, 1, cols, cols}, 8 + cols % 17 * 8,
                                8 + cols % 9 * 8);
    if (converts_weight(op)) return weight_call(op, frozen_call_of(BLOCK_DEQUANT, rows, cols));
    return with_further_options(frozen_call_of(op, rows, cols));
}
