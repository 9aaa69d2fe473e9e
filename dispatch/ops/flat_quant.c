/* FlatQuant: two GEMMs for each token, and then the quantiser while z is in cache. */
#include "dispatch/ops/flat_factors.h"

typedef struct {
    lq_runner runner;
    const lq_gemm_kernels *kernels;
    lq_flat_options options;
    lq_factors factors;
    lq_arg x, y, scale;
    int64_t tokens, m, n;
    uint8_t *slots;
    atomic_size_t queue;
} flat_job;

/* A slot holds x in f32, one panel of x * P2, and z. */
enum { SLOT_MATRICES = 3 };

static int64_t matrix_bytes(int64_t m, int64_t n) { return padded_bytes(m, n) + CACHE_LINE; }

/* Share `index` of `count` of the next token, which the GEMMs fetch while they work. */
static lq_next_rows next_token(const flat_job *job, int64_t token, int index, int count) {
    if (token + 1 == job->tokens) return (lq_next_rows){0};
    const int64_t share = round_up(divide_up(job->x.row_bytes, count), CACHE_LINE);
    const uintptr_t rows = (uintptr_t)(job->x.data + (token + 1) * job->m * job->x.stride);
    return (lq_next_rows){rows + index * share, job->x.stride,
                          index * share < job->x.row_bytes ? share : 0};
}

/* Leaves z without gaps between its rows. The last panel's padding spills from each row of z into
 * the start of the next, so the panels go from right to left, and later stores repair that. */
static void transform(const flat_job *job, int64_t token, uint8_t *slot, uint8_t *z) {
    const lq_gemm_kernels *kernels = job->kernels;
    const int64_t m = job->m, n = job->n, stride = n * WORD;
    const uint8_t *p1 = job->factors.packed, *p2 = p1 + padded_bytes(m, m);
    uint8_t *middle = slot + matrix_bytes(m, n);
    const bool has_p2 = job->factors.n;
    const lq_tile x = {job->x.data + token * m * job->x.stride,
                       slot,
                       m,
                       n,
                       job->x.stride,
                       stride,
                       (lq_codec)job->x.type,
                       CODEC_F32,
                       false};
    if (has_p2) kernels->widen(&x);

    const int panels = lq_panel_count(kernels->panel, n);
    for (int i = panels - 1; i >= 0; i--) {
        const lq_panel panel = lq_panel_at(kernels->panel, n, i);
        const int64_t panel_stride = panel.cols * WORD;
        if (has_p2) {
            kernels->multiply(&(lq_gemm){.rows = m,
                                         .cols = panel.cols,
                                         .depth = n,
                                         .left = slot,
                                         .left_stride = stride,
                                         .panel = p2 + panel.col * stride,
                                         .out = middle,
                                         .out_stride = panel_stride});
        } else {
            lq_tile part = sub_tile(&x, 0, m, panel.col, min_i64(panel.cols, n - panel.col));
            part.y = middle;
            part.y_stride = panel_stride;
            if (part.cols < panel.cols) memset(middle, 0, (size_t)(m * panel_stride));
            kernels->widen(&part);
        }
        kernels->multiply(&(lq_gemm){.rows = m,
                                     .cols = panel.cols,
                                     .depth = m,
                                     .left = p1,
                                     .left_stride = padded_bytes(1, m),
                                     .panel = middle,
                                     .out = z + panel.col * WORD,
                                     .out_stride = stride,
                                     .next = next_token(job, token, i, panels)});
    }
}

static void store_mxfp4(const flat_job *job, int64_t token, const uint8_t *z) {
    int64_t count = job->m * job->n, pairs = job->scale.shape[1], stride = job->scale.stride;
    uint8_t scales[LQ_FLAT_MAX_SIDE * LQ_FLAT_MAX_SIDE / 32];
    scales[2 * pairs - 1] = 0;
    lq_tile tile = {z,
                    job->y.data + token * job->y.stride,
                    1,
                    count,
                    count * WORD,
                    count / 2,
                    CODEC_F32,
                    CODEC_E2M1,
                    false};
    job->runner.kernels->mx_quant(&tile, job->options.dst_type_max,
                                  (lq_grid){scales, 2 * pairs, LQ_E8M0});
    /* Each pair is a row of the tensor, so there may be gaps between them. */
    uint8_t *to = job->scale.data + token * pairs * stride;
    for (int64_t i = 0; i < pairs; i++) memcpy(to + i * stride, scales + 2 * i, 2);
}

