#include "support/call.h"

#include <inttypes.h>
#include <stdio.h>

call new_call(operator_id op) {
    return (call){.op = op,
                  .simulated_type = LQ_INT8,
                  .quant_bits = 8,
                  .row_block = 1,
                  .col_block = 128,
                  .ksize = {1, 1},
                  .clip_ratio = 1,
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

void add_outputs(call *c, lq_type y_type) {
    lq_tensor *t = c->t, x = t[X];
    if (c->op == MATMUL) {
        t[Y] = TENSOR(y_type, x.shape[0], t[W].shape[t[W].rank - 2]);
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
    if (c->op == MX_QUANT) {
        x.shape[x.rank - 1] = ceil_div(cols_of(&x), 32);
        t[Y_SCALE] = tensor_like(&x, LQ_E8M0);
    }
}

static lq_tensor filled(lq_tensor t, double value) {
    set_all(&t, value);
    return t;
}

call plain_call(operator_id op, lq_type x_type, lq_type y_type, int64_t rows, int64_t cols) {
    call c = new_call(op);
    lq_tensor *t = c.t;
    t[X] = is_flat(op) ? TENSOR(x_type, rows, 4, cols / 4) : TENSOR(x_type, rows, cols);
    switch (op) {
    case BLOCK_DEQUANT: t[SCALE] = filled(new_block_scale(&t[X], NULL, 1, 128, LQ_F32), 1); break;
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
        t[W] = t[X];
        t[W_SCALE] = filled(new_block_scale(&t[W], NULL, 1, 128, LQ_F32), 1);
        t[X] = TENSOR(LQ_BF16, 1, cols);
        break;
    default: break;
    }
    add_outputs(&c, y_type);
    return c;
}

call typical_call(operator_id op, int64_t rows, int64_t cols) {
    switch (op) {
    case BLOCK_DEQUANT: return plain_call(op, LQ_E4M3, LQ_BF16, rows, cols);
    case MX_QUANT: return plain_call(op, LQ_BF16, LQ_E2M1, rows, cols);
    case QUANT: return plain_call(op, LQ_BF16, LQ_INT8, rows, cols);
    case ANTI_QUANT:
    case AMCT_WEIGHT_QUANT: return plain_call(op, LQ_INT8, LQ_F16, rows, cols);
    case AMCT_QUANT:
    case AMCT_ANTI_QUANT:
    case AMCT_DEQUANT:
    case FLAT_TRANSFORM: return plain_call(op, LQ_F16, LQ_F16, rows, cols);
    case FLAT_QUANT: return plain_call(op, LQ_BF16, LQ_INT4, rows, cols);
    case MATMUL: return plain_call(op, LQ_E4M3, LQ_F32, rows, cols);
    default: return plain_call(op, LQ_BF16, LQ_E4M3, rows, cols);
    }
}

size_t workspace_size(const call *c, const lq_context *context) {
    if (is_flat(c->op)) return lq_flat_workspace_size(context, c->t[X].shape[1], c->t[X].shape[2]);
    return c->op == MATMUL ? lq_matmul_workspace_size(context) : 0;
}

size_t packed_size(const call *c) {
    return c->prepacked ? lq_flat_packed_size(c->t[X].shape[1], c->t[X].shape[2]) : 0;
}

/* The operator's options struct, from its fields after struct_size. */
#define OPTIONS(name, ...)                                                                         \
    (c->null_options ? NULL                                                                        \
                     : &(lq_##name##_options){c->no_struct_size ? 0 : sizeof(lq_##name##_options), \
                                              __VA_ARGS__})

static lq_status invoke_flat(const call *c, const lq_context *context, const lq_tensor *const *t,
                             lq_error *error) {
    const lq_flat_options *options =
        OPTIONS(flat, c->clip_ratio, c->dst_type_max, c->p1_transposed, NULL);
    lq_buffer workspace = c->workspace;
    if (c->prepacked) {
        lq_status status = c->already_packed
                               ? LQ_OK
                               : lq_flat_pack(context, t[P1], t[P2], c->packed, options, error);
        if (status) return status;
        if (c->op == FLAT_QUANT)
            return lq_flat_quant_packed(context, t[X], c->packed, t[Y], t[Y_SCALE], workspace,
                                        options, error);
        return lq_flat_transform_packed(context, t[X], c->packed, t[Y], workspace, options, error);
    }
    if (c->op == FLAT_QUANT)
        return lq_flat_quant(context, t[X], t[P1], t[P2], t[Y], t[Y_SCALE], workspace, options,
                             error);
    return lq_flat_transform(context, t[X], t[P1], t[P2], t[Y], workspace, options, error);
}

lq_status invoke(const call *c, const lq_context *context, lq_error *error) {
    const lq_tensor *t[SLOTS];
    for (slot s = 0; s < SLOTS; s++) t[s] = is_present(&c->t[s]) ? &c->t[s] : NULL;

    switch (c->op) {
    case CAST:
        return lq_cast(context, t[X], t[Y], OPTIONS(cast, c->round_mode, c->saturate), error);
    case BLOCK_QUANT:
        return lq_block_quant(context, t[X], t[GROUPS], t[Y], t[Y_SCALE],
                              OPTIONS(block_quant, c->row_block, c->col_block, c->group_list_type,
                                      c->round_mode, c->min_scale, c->dst_type_max, c->scale_floor,
                                      c->pow2_scale, NULL, false),
                              error);
    case BLOCK_DEQUANT:
        return lq_block_dequant(
            context, t[X], t[SCALE], t[GROUPS], t[Y],
            OPTIONS(block_dequant, c->row_block, c->col_block, c->group_list_type, 0, 1), error);
    case MX_QUANT:
        return lq_mx_quant(context, t[X], t[Y], t[Y_SCALE],
                           OPTIONS(mx_quant, c->dst_type_max, NULL, false), error);
    case GROUPED_QUANT_MAX:
        return lq_grouped_quant_max(context, t[X], t[SCALE], t[GROUPS], t[Y], t[Y_SCALE],
                                    OPTIONS(grouped_quant_max, c->round_mode), error);
    case ANTI_QUANT:
        return lq_anti_quant(context, t[X], t[SCALE], t[OFFSET], t[Y],
                             OPTIONS(anti_quant, c->sqrt_mode), error);
    case QUANT:
        return lq_quant(context, t[X], t[SCALE], t[OFFSET], t[Y],
                        OPTIONS(quant, c->round_mode, c->sqrt_mode), error);
    case AMCT_QUANT:
        return lq_amct_quant(context, t[X], c->scale, c->offset, t[Y],
                             OPTIONS(amct_quant, c->simulated_type, c->quant_bits), error);
    case AMCT_WEIGHT_QUANT:
        return lq_amct_weight_quant(context, t[X], t[OFFSET], t[Y],
                                    OPTIONS(amct_weight_quant, c->simulated_type), error);
    case AMCT_ANTI_QUANT:
        return lq_amct_anti_quant(context, t[X], c->scale, c->offset, t[Y], error);
    case AMCT_DEQUANT:
        return lq_amct_dequant(context, t[X], t[SCALE], t[Y],
                               OPTIONS(amct_dequant, {c->ksize[0], c->ksize[1]}, c->data_format),
                               error);
    case MATMUL:
        return lq_matmul(context, t[X], t[SCALE], t[W], t[W_SCALE], t[GROUPS], t[Y], c->workspace,
                         OPTIONS(matmul, c->a_col_block, c->row_block, c->col_block), error);
    default: return invoke_flat(c, context, t, error);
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
                                                 "matmul"};
    return names[op];
}

const char *argument_name(operator_id op, slot s) {
    static const char *const usual[SLOTS] = {"x", "scale",   "offset",       "group_list",
                                             "w", "w_scale", "kronecker_p1", "kronecker_p2",
                                             "y", "scale"};
    static const char *const particular[OPERATORS][SLOTS] = {
        [GROUPED_QUANT_MAX] = {[Y_SCALE] = "amax"},
        [AMCT_WEIGHT_QUANT] = {[OFFSET] = "offset_w"},
        [AMCT_DEQUANT] = {[SCALE] = "deq_scale"},
        [MATMUL] = {[X] = "a", [SCALE] = "a_scale"},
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
    SHOW(p1_transposed), SHOW(null_options), SHOW(prepacked);
    fprintf(stderr, "\n");
}
