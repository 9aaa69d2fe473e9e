#include "checkpoints/write/encode.h"

#include <math.h>

lq_weight weight_for(const scheme *s, block size, const lq_tensor *x, lq_type float_type) {
    lq_weight w = LQ_WEIGHT_DEFAULTS;
    w.row_block_size = size.rows;
    w.col_block_size = size.cols;
    w.codes = lq_view(NULL, s->codes, x->rank, x->shape);
    w.scale = lq_view(NULL, s->scales ? s->scales : float_type, x->rank, x->shape);
    int64_t *rows = &w.scale.shape[x->rank - 2], *cols = rows + 1;
    size = block_within(size, *rows, *cols);
    *rows = divide_up(*rows, size.rows);
    *cols = divide_up(*cols, size.cols);
    if (has_tensor_scale(s)) w.tensor_scale = lq_vector(NULL, LQ_F32, 1);
    return w;
}

/* Files hold the reciprocal, so the scale is the one that a reader will get from that. To the
 * operator, 0 means that it should find one itself. */
float tensor_scale_for(float amax) {
    if (!isfinite(amax)) return 0;
    return amax > 0 ? 1 / (1 / lq_nv_tensor_scale(amax)) : 1;
}

static lq_status quantise(const encoder *how, const lq_tensor *x, const lq_weight *w,
                          lq_error *error) {
    const scheme *s = how->scheme;
    bool search = how->search && is_four_bit(s);
    const lq_tensor *importance = search ? how->importance : NULL;
    if (s->scales == LQ_E8M0) {
        lq_mx_quant_options o = LQ_MX_QUANT_DEFAULTS;
        o.dst_type_max = s->dst_type_max;
        o.search = search;
        o.importance = importance;
        return lq_mx_quant(how->context, x, &w->codes, &w->scale, &o, error);
    }
    if (has_tensor_scale(s)) {
        lq_nv_quant_options o = LQ_NV_QUANT_DEFAULTS;
        o.tensor_scale = *(const float *)w->tensor_scale.data;
        o.search = search;
        o.importance = importance;
        return lq_nv_quant(how->context, x, &w->codes, &w->scale, &w->tensor_scale, &o, error);
    }
    lq_block_quant_options o = LQ_BLOCK_QUANT_DEFAULTS;
    o.row_block_size = w->row_block_size;
    o.col_block_size = w->col_block_size;
    o.dst_type_max = s->dst_type_max;
    o.scale_floor = how->scale_floor;
    o.pow2_scale = how->pow2_scales;
    o.search = search;
    o.importance = importance;
    if (w->scale.type == LQ_F32)
        return lq_block_quant(how->context, x, NULL, &w->codes, &w->scale, &o, error);

    /* The scales are stored in the model's type, so the codes must come from the rounded ones. */
    lq_tensor wide = lq_view(how->spare, LQ_F32, w->scale.rank, w->scale.shape);
    lq_status status = lq_block_quant(how->context, x, NULL, &w->codes, &wide, &o, error);
    if (!status) status = lq_cast(how->context, &wide, &w->scale, NULL, error);
    return status ? status : lq_weight_encode(how->context, x, w, error);
}

bool encode(const encoder *how, const lq_tensor *x, const lq_weight *w, problem *why) {
    lq_error error;
    return quantise(how, x, w, &error) == LQ_OK || refuse(why, "%s", error.message);
}