static void store(const flat_job *job, int64_t token, const uint8_t *z) {
    if (job->y.type == LQ_E2M1) {
        store_mxfp4(job, token, z);
        return;
    }
    lq_tile rows = {z,
                    job->y.data + token * job->m * job->y.stride,
                    job->m,
                    job->n,
                    job->n * WORD,
                    job->y.stride,
                    CODEC_F32,
                    (lq_codec)job->y.type,
                    false};
    lq_tile tile = flattened(&rows);
    if (is_float(tile.to)) {
        job->runner.kernels->convert(
            &tile, &(lq_conversion){.formula = FORMULA_ENCODE, .block = {tile.rows, tile.cols}});
        return;
    }
    lq_scale_rule rule = {.largest = format_of(CODEC_INT4).largest / job->options.clip_ratio};
    job->runner.kernels->block_quant(&tile, (lq_block){tile.rows, tile.cols}, &rule,
                                     lq_grid_at(lq_grid_of(&job->scale), 0, token));
}

static void run_tokens(void *opaque, int64_t index) {
    flat_job *job = opaque;
    int64_t matrix = matrix_bytes(job->m, job->n);
    uint8_t *slot = job->slots + index * SLOT_MATRICES * matrix, *z = slot + 2 * matrix;
    /* Tokens are taken several at a time, so that threads seldom share a cache line. */
    enum { MOST_AT_ONCE = 16, TURNS_PER_THREAD = 16 };
    int64_t share = job->tokens / job->runner.threads / TURNS_PER_THREAD;
    int64_t count = max_i64(min_i64(share, MOST_AT_ONCE), 1);
    for (int64_t first; (first = take_item(&job->queue) * count) < job->tokens;) {
        for (int64_t token = first; token < min_i64(first + count, job->tokens); token++) {
            transform(job, token, slot, z);
            store(job, token, z);
        }
    }
}

static size_t workspace_size(const lq_runner *runner, int64_t m, int64_t n) {
    return lq_workspace_size(runner, (size_t)factors_bytes(m, n),
                             (size_t)(SLOT_MATRICES * matrix_bytes(m, n)));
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

static lq_status check_quantised(flat_job *job, const lq_tensor *y, const lq_tensor *scale,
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
    flat_job job = {0};
    lq_factors *factors = &job.factors;
    lq_arg scratch;
    LQ_TRY(lq_resolve_context(context, &job.runner, error));
    LQ_TRY(lq_check_flat_options(options, &job.options, error));
    LQ_TRY(check_x(call.x, &job.x, error));
    int64_t tokens = job.tokens = job.x.shape[0], m = job.m = job.x.shape[1],
            n = job.n = job.x.cols;
    LQ_TRY(call.packed ? lq_check_packed_factors(&job.runner, *call.packed, &job.x, factors, error)
                       : lq_check_factors(call.p1, call.p2, job.options.p1_transposed, &job.x,
                                          factors, error));
    LQ_TRY(call.quantise ? check_quantised(&job, call.y, call.scale, error)
                         : lq_check_y(call.y, TYPES_FLOAT, &job.x, &job.y, error));
    LQ_TRY(lq_check_buffer("workspace", workspace, workspace_size(&job.runner, m, n), &scratch,
                           error));
    LQ_TRY(lq_check_memory(
        3,
        (const lq_arg *[]){&job.y, &job.scale, &scratch, &job.x, &factors->p1, &factors->p2, NULL},
        error));

    if (!job.x.rows) { /* the amax of an empty token is 0 */
        if (job.scale.bytes) memset(job.scale.data, 0, (size_t)job.scale.bytes);
        return LQ_OK;
    }
    uint8_t *shared = first_line(workspace.data);
    if (!call.packed) lq_pack_factors(&job.runner, factors, shared);
    job.kernels = lq_gemm_kernels_for(&job.runner);
    job.slots = shared + factors_bytes(m, n);
    int64_t tasks = min_i64(lq_useful_tasks(&job.runner, tokens, m * n, m + n), tokens);
    lq_run_tasks(&job.runner, tasks, run_tokens, &job);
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
