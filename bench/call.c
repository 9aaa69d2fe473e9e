#include "call.h"

#include "attention.h"
#include "fail.h"

static const lq_tensor *optional(const lq_tensor *tensor) { return tensor->data ? tensor : NULL; }

static lq_linear_pack_options pack_options(const bench_job *job) {
    lq_linear_pack_options options = LQ_LINEAR_PACK_DEFAULTS;
    options.w_row_block_size = job->block_rows;
    options.w_col_block_size = job->block_cols;
    return options;
}

static lq_status pack_weights(const bench_job *job, lq_error *error) {
    lq_linear_pack_options options = pack_options(job);
    return lq_linear_pack(&job->context, &job->x, optional(&job->scale), optional(&job->offset),
                          NULL, job->packed, &options, error);
}

static lq_linear_options linear_options(const bench_job *job) {
    lq_linear_options options = LQ_LINEAR_DEFAULTS;
    options.precise = job->what.variant == PRECISE;
    return options;
}

static lq_status call(const bench_job *job, lq_error *error) {
    const lq_context *context = &job->context;
    const lq_tensor *x = &job->x, *y = &job->y, *scale = &job->scale;
    const lq_tensor *offset = optional(&job->offset), *groups = optional(&job->groups);
    const lq_tensor *importance = optional(&job->importance);
    lq_round_mode round_mode = job->what.variant == HYBRID ? LQ_ROUND_HYBRID : LQ_ROUND_DEFAULT;

    switch (job->what.op) {
    case CAST: {
        lq_cast_options options = LQ_CAST_DEFAULTS;
        options.round_mode = round_mode;
        return lq_cast(context, x, y, &options, error);
    }
    case BLOCK_QUANT: {
        lq_block_quant_options options = LQ_BLOCK_QUANT_DEFAULTS;
        options.row_block_size = job->what.m;
        options.col_block_size = job->what.n;
        options.round_mode = round_mode;
        options.pow2_scale = job->what.variant == POW2;
        options.search = job->what.variant == SEARCH;
        options.importance = importance;
        return lq_block_quant(context, x, NULL, y, scale, &options, error);
    }
    case BLOCK_DEQUANT: {
        lq_block_dequant_options options = LQ_BLOCK_DEQUANT_DEFAULTS;
        options.row_block_size = job->what.m;
        options.col_block_size = job->what.n;
        return lq_block_dequant(context, x, scale, NULL, y, &options, error);
    }
    case MX_QUANT: {
        lq_mx_quant_options options = LQ_MX_QUANT_DEFAULTS;
        options.search = job->what.variant == SEARCH;
        options.importance = importance;
        return lq_mx_quant(context, x, y, scale, &options, error);
    }
    case NV_QUANT: {
        lq_nv_quant_options options = LQ_NV_QUANT_DEFAULTS;
        options.tensor_scale = job->what.variant == OWN_SCALE ? 0 : NV_TENSOR_SCALE;
        options.search = job->what.variant == SEARCH;
        options.importance = importance;
        return lq_nv_quant(context, x, y, scale, &job->tensor_scale, &options, error);
    }
    case GROUPED_QUANT_MAX: {
        lq_grouped_quant_max_options options = LQ_GROUPED_QUANT_MAX_DEFAULTS;
        options.round_mode = round_mode;
        return lq_grouped_quant_max(context, x, scale, groups, y, &job->amax, &options, error);
    }
    case QUANT: {
        lq_quant_options options = LQ_QUANT_DEFAULTS;
        options.round_mode = round_mode;
        return lq_quant(context, x, scale, offset, y, &options, error);
    }
    case ANTI_QUANT: return lq_anti_quant(context, x, scale, offset, y, NULL, error);
    case AMCT_QUANT: return lq_amct_quant(context, x, AMCT_SCALE, AMCT_OFFSET, y, NULL, error);
    case AMCT_WEIGHT_QUANT: return lq_amct_weight_quant(context, x, offset, y, NULL, error);
    case AMCT_DEQUANT: return lq_amct_dequant(context, x, scale, y, NULL, error);
    case AMCT_ANTI_QUANT: return lq_amct_anti_quant(context, x, AMCT_SCALE, AMCT_OFFSET, y, error);
    case FLAT_QUANT: {
        if (job->what.variant == ONE_TOKEN)
            return lq_flat_quant_packed(context, x, job->packed, y, scale, job->workspace, NULL,
                                        error);
        lq_flat_options options = LQ_FLAT_DEFAULTS;
        options.channel_scale = optional(&job->channel_scale);
        return lq_flat_quant(context, x, &job->p1, &job->p2, y, scale, job->workspace, &options,
                             error);
    }
    case FEEDBACK_QUANT: {
        lq_weight w = LQ_WEIGHT_DEFAULTS;
        w.codes = *y;
        w.scale = *scale;
        w.col_block_size = job->block_cols;
        return lq_feedback_quant(context, x, &job->factor, NULL, &w, job->workspace, error);
    }
    case MATMUL: {
        lq_matmul_options options = LQ_MATMUL_DEFAULTS;
        options.a_col_block_size = options.w_col_block_size = job->block_cols;
        options.w_row_block_size = job->block_rows;
        return lq_matmul(context, &job->a, optional(&job->a_scale), x, scale, groups, y,
                         job->workspace, &options, error);
    }
    case LINEAR: {
        lq_linear_options options = linear_options(job);
        return lq_linear(context, &job->a, NULL, job->packed, NULL, optional(&job->expert_ids), y,
                         job->workspace, &options, error);
    }
    case ATTENTION: return call_attention(job, error);
    case LINEAR_PACK: return pack_weights(job, error);
    }
    fail("%s: no such operator", job->what.name);
}

