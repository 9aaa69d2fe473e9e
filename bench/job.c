/* Each operator's tensors, and its call through the public interface. */
#include "job.h"

#include <string.h>

enum { GROUPS = 8, FLAT_TOKENS = 64 };

static void require(const bench_job *job, lq_status status, const lq_error *error) {
    if (status) fail("%s: %s", job->what.name, error->message);
}

static bool is_quantised(lq_type type) { return lq_type_bits(type) <= 8; }

static lq_tensor new_tensor(bench_job *job, lq_tensor view) {
    job_give_memory(job, &view);
    return view;
}

/* Codes spread over their format's range, as a quantiser would leave them. */
static lq_tensor new_input(bench_job *job, lq_tensor view) {
    static const float spreads[LQ_UINT64 + 1] = {
        [LQ_E4M3] = 112, [LQ_E5M2] = 14336, [LQ_HIF8] = 4,
        [LQ_E2M1] = 2,   [LQ_INT8] = 32,    [LQ_INT4] = 2.5f};
    float spread = spreads[view.type] ? spreads[view.type] : 1;
    if (job->what.variant == SUBNORMAL && !is_quantised(view.type))
        spread = view.type == LQ_F16 ? 0x1p-17f : 0x1p-129f;
    job_give_memory(job, &view);
    fill_gaussian(&view, 0, spread);
    if (job->what.variant == SPARSE) zero_random_runs(&view);
    return view;
}

static lq_tensor new_scales(bench_job *job, lq_tensor view, float typical) {
    if (job->what.variant == SUBNORMAL && is_quantised(job->x.type)) typical = 0x1p-136f;
    job_give_memory(job, &view);
    fill_gaussian(&view, typical, typical / 8);
    return view;
}

/* As checkpoints have them: e8m0 for MXFP4, and f32 otherwise. */
static lq_tensor block_scale_view(const bench_job *job, const lq_tensor *x, int64_t block_rows) {
    lq_tensor view;
    lq_error error;
    require(job, lq_block_scale_shape(x, NULL, block_rows, job->block_cols, &view, &error), &error);
    if (x->type == LQ_E2M1) view.type = LQ_E8M0;
    return view;
}

static lq_tensor new_groups(bench_job *job, int64_t count, int64_t rows) {
    lq_tensor groups = new_tensor(job, lq_vector(NULL, LQ_INT64, count));
    for (int64_t g = 0; g < count; g++) ((int64_t *)groups.data)[g] = rows * (g + 1) / count;
    return groups;
}

static float *new_scratch(bench_job *job, int64_t count) {
    return memset(job_allocate(job, count * (int64_t)sizeof(float)), 0, count * sizeof(float));
}

static void choose_shape(bench_job *job, int64_t rows, int64_t cols) {
    const bench_case *what = &job->what;
    if (rows == 0) {
        bool large = job->size == FROM_MEMORY;
        rows = large ? 16384 : what->op == MATMUL ? 4096 : 64;
        cols = large ? 8192 : 4096;
        if (what->op == FLAT_QUANT) rows = FLAT_TOKENS;
    }
    if (what->op == FLAT_QUANT) cols = what->m * what->n;
    switch (what->variant) {
    case RAGGED: cols -= cols > 86 ? 86 : 0; break;
    case SHORT: rows = (rows * cols + 95) / 96, cols = 96; break;
    case ONE_ROW:
    case ONE_TOKEN: rows = 1; break;
    case TENFOLD: rows *= 10; break;
    default: break;
    }
    job->rows = rows;
    job->cols = cols;
}

