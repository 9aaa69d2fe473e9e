/* FlatQuant's entry points, and their checks. The work is done in dispatch/flat/. */
#include "dispatch/flat/tokens.h"
#include "dispatch/workspace.h"

static lq_status check_options(const lq_flat_options *options, lq_flat_options *checked,
                               lq_error *error) {
    *checked = (lq_flat_options)LQ_FLAT_DEFAULTS;
    LQ_TRY(lq_read_struct("options", options, offsetof(lq_flat_options, channel_scale), checked,
                          error));
    if (is_zero(checked->clip_ratio) || bits_of(checked->clip_ratio) > bits_of(1))
        return lq_fail(error, LQ_BAD_VALUE, "clip_ratio is %s; it must be above 0 and at most 1",
                       lq_format_float(checked->clip_ratio).text);
    return lq_check_zero_or_within("dst_type_max", checked->dst_type_max, 6, 12, error);
}

/* Room to align, the packed factors, and a slot for each thread. SIZE_MAX if that overflows. */
static size_t workspace_size(const lq_runner *runner, int64_t m, int64_t n) {
    const uint64_t size = (uint64_t)(CACHE_LINE + factor_layout(m, n).end +
                                     slot_matrix_bytes(m, n) * SLOT_MATRICES * runner->threads);
    return size == (size_t)size ? (size_t)size : SIZE_MAX;
}

size_t lq_flat_workspace_size(const lq_context *context, int64_t m, int64_t n) {
    lq_runner runner;
    if (!is_flat_side(m) || !is_flat_side(n) || lq_resolve_context(context, &runner, NULL))
        return 0;
    return workspace_size(&runner, m, n);
}

static lq_status check_x(const lq_tensor *tensor, lq_arg *x, lq_error *error) {
    LQ_TRY(lq_check_tensor("x", tensor, TYPES_FLOAT, 3, 3, x, error));
    if (is_flat_side(x->shape[1]) && is_flat_side(x->shape[2])) return LQ_OK;
    return lq_fail(error, LQ_BAD_SHAPE, "x has shape %s; its last two sizes must be at most %d",
                   lq_format_shape(3, x->shape).text, LQ_FLAT_MAX_SIDE);
}

static lq_status quantised_shapes(const lq_arg *x, lq_type dst_type, lq_tensor *y, lq_tensor *scale,
                                  lq_error *error) {
    LQ_TRY(lq_check_type("dst_type (the type of y)", dst_type, 1 << LQ_INT4 | 1 << LQ_E2M1, error));
    int64_t tokens = x->shape[0], count = x->shape[1] * x->shape[2];
    bool int4 = dst_type == LQ_INT4;
    if ((int4 ? x->cols : count) % 2)
        return lq_fail(error, LQ_BAD_SHAPE, "x has shape %s, but dst_type %s needs an even %s",
                       lq_format_shape(3, x->shape).text, lq_type_name(dst_type),
                       int4 ? "last axis" : "number of elements in a token");
    *y = int4 ? lq_view(NULL, LQ_INT4, 3, x->shape) : lq_matrix(NULL, LQ_E2M1, tokens, count);
    *scale = int4 ? lq_vector(NULL, LQ_F32, tokens)
                  : lq_view(NULL, LQ_E8M0, 3, (int64_t[]){tokens, divide_up(count, 64), 2});
    return LQ_OK;
}

lq_status lq_flat_quant_shapes(const lq_tensor *x, lq_type dst_type, lq_tensor *y, lq_tensor *scale,
                               lq_error *error) {
    lq_arg arg;
    LQ_TRY(check_x(x, &arg, error));
    LQ_TRY(lq_check_pointer("y", y, error));
    LQ_TRY(lq_check_pointer("scale", scale, error));
    return quantised_shapes(&arg, dst_type, y, scale, error);
}

static lq_status check_quantised(lq_flat_job *job, const lq_tensor *y, const lq_tensor *scale,
                                 lq_error *error) {
    lq_tensor codes, scales;
    LQ_TRY(lq_check_pointer("y", y, error));
    LQ_TRY(quantised_shapes(&job->x, y->type, &codes, &scales, error));
    LQ_TRY(lq_check_shaped("y", y, 1U << codes.type, codes.rank, codes.shape, "x", &job->y, error));
    return lq_check_shaped("scale", scale, 1U << scales.type, scales.rank, scales.shape, "x",
                           &job->scale, error);
}

/* The arguments of any of the four calls. */
typedef struct {
    const lq_tensor *x, *p1, *p2;
    const lq_buffer *packed; /* instead of p1 and p2 */
    const lq_tensor *y, *scale;
    bool quantise;
} flat_call;

