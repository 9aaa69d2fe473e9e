#include "support/call.h"

#include <inttypes.h>
#include <stdio.h>

#include "reference/gguf.h"

call new_call(operator_id op) {
    return (call){.op = op,
                  .simulated_type = LQ_INT8,
                  .quant_bits = 8,
                  .row_block = 1,
                  .col_block = 128,
                  .a_col_block = op == LINEAR ? 32 : 0,
                  .ksize = {1, 1},
                  .clip_ratio = 1,
                  .tensor_scale = op == NV_QUANT ? 0 : 1,
                  .saturate = true};
}

lq_tensor new_block_scale(const lq_tensor *x, const lq_tensor *groups, int64_t row_block,
                          int64_t col_block, lq_type type) {
    lq_tensor scale = *x;
    int64_t *rows = &scale.shape[x->rank - 2], *cols = rows + 1;
    int64_t height = block_length(row_block, *rows);
    *rows =
        groups && is_present(groups) ? *rows / height + groups->shape[0] : ceil_div(*rows, height);
    *cols = ceil_div(*cols, block_length(col_block, *cols));
    return tensor_like(&scale, type);
}

lq_tensor new_row_scale(const lq_tensor *x, int64_t col_block, lq_type type) {
    lq_tensor scale = *x;
    scale.shape[x->rank - 1] = ceil_div(cols_of(x), block_length(col_block, cols_of(x)));
    return tensor_like(&scale, type);
}

void add_outputs(call *c, lq_type y_type) {
    lq_tensor *t = c->t, x = t[X];
    if (has_weights(c->op)) {
        lq_tensor y = x;
        if (is_present(&t[EXPERT_IDS])) {
            y = t[EXPERT_IDS];
            y.rank++;
        }
        y.shape[y.rank - 1] = t[W].shape[t[W].rank - 2];
        t[Y] = tensor_like(&y, y_type);
    } else if (c->op == ATTENTION) {
        x.shape[x.rank - 1] = cols_of(&t[VALUES]);
        t[Y] = tensor_like(&x, y_type);
    } else if (c->op == AMAX) {
        t[Y] = TENSOR(y_type, 1);
    } else if (c->op == FLAT_QUANT && y_type == LQ_E2M1) {
        t[Y] = TENSOR(y_type, x.shape[0], x.shape[1] * x.shape[2]);
        t[Y_SCALE] = TENSOR(LQ_E8M0, x.shape[0], ceil_div(t[Y].shape[1], 64), 2);
    } else {
        t[Y] = tensor_like(&x, y_type);
        if (c->op == FLAT_QUANT) t[Y_SCALE] = TENSOR(LQ_F32, x.shape[0]);
    }
    if (c->op == GROUPED_QUANT_MAX) t[Y_SCALE] = tensor_like(&t[GROUPS], x.type);
    if (c->op == BLOCK_QUANT)
        t[Y_SCALE] = new_block_scale(&x, &t[GROUPS], c->row_block, c->col_block, LQ_F32);
    if (c->op == FEEDBACK_QUANT && !is_gguf(y_type))
        t[Y_SCALE] = new_row_scale(&x, c->col_block, t[Y_SCALE].type ? t[Y_SCALE].type : LQ_E4M3);
    if (c->op == MX_QUANT) t[Y_SCALE] = new_row_scale(&x, 32, LQ_E8M0);
    if (c->op == NV_QUANT) {
        t[Y_SCALE] = new_row_scale(&x, 16, LQ_E4M3);
        t[Y_TENSOR_SCALE] = TENSOR(LQ_F32, 1);
    }
}

call plain_call(operator_id op, lq_type x_type, lq_type y_type, int64_t rows, int64_t cols) {
    call c = new_call(op);
    lq_tensor *t = c.t;
    t[X] = is_flat(op) ? TENSOR(x_type, rows, 4, cols / 4) : TENSOR(x_type, rows, cols);
    switch (op) {
    case BLOCK_DEQUANT: t[SCALE] = filled(new_block_scale(&t[X], NULL, 1, 128, LQ_F32), 1); break;
    case WEIGHT_DECODE:
    case WEIGHT_ENCODE: t[W_SCALE] = filled(new_block_scale(&t[X], NULL, 1, 128, LQ_F32), 1); break;
    case GROUPED_QUANT_MAX:
        t[GROUPS] = filled(TENSOR(LQ_INT64, 1), (double)rows); /* fall through */
    case ANTI_QUANT:
    case QUANT: t[SCALE] = filled(TENSOR(LQ_F32, 1), 1); break;
    case AMCT_QUANT:
    case AMCT_ANTI_QUANT: c.scale = 1; break;
    case AMCT_WEIGHT_QUANT: t[OFFSET] = TENSOR(LQ_INT8, 1); break;
    case AMCT_DEQUANT: t[SCALE] = filled(TENSOR(LQ_UINT64, 1), f32_bits(1)); break;
    case FLAT_QUANT:
    case FLAT_TRANSFORM:
        t[P1] = filled(TENSOR(x_type, 4, 4), 1);
        t[P2] = filled(TENSOR(x_type, cols / 4, cols / 4), 1);
        break;
    case MATMUL:
    case LINEAR:
        t[W] = t[X];
        if (!is_float(x_type)) t[W_SCALE] = filled(new_block_scale(&t[W], NULL, 1, 128, LQ_F32), 1);
        t[X] = TENSOR(LQ_BF16, 1, cols);
        break;
    case FEEDBACK_QUANT:
        t[P1] = TENSOR(LQ_F32, cols, cols);
        c.col_block = 16;
        break;
    case ATTENTION:
        t[X] = TENSOR(LQ_BF16, 20, 1, cols);
        t[KEYS] = TENSOR(x_type, rows, 1, cols);
        t[VALUES] = TENSOR(x_type, rows, 1, cols);
        break;
    default: break;
    }
    add_outputs(&c, y_type);
    return c;
}