static void open_elementwise(bench_job *job) {
    const bench_case *what = &job->what;
    job->x = new_input(job, lq_matrix(NULL, what->input, job->rows, job->cols));
    job->y = new_tensor(job, lq_matrix(NULL, what->output, job->rows, job->cols));
    job->block_rows = what->m ? what->m : job->rows;
    job->block_cols = what->n ? what->n : job->cols;
    lq_tensor broadcast = lq_matrix(NULL, LQ_F32, what->variant == PER_ROW ? job->rows : 1,
                                    what->variant == PER_COLUMN ? job->cols : 1);
    int64_t groups = what->variant == MANY_GROUPS ? GROUPS * job->rows : GROUPS;
    lq_error error;

    switch (what->op) {
    case BLOCK_QUANT:
        job->scale = new_tensor(job, block_scale_view(job, &job->x, job->block_rows));
        break;
    case BLOCK_DEQUANT:
        job->scale = new_scales(job, block_scale_view(job, &job->x, job->block_rows), 0.01f);
        break;
    case MX_QUANT:
        require(job, lq_mx_scale_shape(&job->x, &job->scale, &error), &error);
        job_give_memory(job, &job->scale);
        break;
    case GROUPED_QUANT_MAX:
        job->groups = new_groups(job, groups, job->rows);
        job->scale = new_scales(job, lq_vector(NULL, LQ_F32, groups), 80);
        job->amax = new_tensor(job, lq_vector(NULL, what->input, groups));
        break;
    case QUANT:
    case ANTI_QUANT:
        job->scale = new_scales(job, broadcast, 0.03f);
        if (what->variant == PER_COLUMN || what->variant == PER_ROW)
            job->offset = new_input(job, broadcast);
        break;
    case AMCT_WEIGHT_QUANT:
        broadcast.type = LQ_INT8;
        job->offset = new_input(job, broadcast);
        break;
    case AMCT_DEQUANT:
        job->scale = new_tensor(job, lq_vector(NULL, LQ_UINT64, broadcast.shape[1]));
        for (int64_t i = 0; i < broadcast.shape[1]; i++)
            ((uint64_t *)job->scale.data)[i] =
                lq_amct_deq_scale(0.03f + (float)(i % 7) / 512, (uint8_t)((i + 2) % 4));
        fill_gaussian(&job->x, 0, 4096);
        break;
    default: break;
    }
}

static void open_flat_quant(bench_job *job) {
    const bench_case *what = &job->what;
    int64_t m = what->m, n = what->n;
    lq_tensor x = lq_view(NULL, what->input, 3, (int64_t[]){job->rows, m, n});
    lq_error error;
    job->x = new_input(job, x);
    require(job, lq_flat_quant_shapes(&job->x, what->output, &job->y, &job->scale, &error), &error);
    job_give_memory(job, &job->y);
    job_give_memory(job, &job->scale);
    job->p1 = new_input(job, lq_matrix(NULL, what->input, m, m));
    job->p2 = new_input(job, lq_matrix(NULL, what->input, n, n));
    job->flops = 2.0 * (double)(job->rows * job->cols * (m + n));
    job->scratch = new_scratch(job, 4 * flat_scratch_pitch(job));
}

/* Weights in their usual layouts: FP8 in 128 x 128 blocks, MXFP4 in 1 x 32, int4 beside float
 * activations in 1 x 128, and other integers with one scale a row. */
