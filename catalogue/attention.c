/* Attention, over tensors whose only gaps are between rows. */
#include "catalogue/describe.h"

static lq_status shape_attention(op_call *c, lq_error *error) {
    (void)error;
    c->y = shaped_like(c->q, c->y_type);
    if (c->y.rank >= 1 && c->y.rank <= LQ_MAX_RANK)
        c->y.shape[c->y.rank - 1] = length_from_end(&c->v, 1);
    return LQ_OK;
}

static size_t attention_workspace_size(const op_call *c) {
    return lq_attention_workspace_size(&c->context, length_from_end(&c->q, 1),
                                       length_from_end(&c->v, 1), NULL);
}

/* NULL for an absent tensor. */
static const lq_strided *strided(const lq_tensor *tensor, lq_strided *view) {
    if (!given(tensor)) return NULL;
    *view = lq_strided_view(*tensor);
    return view;
}

static lq_status run_attention(const op_call *c, lq_error *error) {
    lq_strided q, k, v, y, k_scale, v_scale, cells, mask, sinks;
    lq_attention_options options = c->attention;
    options.k_scale = strided(&c->k_scale, &k_scale);
    options.v_scale = strided(&c->v_scale, &v_scale);
    options.cells = strided(&c->cells, &cells);
    options.mask = strided(&c->mask, &mask);
    options.sinks = strided(&c->sinks, &sinks);
    return lq_attention(&c->context, strided(&c->q, &q), strided(&c->k, &k), strided(&c->v, &v),
                        strided(&c->y, &y), c->workspace, &options, error);
}

static const op_description attention = {
    .name = "attention",
    .inputs = LIST(TENSOR(q), TENSOR(k), TENSOR(v), OPTIONAL(k_scale), OPTIONAL(v_scale),
                   OPTIONAL(cells), OPTIONAL(mask), OPTIONAL(sinks)),
    .outputs = LIST(TENSOR(y)),
    .attributes = LIST(Y_TYPE("dst_type"), OPTION(attention, scale, OP_REAL),
                       OPTION(attention, soft_cap, OP_REAL), OPTION(attention, causal, OP_BOOL)),
    .y_type = LQ_F32,
    .shape_outputs = shape_attention,
    .workspace_size = attention_workspace_size,
    .run = run_attention,
};

const op_description *const op_attention[] = {&attention, NULL};
