/* The checks of lq_attention. */
#include <float.h>

#include "dispatch/attention/plan.h"
#include "dispatch/strided.h"

_Static_assert(LQ_MAX_HEAD_SIZE == MOST_HEAD_SIZE, "the kernels' limit is the public one");

enum {
    TYPES_SCALED_CACHE = 1 << LQ_INT8 | 1 << LQ_E4M3 | 1 << LQ_HIF8,
    TYPES_CACHE = TYPES_FLOAT | TYPES_SCALED_CACHE | 1 << LQ_Q8_0 | 1 << LQ_Q4_0
};

static lq_status check_head_size(const char *name, int64_t size, lq_error *error) {
    if (size > 0 && size <= LQ_MAX_HEAD_SIZE && size % 8 == 0) return LQ_OK;
    return lq_fail(error, LQ_BAD_SHAPE,
                   "%s has heads of size %lld; that must be a multiple of 8, from 8 to %d", name,
                   (long long)size, LQ_MAX_HEAD_SIZE);
}

size_t lq_attention_workspace_size(const lq_context *context, int64_t k_head_size,
                                   int64_t v_head_size, lq_error *error) {
    lq_runner runner;
    if (lq_resolve_context(context, &runner, error) || check_head_size("k", k_head_size, error) ||
        check_head_size("v", v_head_size, error))
        return 0;
    return lq_attention_room(runner.threads, k_head_size, v_head_size);
}

typedef struct {
    lq_attention_call call;
    int batch_axes; /* 1 if the tensors have the axis B, or else 0 */
    lq_strided_arg q, k, v, y, k_scale, v_scale, cells, mask, sinks;
} checked_call;

/* Axes are numbered as they are for one sequence. */
static int64_t length_of(const checked_call *c, const lq_strided_arg *arg, int axis) {
    return arg->span.shape[c->batch_axes + axis];
}

static lq_status check_view(const checked_call *c, const char *name, const lq_strided *view,
                            unsigned types, int axes, bool has_rows, lq_strided_arg *arg,
                            lq_error *error) {
    const int rank = c->batch_axes + axes;
    if (view && view->rank != rank)
        return lq_fail(error, LQ_BAD_SHAPE, "%s has rank %d; it must be %d to match q", name,
                       (int)view->rank, rank);
    return lq_check_strided(name, view, types, rank, rank, has_rows, arg, error);
}

static lq_status check_shape(const checked_call *c, const lq_strided_arg *arg, int64_t first,
                             int64_t second, int64_t third, const char *source, lq_error *error) {
    const int64_t shape[] = {c->call.sequences, first, second, third};
    return lq_check_shape(&arg->span, arg->span.rank, shape + 1 - c->batch_axes, source, error);
}

static lq_entries entries_of(const checked_call *c, const lq_strided_arg *arg) {
    const int64_t *strides = arg->strides + c->batch_axes;
    return (lq_entries){.data = arg->span.bytes ? arg->span.data : NULL,
                        .type = arg->span.type,
                        .size = arg->span.cols,
                        .sequence_stride = c->batch_axes ? arg->strides[0] : 0,
                        .stride = strides[0],
                        .head_stride = strides[1]};
}

static lq_status check_heads(const lq_strided *q, const lq_strided *k, const lq_strided *v,
                             const lq_strided *y, checked_call *c, lq_error *error) {
    lq_attention_call *call = &c->call;
    LQ_TRY(lq_check_strided("q", q, TYPES_FLOAT, 3, 4, true, &c->q, error));
    c->batch_axes = q->rank - 3;
    call->sequences = c->batch_axes ? q->shape[0] : 1;
    call->tokens = length_of(c, &c->q, 0);
    const int64_t heads = length_of(c, &c->q, 1), size = c->q.span.cols;
    LQ_TRY(check_head_size("q", size, error));

    LQ_TRY(check_view(c, "k", k, TYPES_CACHE, 3, true, &c->k, error));
    call->cells = length_of(c, &c->k, 0);
    call->cache_heads = length_of(c, &c->k, 1);
    LQ_TRY(check_shape(c, &c->k, call->cells, call->cache_heads, size, "q", error));
    if (call->cache_heads ? heads % call->cache_heads : heads)
        return lq_fail(error, LQ_BAD_SHAPE, "q has %lld heads, which the %lld of k don't divide",
                       (long long)heads, (long long)call->cache_heads);
    call->group = heads ? heads / call->cache_heads : 0;

    LQ_TRY(check_view(c, "v", v, TYPES_CACHE, 3, true, &c->v, error));
    LQ_TRY(check_shape(c, &c->v, call->cells, call->cache_heads, c->v.span.cols, "k", error));
    LQ_TRY(check_head_size("v", c->v.span.cols, error));

    if (y) LQ_TRY(lq_check_type("dst_type (the type of y)", y->type, TYPES_FLOAT, error));
    LQ_TRY(check_view(c, "y", y, TYPES_FLOAT, 3, true, &c->y, error));
    LQ_TRY(check_shape(c, &c->y, call->tokens, heads, c->v.span.cols, "q and v", error));
    return lq_check_distinct_rows(&c->y, error);
}