static void open_matmul(bench_job *job) {
    const bench_case *what = &job->what;
    lq_type w_type = what->output;
    bool integer = w_type == LQ_INT8 || w_type == LQ_INT4;
    bool whole_rows = integer && (w_type == LQ_INT8 || is_quantised(what->input));
    bool blocks = what->variant == BLOCKS;
    job->block_rows = integer || w_type == LQ_E2M1 || blocks ? 1 : 128;
    job->block_cols = blocks ? 128 : whole_rows ? job->cols : w_type == LQ_E2M1 ? 32 : 128;

    lq_tensor w = lq_matrix(NULL, w_type, job->rows, job->cols);
    if (what->variant == MANY_GROUPS) {
        int64_t expert_rows = (job->rows + GROUPS - 1) / GROUPS;
        w = lq_view(NULL, w_type, 3, (int64_t[]){GROUPS, expert_rows, job->cols});
        job->rows = GROUPS * expert_rows;
        job->groups = new_groups(job, GROUPS, what->m);
    }
    int64_t outputs = w.shape[w.rank - 2];
    job->x = new_input(job, w);
    job->scale = new_scales(job, block_scale_view(job, &job->x, job->block_rows), 0.01f);
    job->a = new_input(job, lq_matrix(NULL, what->input, what->m, job->cols));
    if (is_quantised(what->input))
        job->a_scale = new_scales(job, block_scale_view(job, &job->a, 1), 0.3f);
    job->y = new_tensor(job, lq_matrix(NULL, LQ_F32, what->m, outputs));
    if (job->size == IN_CACHE) job->flops = 2.0 * (double)what->m * (double)(outputs * job->cols);
    job->scratch = new_scratch(job, (what->m + SCRATCH_WEIGHT_ROWS) * job->cols);
}

void job_open(bench_job *job, const bench_case *what, int size, int64_t rows, int64_t cols) {
    *job = (bench_job){.what = *what, .size = size};
    choose_shape(job, rows, cols);
    if (what->op == FLAT_QUANT)
        open_flat_quant(job);
    else if (what->op == MATMUL)
        open_matmul(job);
    else
        open_elementwise(job);
}

static void reserve(bench_job *job, lq_buffer *buffer, size_t size) {
    if (size > buffer->size) *buffer = (lq_buffer){job_allocate(job, (int64_t)size), size};
}

void job_use(bench_job *job, const lq_context *context) {
    const bench_case *what = &job->what;
    job->context = *context;
    if (what->op == MATMUL) reserve(job, &job->workspace, lq_matmul_workspace_size(context));
    if (what->op == FLAT_QUANT)
        reserve(job, &job->workspace, lq_flat_workspace_size(context, what->m, what->n));
    if (what->variant == ONE_TOKEN) {
        lq_error error;
        reserve(job, &job->packed, lq_flat_packed_size(what->m, what->n));
        require(job, lq_flat_pack(context, &job->p1, &job->p2, job->packed, NULL, &error), &error);
    }
    job_call_library(job, 0);
}

static const lq_tensor *optional(const lq_tensor *tensor) { return tensor->data ? tensor : NULL; }

static lq_status call(const bench_job *job, lq_error *error) {
    const lq_context *context = &job->context;
    const lq_tensor *x = &job->x, *y = &job->y, *scale = &job->scale;
    const lq_tensor *offset = optional(&job->offset), *groups = optional(&job->groups);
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
        return lq_block_quant(context, x, NULL, y, scale, &options, error);
    }
    case BLOCK_DEQUANT: {
        lq_block_dequant_options options = LQ_BLOCK_DEQUANT_DEFAULTS;
        options.row_block_size = job->what.m;
        options.col_block_size = job->what.n;
        return lq_block_dequant(context, x, scale, NULL, y, &options, error);
    }
    case MX_QUANT: return lq_mx_quant(context, x, y, scale, NULL, error);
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
    case FLAT_QUANT:
        if (job->what.variant == ONE_TOKEN)
            return lq_flat_quant_packed(context, x, job->packed, y, scale, job->workspace, NULL,
                                        error);
        return lq_flat_quant(context, x, &job->p1, &job->p2, y, scale, job->workspace, NULL, error);
    case MATMUL: {
        lq_matmul_options options = LQ_MATMUL_DEFAULTS;
        options.a_col_block_size = options.w_col_block_size = job->block_cols;
        options.w_row_block_size = job->block_rows;
        return lq_matmul(context, &job->a, optional(&job->a_scale), x, scale, groups, y,
                         job->workspace, &options, error);
    }
    }
    fail("%s: no such operator", job->what.name);
}

void job_call_library(const bench_job *job, int unused) {
    (void)unused;
    lq_error error;
    require(job, call(job, &error), &error);
}
