#include "support/invoke.h"

#include <stdlib.h>

/* `options` points to the first field of an options struct, which is its struct_size. */
static const void *chosen_options(const call *c, size_t *options) {
    if (c->no_struct_size) *options = 0;
    if (c->own_options) return c->own_options;
    return c->null_options ? NULL : options;
}

/* The operator's options struct, from its fields after struct_size. */
#define OPTIONS(name, ...) \
    chosen_options(c, &(lq_##name##_options){sizeof(lq_##name##_options), __VA_ARGS__}.struct_size)

#define FLAT_OPTIONS \
    OPTIONS(flat, c->clip_ratio, c->dst_type_max, c->p1_transposed, argument(c, CHANNEL_SCALE))
#define PACK_OPTIONS OPTIONS(linear_pack, c->row_block, c->col_block, 0, 0, 0, 0, LQ_NO_TYPE)
#define LINEAR_OPTIONS OPTIONS(linear, c->a_col_block, c->precise)

size_t packed_size(const call *c, const lq_context *context) {
    if (c->op == LINEAR)
        return lq_linear_packed_size(context, argument(c, W), argument(c, W_SCALE),
                                     argument(c, W_SHIFT), argument(c, W_TENSOR_SCALE),
                                     PACK_OPTIONS, NULL);
    return c->prepacked ? lq_flat_packed_size(c->t[X].shape[1], c->t[X].shape[2]) : 0;
}

lq_status pack(const call *c, const lq_context *context, lq_error *error) {
    if (c->op == LINEAR)
        return lq_linear_pack(context, argument(c, W), argument(c, W_SCALE), argument(c, W_SHIFT),
                              argument(c, W_TENSOR_SCALE), c->packed, PACK_OPTIONS, error);
    return lq_flat_pack(context, argument(c, P1), argument(c, P2), c->packed, FLAT_OPTIONS, error);
}

/* The query reads packed weights, so this packs a copy for it. */
static size_t linear_workspace_size(const call *c, const lq_context *context) {
    call copy = *c;
    if (!c->already_packed) {
        lq_context alone = context ? *context : (lq_context)LQ_CONTEXT_DEFAULTS;
        alone.parallel_for = NULL;
        copy.packed.size = packed_size(c, context);
        copy.packed.data = malloc(copy.packed.size + 1);
        if (!copy.packed.data || pack(&copy, &alone, NULL)) copy.packed.size = 0;
    }
    size_t size = lq_linear_workspace_size(context, argument(c, X), copy.packed,
                                           argument(c, EXPERT_IDS), LINEAR_OPTIONS, NULL);
    if (!c->already_packed) free(copy.packed.data);
    return size;
}

static int64_t head_size(const lq_tensor *t) { return t->shape[t->rank == 4 ? 3 : 2]; }

size_t workspace_size(const call *c, const lq_context *context) {
    if (is_flat(c->op)) return lq_flat_workspace_size(context, c->t[X].shape[1], c->t[X].shape[2]);
    if (c->op == LINEAR) return linear_workspace_size(c, context);
    if (c->op == FEEDBACK_QUANT) return lq_feedback_workspace_size(context, c->t[X].shape[1]);
    if (c->op == ATTENTION)
        return lq_attention_workspace_size(context, head_size(&c->t[X]), head_size(&c->t[VALUES]),
                                           NULL);
    return c->op == MATMUL ? lq_matmul_workspace_size(context) : 0;
}

static lq_status invoke_flat(const call *c, const lq_context *context, const lq_tensor *const *t,
                             lq_error *error) {
    const lq_flat_options *options = FLAT_OPTIONS;
    lq_buffer workspace = c->workspace;
    if (c->prepacked && c->op == FLAT_QUANT)
        return lq_flat_quant_packed(context, t[X], c->packed, t[Y], t[Y_SCALE], workspace, options,
                                    error);
    if (c->prepacked)
        return lq_flat_transform_packed(context, t[X], c->packed, t[Y], workspace, options, error);
    if (c->op == FLAT_QUANT)
        return lq_flat_quant(context, t[X], t[P1], t[P2], t[Y], t[Y_SCALE], workspace, options,
                             error);
    return lq_flat_transform(context, t[X], t[P1], t[P2], t[Y], workspace, options, error);
}

static lq_status invoke_on_weight(const call *c, const lq_context *context, lq_error *error) {
    const bool encodes = c->op != WEIGHT_DECODE;
    const lq_weight w = {c->no_struct_size ? 0 : sizeof w,
                         c->t[encodes ? Y : X],
                         c->t[c->op == FEEDBACK_QUANT ? Y_SCALE : W_SCALE],
                         c->t[W_SHIFT],
                         c->t[W_TENSOR_SCALE],
                         c->row_block,
                         c->col_block};
    if (c->op == FEEDBACK_QUANT)
        return lq_feedback_quant(context, argument(c, X), argument(c, P1), argument(c, CELLS), &w,
                                 c->workspace, error);
    return encodes ? lq_weight_encode(context, argument(c, X), &w, error)
                   : lq_weight_decode(context, &w, argument(c, Y), error);
}

static lq_status invoke_attention(const call *c, const lq_context *context, lq_error *error) {
    lq_strided views[SLOTS];
    const lq_strided *t[SLOTS];
    for (slot s = 0; s < SLOTS; s++) {
        views[s] = c->views && c->views[s].type ? c->views[s] : lq_strided_view(c->t[s]);
        t[s] = is_present(&c->t[s]) ? &views[s] : NULL;
    }
    return lq_attention(context, t[X], t[KEYS], t[VALUES], t[Y], c->workspace,
                        OPTIONS(attention, t[KEY_SCALE], t[VALUE_SCALE], t[CELLS], t[MASK],
                                t[SINKS], c->scale, c->soft_cap, c->causal),
                        error);
}

lq_status invoke(const call *c, const lq_context *context, lq_error *error) {
    if ((c->prepacked || c->op == LINEAR) && !c->already_packed) {
        lq_status status = pack(c, context, error);
        if (status) return status;
    }
    const lq_tensor *t[SLOTS];
    for (slot s = 0; s < SLOTS; s++) t[s] = argument(c, s);

    switch (c->op) {
    case CAST:
        return lq_cast(context, t[X], t[Y], OPTIONS(cast, c->round_mode, c->saturate), error);
    case BLOCK_QUANT:
        return lq_block_quant(context, t[X], t[GROUPS], t[Y], t[Y_SCALE],
                              OPTIONS(block_quant, c->row_block, c->col_block, c->group_list_type,
                                      c->round_mode, c->min_scale, c->dst_type_max, c->scale_floor,
                                      c->pow2_scale, t[IMPORTANCE], c->search),
                              error);
    case BLOCK_DEQUANT:
        return lq_block_dequant(context, t[X], t[SCALE], t[GROUPS], t[Y],
                                OPTIONS(block_dequant, c->row_block, c->col_block,
                                        c->group_list_type, 0, c->tensor_scale),
                                error);
    case MX_QUANT:
        return lq_mx_quant(context, t[X], t[Y], t[Y_SCALE],
                           OPTIONS(mx_quant, c->dst_type_max, t[IMPORTANCE], c->search), error);
    case NV_QUANT:
        return lq_nv_quant(context, t[X], t[Y], t[Y_SCALE], t[Y_TENSOR_SCALE],
                           OPTIONS(nv_quant, c->tensor_scale, c->search, t[IMPORTANCE]), error);
    case AMAX: return lq_amax(context, t[X], t[Y], error);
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
    case WEIGHT_DECODE:
    case FEEDBACK_QUANT:
    case WEIGHT_ENCODE: return invoke_on_weight(c, context, error);
    case MATMUL:
        return lq_matmul(context, t[X], t[SCALE], t[W], t[W_SCALE], t[GROUPS], t[Y], c->workspace,
                         OPTIONS(matmul, c->a_col_block, c->row_block, c->col_block), error);
    case LINEAR:
        return lq_linear(context, t[X], t[SCALE], c->packed, t[BIAS], t[EXPERT_IDS], t[Y],
                         c->workspace, LINEAR_OPTIONS, error);
    case ATTENTION: return invoke_attention(c, context, error);
    default: return invoke_flat(c, context, t, error);
    }
}

lq_status invoke_with_buffers(const call *c, const lq_context *context, lq_error *error) {
    call own = *c;
    own.workspace.size = workspace_size(c, context);
    own.workspace.data = malloc(own.workspace.size + 1);
    own.packed.size = packed_size(c, context);
    own.packed.data = malloc(own.packed.size + 1);
    lq_status status = invoke(&own, context, error);
    free(own.workspace.data);
    free(own.packed.data);
    return status;
}