static lq_status check_scales(const checked_call *c, const char *name, const lq_strided *view,
                              const lq_strided_arg *cache, lq_strided_arg *arg, lq_error *error) {
    if (!view) return LQ_OK;
    if (!(TYPES_SCALED_CACHE >> cache->span.type & 1))
        return lq_fail(error, LQ_BAD_TYPE, "%s is given, but %s is %s, which takes no scales", name,
                       cache->span.name, lq_type_name(cache->span.type));
    LQ_TRY(check_view(c, name, view, 1 << LQ_F32, 2, false, arg, error));
    return check_shape(c, arg, length_of(c, cache, 0), length_of(c, cache, 1), 0, cache->span.name,
                       error);
}

static lq_status check_options(const lq_attention_options *o, checked_call *c, lq_error *error) {
    lq_attention_call *call = &c->call;
    LQ_TRY(lq_check_finite("scale", o->scale, error));
    LQ_TRY(lq_check_zero_or_within("soft_cap", o->soft_cap, 0, FLT_MAX, error));
    call->scale = o->scale;
    call->soft_cap = o->soft_cap;
    call->causal = o->causal;
    LQ_TRY(check_scales(c, "k_scale", o->k_scale, &c->k, &c->k_scale, error));
    LQ_TRY(check_scales(c, "v_scale", o->v_scale, &c->v, &c->v_scale, error));
    if (o->cells) {
        LQ_TRY(check_view(c, "cells", o->cells, 1 << LQ_INT32, 1, true, &c->cells, error));
        call->cells = c->cells.span.cols;
        LQ_TRY(check_shape(c, &c->cells, call->cells, 0, 0, "q", error));
    }
    if (o->mask) {
        LQ_TRY(check_view(c, "mask", o->mask, TYPES_FLOAT, 2, true, &c->mask, error));
        LQ_TRY(check_shape(c, &c->mask, call->tokens, call->cells, 0,
                           o->cells ? "q and cells" : "q and k", error));
    }
    if (!o->sinks) return LQ_OK;
    LQ_TRY(lq_check_strided("sinks", o->sinks, 1 << LQ_F32, 1, 1, true, &c->sinks, error));
    return lq_check_shape(&c->sinks.span, 1, (int64_t[]){length_of(c, &c->q, 1)}, "q", error);
}

static lq_status check_list(const lq_attention_call *call, int64_t cached, lq_error *error) {
    if (!call->list.data) return LQ_OK;
    const int64_t sequences = call->list.sequence_stride ? call->sequences : 1;
    for (int64_t sequence = 0; sequence < sequences; sequence++)
        for (int64_t i = 0; i < call->cells; i++)
            if (cell_at(call, sequence, i) >= cached)
                return lq_fail(error, LQ_BAD_VALUE,
                               "entry %lld of cells is %lld, but k has %lld cells", (long long)i,
                               (long long)cell_at(call, sequence, i), (long long)cached);
    return LQ_OK;
}

lq_status lq_attention(const lq_context *context, const lq_strided *q, const lq_strided *k,
                       const lq_strided *v, const lq_strided *y, lq_buffer workspace,
                       const lq_attention_options *options, lq_error *error) {
    lq_attention_options o = LQ_ATTENTION_DEFAULTS;
    checked_call c = {0};
    lq_attention_call *call = &c.call;
    lq_arg scratch;
    LQ_TRY(lq_read_struct("options", options, sizeof o, &o, error));
    LQ_TRY(lq_resolve_context(context, &call->runner, error));
    LQ_TRY(check_heads(q, k, v, y, &c, error));
    LQ_TRY(check_options(&o, &c, error));
    const size_t room = lq_attention_room(call->runner.threads, c.k.span.cols, c.v.span.cols);
    LQ_TRY(lq_check_buffer("workspace", workspace, room, &scratch, error));
    LQ_TRY(lq_check_memory(2,
                           (const lq_arg *[]){&c.y.span, &scratch, &c.q.span, &c.k.span, &c.v.span,
                                              &c.k_scale.span, &c.v_scale.span, &c.cells.span,
                                              &c.mask.span, &c.sinks.span, NULL},
                           error));

    call->q = entries_of(&c, &c.q);
    call->y = entries_of(&c, &c.y);
    call->k = (lq_cache){entries_of(&c, &c.k), entries_of(&c, &c.k_scale)};
    call->v = (lq_cache){entries_of(&c, &c.v), entries_of(&c, &c.v_scale)};
    call->list = entries_of(&c, &c.cells);
    call->mask = entries_of(&c, &c.mask);
    call->sinks = c.sinks.span.data;
    LQ_TRY(check_list(call, length_of(&c, &c.k, 0), error));
    if (call->y.data) lq_run_attention(call, workspace.data);
    return LQ_OK;
}