static lq_status run(const lq_context *context, flat_call call, lq_buffer workspace,
                     const lq_flat_options *options, lq_error *error) {
    lq_flat_job job = {0};
    lq_factors *factors = &job.factors;
    lq_arg scratch;
    LQ_TRY(lq_resolve_context(context, &job.runner, error));
    LQ_TRY(check_options(options, &job.options, error));
    LQ_TRY(check_x(call.x, &job.x, error));
    job.tokens = job.x.shape[0];
    const int64_t m = job.m = job.x.shape[1], n = job.n = job.x.cols;
    LQ_TRY(call.packed ? lq_check_packed_factors(&job.runner, *call.packed, &job.x, factors, error)
                       : lq_check_factors(call.p1, call.p2, job.options.p1_transposed, &job.x,
                                          factors, error));
    if (job.options.channel_scale)
        LQ_TRY(lq_check_shaped("channel_scale", job.options.channel_scale, 1 << LQ_F32, 1,
                               (int64_t[]){m * n}, "x", &job.channel_scale, error));
    LQ_TRY(call.quantise ? check_quantised(&job, call.y, call.scale, error)
                         : lq_check_y(call.y, TYPES_FLOAT, &job.x, &job.y, error));
    LQ_TRY(lq_check_buffer("workspace", workspace, workspace_size(&job.runner, m, n), &scratch,
                           error));
    LQ_TRY(lq_check_memory(3,
                           (const lq_arg *[]){&job.y, &job.scale, &scratch, &job.x, &factors->p1,
                                              &factors->p2, &job.channel_scale, NULL},
                           error));

    if (!job.x.rows) { /* the amax of an empty token is 0 */
        if (job.scale.bytes) memset(job.scale.data, 0, (size_t)job.scale.bytes);
        return LQ_OK;
    }
    uint8_t *start = aligned_start(workspace.data);
    if (!call.packed) lq_pack_factors(&job.runner, factors, start);
    /* A bf16 times a channel scale is no bf16. */
    job.plan = lq_plan_flat(&job.runner, n,
                            factors->has_pairs && job.x.type == LQ_BF16 && !job.channel_scale.data);
    lq_report_kernel(&job.runner, job.plan.pairs ? job.plan.pairs->name : job.plan.kernel->name);
    lq_run_tokens(&job, start + factor_layout(m, n).end);
    return LQ_OK;
}

lq_status lq_flat_quant(const lq_context *context, const lq_tensor *x,
                        const lq_tensor *kronecker_p1, const lq_tensor *kronecker_p2,
                        const lq_tensor *y, const lq_tensor *scale, lq_buffer workspace,
                        const lq_flat_options *options, lq_error *error) {
    flat_call call = {
        .x = x, .p1 = kronecker_p1, .p2 = kronecker_p2, .y = y, .scale = scale, .quantise = true};
    return run(context, call, workspace, options, error);
}

lq_status lq_flat_transform(const lq_context *context, const lq_tensor *x,
                            const lq_tensor *kronecker_p1, const lq_tensor *kronecker_p2,
                            const lq_tensor *y, lq_buffer workspace, const lq_flat_options *options,
                            lq_error *error) {
    flat_call call = {.x = x, .p1 = kronecker_p1, .p2 = kronecker_p2, .y = y};
    return run(context, call, workspace, options, error);
}

lq_status lq_flat_pack(const lq_context *context, const lq_tensor *kronecker_p1,
                       const lq_tensor *kronecker_p2, lq_buffer packed,
                       const lq_flat_options *options, lq_error *error) {
    lq_runner runner;
    lq_flat_options checked;
    lq_factors factors;
    lq_arg out;
    LQ_TRY(lq_resolve_context(context, &runner, error));
    LQ_TRY(check_options(options, &checked, error));
    LQ_TRY(
        lq_check_factors(kronecker_p1, kronecker_p2, checked.p1_transposed, NULL, &factors, error));
    LQ_TRY(
        lq_check_buffer("packed", packed, lq_flat_packed_size(factors.m, factors.n), &out, error));
    LQ_TRY(lq_check_memory(1, (const lq_arg *[]){&out, &factors.p1, &factors.p2, NULL}, error));
    lq_save_factors(&runner, &factors, out.data);
    return LQ_OK;
}

lq_status lq_flat_quant_packed(const lq_context *context, const lq_tensor *x, lq_buffer packed,
                               const lq_tensor *y, const lq_tensor *scale, lq_buffer workspace,
                               const lq_flat_options *options, lq_error *error) {
    flat_call call = {.x = x, .packed = &packed, .y = y, .scale = scale, .quantise = true};
    return run(context, call, workspace, options, error);
}

lq_status lq_flat_transform_packed(const lq_context *context, const lq_tensor *x, lq_buffer packed,
                                   const lq_tensor *y, lq_buffer workspace,
                                   const lq_flat_options *options, lq_error *error) {
    return run(context, (flat_call){.x = x, .packed = &packed, .y = y}, workspace, options, error);
}