void call_library(const bench_job *job, int method) {
    (void)method;
    lq_error error;
    if (call(job, &error)) fail("%s: %s", job->what.name, error.message);
}

/* A buffer from the last back end is used again, if it is large enough. */
static void reserve(bench_job *job, lq_buffer *buffer, size_t size) {
    if (size > buffer->size) buffer->data = arena_allocate(&job->arena, (int64_t)size);
    buffer->size = size;
}

static bool prepare_linear(bench_job *job, lq_error *error) {
    lq_linear_pack_options packing = pack_options(job);
    reserve(job, &job->packed,
            lq_linear_packed_size(&job->context, &job->x, optional(&job->scale),
                                  optional(&job->offset), NULL, &packing, error));
    if (!job->packed.size) return false;
    if (job->what.op == LINEAR_PACK) return true;
    if (pack_weights(job, error)) return false;
    lq_linear_options options = linear_options(job);
    reserve(job, &job->workspace,
            lq_linear_workspace_size(&job->context, &job->a, job->packed,
                                     optional(&job->expert_ids), &options, error));
    return job->workspace.size > 0;
}

static bool prepare_flat_quant(bench_job *job, lq_error *error) {
    int64_t m = job->what.m, n = job->what.n;
    reserve(job, &job->workspace, lq_flat_workspace_size(&job->context, m, n));
    if (job->what.variant != ONE_TOKEN) return true;
    reserve(job, &job->packed, lq_flat_packed_size(m, n));
    return !lq_flat_pack(&job->context, &job->p1, &job->p2, job->packed, NULL, error);
}

static void prepare_alone(bench_job *job, const lq_context *context) {
    lq_error error;
    job->context = *context;
    if (job->what.op == MATMUL) reserve(job, &job->workspace, lq_matmul_workspace_size(context));
    if (job->what.op == FEEDBACK_QUANT)
        reserve(job, &job->workspace, lq_feedback_workspace_size(context, job->cols));
    if (job->what.op == ATTENTION)
        reserve(job, &job->workspace,
                lq_attention_workspace_size(context, job->cols, job->cols, NULL));
    if ((job->what.op == FLAT_QUANT && !prepare_flat_quant(job, &error)) ||
        ((job->what.op == LINEAR || job->what.op == LINEAR_PACK) && !prepare_linear(job, &error)))
        fail("%s: %s", job->what.name, error.message);

    job->kernel = NULL;
    job->context.kernel_name = &job->kernel;
    call_library(job, 0);
    job->context.kernel_name = NULL;
}

void prepare_call(bench_job *job, const lq_context *context) {
    if (job->ordinary) prepare_alone(job->ordinary, context);
    prepare_alone(job, context);
}