call typical_call(operator_id op, int64_t rows, int64_t cols) {
    switch (op) {
    case WEIGHT_DECODE:
    case BLOCK_DEQUANT: return plain_call(op, LQ_E4M3, LQ_BF16, rows, cols);
    case FEEDBACK_QUANT:
    case MX_QUANT:
    case NV_QUANT: return plain_call(op, LQ_BF16, LQ_E2M1, rows, cols);
    case AMAX: return plain_call(op, LQ_BF16, LQ_F32, rows, cols);
    case QUANT: return plain_call(op, LQ_BF16, LQ_INT8, rows, cols);
    case ANTI_QUANT:
    case AMCT_WEIGHT_QUANT: return plain_call(op, LQ_INT8, LQ_F16, rows, cols);
    case AMCT_QUANT:
    case AMCT_ANTI_QUANT:
    case AMCT_DEQUANT:
    case ATTENTION:
    case FLAT_TRANSFORM: return plain_call(op, LQ_F16, LQ_F16, rows, cols);
    case FLAT_QUANT: return plain_call(op, LQ_BF16, LQ_INT4, rows, cols);
    case MATMUL: return plain_call(op, LQ_E4M3, LQ_F32, rows, cols);
    case LINEAR: return plain_call(op, LQ_INT4, LQ_F32, rows, cols);
    default: return plain_call(op, LQ_BF16, LQ_E4M3, rows, cols);
    }
}

const char *operator_name(operator_id op) {
    static const char *const names[OPERATORS] = {"cast",
                                                 "block_quant",
                                                 "block_dequant",
                                                 "mx_quant",
                                                 "grouped_quant_max",
                                                 "anti_quant",
                                                 "quant",
                                                 "amct_quant",
                                                 "amct_weight_quant",
                                                 "amct_anti_quant",
                                                 "amct_dequant",
                                                 "flat_quant",
                                                 "flat_transform",
                                                 "matmul",
                                                 "linear",
                                                 "nv_quant",
                                                 "amax",
                                                 "weight_decode",
                                                 "weight_encode",
                                                 "attention",
                                                 "feedback_quant"};
    return names[op];
}

const char *argument_name(operator_id op, slot s) {
    static const char *const usual[SLOTS] = {"x",
                                             "scale",
                                             "offset",
                                             "group_list",
                                             "w",
                                             "w_scale",
                                             "w_shift",
                                             "w_tensor_scale",
                                             "bias",
                                             "expert_ids",
                                             "kronecker_p1",
                                             "kronecker_p2",
                                             "channel_scale",
                                             "importance",
                                             "k",
                                             "v",
                                             "k_scale",
                                             "v_scale",
                                             "cells",
                                             "mask",
                                             "sinks",
                                             "y",
                                             "scale",
                                             "tensor_scale"};
    static const char *const particular[OPERATORS][SLOTS] = {
        [GROUPED_QUANT_MAX] = {[Y_SCALE] = "amax"},
        [AMCT_WEIGHT_QUANT] = {[OFFSET] = "offset_w"},
        [AMCT_DEQUANT] = {[SCALE] = "deq_scale"},
        [MATMUL] = {[X] = "a", [SCALE] = "a_scale"},
        [LINEAR] = {[SCALE] = "x_scale"},
        [ATTENTION] = {[X] = "q"},
        [AMAX] = {[Y] = "amax"},
        [WEIGHT_DECODE] = {[X] = "w"},
        [WEIGHT_ENCODE] = {[Y] = "w"},
        [FEEDBACK_QUANT] = {[P1] = "factor", [CELLS] = "order", [Y] = "w", [Y_SCALE] = "w_scale"},
    };
    return particular[op][s] ? particular[op][s] : usual[s];
}

static void print_if_changed(const char *name, double value, double usual) {
    if (value != usual) fprintf(stderr, " %s=%.9g", name, value);
}

void print_call(const call *c) {
    fprintf(stderr, "%s", operator_name(c->op));
    for (slot s = 0; s < SLOTS; s++) {
        const lq_tensor *t = &c->t[s];
        if (!is_present(t)) continue;
        const char *type = lq_type_name(t->type);
        fprintf(stderr, " %s=%s[", argument_name(c->op, s), type ? type : "?");
        for (int axis = 0; axis < least(t->rank, LQ_MAX_RANK); axis++)
            fprintf(stderr, "%s%" PRId64, axis ? "," : "", t->shape[axis]);
        fprintf(stderr, "]");
        if (t->row_stride) fprintf(stderr, "(row_stride %" PRId64 ")", t->row_stride);
    }
    call usual = new_call(c->op);
#define SHOW(field) print_if_changed(#field, (double)c->field, (double)usual.field)
    SHOW(round_mode), SHOW(group_list_type), SHOW(data_format), SHOW(simulated_type);
    SHOW(quant_bits), SHOW(row_block), SHOW(col_block), SHOW(a_col_block), SHOW(ksize[0]);
    SHOW(ksize[1]), SHOW(min_scale), SHOW(dst_type_max), SHOW(scale_floor), SHOW(clip_ratio);
    SHOW(scale), SHOW(offset), SHOW(saturate), SHOW(pow2_scale), SHOW(sqrt_mode);
    SHOW(p1_transposed), SHOW(tensor_scale), SHOW(search), SHOW(precise);
    SHOW(soft_cap), SHOW(causal), SHOW(null_options), SHOW(prepacked);
    fprintf(stderr, "\n");
}
