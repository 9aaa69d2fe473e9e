#include "job.h"

#include "attention.h"
#include "fail.h"

#include <string.h>

enum { GROUPS = 8, FLAT_TOKENS = 64, EXPERT_COUNT = 128, CHOSEN_EXPERTS = 8 };

static void require(const bench_job *job, lq_status status, const lq_error *error) {
    if (status) fail("%s: %s", job->what.name, error->message);
}

static bool is_quantised(lq_type type) { return lq_type_bits(type) <= 8; }

static lq_tensor new_tensor(bench_job *job, lq_tensor view) {
    return arena_tensor(&job->arena, view);
}

/* Gaussian data. Codes are spread over their format's range, as a quantiser would leave them. */
static lq_tensor new_input(bench_job *job, lq_tensor view) {
    static const float spreads[LQ_UINT64 + 1] = {
        [LQ_E4M3] = 112, [LQ_E5M2] = 14336, [LQ_HIF8] = 4,
        [LQ_E2M1] = 2,   [LQ_INT8] = 32,    [LQ_INT4] = 2.5f};
    if (is_gguf(view.type)) {
        view = new_tensor(job, view);
        fill_blocks(&view);
        return view;
    }
    float spread = spreads[view.type] ? spreads[view.type] : 1;
    if (job->what.variant == SUBNORMAL && !is_quantised(view.type))
        spread = view.type == LQ_F16 ? 0x1p-17f : 0x1p-129f;
    view = new_tensor(job, view);
    fill_gaussian(&view, 0, spread);
    if (job->what.variant == SPARSE) zero_random_runs(&view);
    return view;
}

static lq_tensor new_scales(bench_job *job, lq_tensor view, float typical) {
    if (job->what.variant == SUBNORMAL && is_quantised(job->x.type)) typical = 0x1p-136f;
    view = new_tensor(job, view);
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
    return memset(arena_allocate(&job->arena, count * (int64_t)sizeof(float)), 0,
                  count * sizeof(float));
}

/* Sets job->rows and job->cols, from the given shape or else the size's usual one. */
static void choose_shape(bench_job *job, int64_t rows, int64_t cols) {
    const bench_case *what = &job->what;
    if (rows == 0 && what->op != ATTENTION) {
        bool large = job->size == FROM_MEMORY;
        rows = large ? 16384 : is_elementwise(what->op) ? 64 : 4096;
        cols = large ? 8192 : 4096;
        if (what->op == FLAT_QUANT) rows = FLAT_TOKENS;
        if (what->op == FEEDBACK_QUANT) rows = cols = 2048;
        if (what->variant == SMALL) rows = cols = 576;
        if (what->variant == EXPERTS) rows = 768, cols = 2048;
    }
    if (what->op == FLAT_QUANT) cols = what->m * what->n;
    switch (what->variant) {
    case RAGGED: cols -= cols > 86 ? 86 : 0; break;
    case SHORT: rows = (rows * cols + 95) / 96, cols = 96; break;
    case ONE_COLUMN: rows *= cols, cols = 1; break;
    case TWO_COLUMNS: rows = (rows * cols + 1) / 2, cols = 2; break;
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
    if (what->variant == SEARCH)
        job->importance = new_scales(job, lq_vector(NULL, LQ_F32, job->cols), 1);

    switch (what->op) {
    case BLOCK_QUANT:
        job->scale = new_tensor(job, block_scale_view(job, &job->x, job->block_rows));
        break;
    case BLOCK_DEQUANT:
        job->scale = new_scales(job, block_scale_view(job, &job->x, job->block_rows), 0.01f);
        break;
    case MX_QUANT:
        require(job, lq_mx_scale_shape(&job->x, &job->scale, &error), &error);
        job->scale = new_tensor(job, job->scale);
        break;
    case NV_QUANT:
        require(job, lq_nv_scale_shape(&job->x, &job->scale, &error), &error);
        job->scale = new_tensor(job, job->scale);
        job->tensor_scale = new_tensor(job, lq_vector(NULL, LQ_F32, 1));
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
    job->y = new_tensor(job, job->y);
    job->scale = new_tensor(job, job->scale);
    job->p1 = new_input(job, lq_matrix(NULL, what->input, m, m));
    job->p2 = new_input(job, lq_matrix(NULL, what->input, n, n));
    if (what->variant == CHANNEL_SCALE)
        job->channel_scale = new_scales(job, lq_vector(NULL, LQ_F32, m * n), 1);
    job->flops = 2.0 * (double)(job->rows * job->cols * (m + n));
    job->scratch = new_scratch(job, 4 * flat_scratch_pitch(job));
}

/* The limit counts only the products with the factor, and not the search for scales. */
static void open_feedback_quant(bench_job *job) {
    const weight_format *format = &job->what.weights;
    job->block_cols = format->block_cols;
    job->x = new_input(job, lq_matrix(NULL, job->what.input, job->rows, job->cols));
    job->y = new_tensor(job, lq_matrix(NULL, format->codes, job->rows, job->cols));
    if (format->scales) {
        job->scale = block_scale_view(job, &job->x, 1);
        job->scale.type = format->scales;
        job->scale = new_tensor(job, job->scale);
    }
    job->factor = new_tensor(job, lq_matrix(NULL, LQ_F32, job->cols, job->cols));
    fill_gaussian(&job->factor, 0, 0.01f);
    for (int64_t i = 0; i < job->cols; i++) ((float *)job->factor.data)[i * job->cols + i] = 1;
    job->flops = (double)(job->rows * job->cols * job->cols);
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

/* Gives each row different experts, at random, and returns how many experts are used in all. */
static int64_t choose_experts(bench_job *job) {
    job->expert_ids = new_tensor(job, lq_matrix(NULL, LQ_INT32, job->what.m, CHOSEN_EXPERTS));
    int32_t *ids = job->expert_ids.data;
    int64_t last_row[EXPERT_COUNT] = {0}; /* that chose each expert, counting from 1 */
    int64_t used = 0;
    uint64_t state = 3;
    for (int64_t row = 1; row <= job->what.m; row++) {
        for (int slot = 0; slot < CHOSEN_EXPERTS; slot++, ids++) {
            do *ids = next_random(&state) % EXPERT_COUNT;
            while (last_row[*ids] == row);
            used += !last_row[*ids];
            last_row[*ids] = row;
        }
    }
    return used;
}

static void open_linear(bench_job *job) {
    const bench_case *what = &job->what;
    const weight_format *format = &what->weights;
    int64_t outputs = job->rows, slots = what->variant == EXPERTS ? CHOSEN_EXPERTS : 1;
    job->block_rows = format->block_rows;
    job->block_cols = format->block_cols;

    lq_tensor w = lq_matrix(NULL, format->codes, outputs, job->cols);
    lq_tensor y = lq_matrix(NULL, LQ_F32, what->m, outputs);
    if (what->variant == EXPERTS) {
        w = lq_view(NULL, format->codes, 3, (int64_t[]){EXPERT_COUNT, outputs, job->cols});
        y = lq_view(NULL, LQ_F32, 3, (int64_t[]){what->m, slots, outputs});
        job->rows *= choose_experts(job);
    }
    job->x = new_input(job, w);
    if (format->scales) {
        job->scale = block_scale_view(job, &job->x, job->block_rows);
        job->scale.type = format->scales;
        job->scale = new_scales(job, job->scale, 1);
    }
    if (what->variant == SHIFT) job->offset = new_scales(job, job->scale, 1);
    /* ggml's FP8 has no scales. With ones, it does the same job and can be checked. */
    if (format->codes == LQ_E4M3) fill_gaussian(&job->scale, 1, 0);
    if (what->op == LINEAR_PACK) return;

    job->a = new_input(job, lq_matrix(NULL, what->input, what->m, job->cols));
    job->y = new_tensor(job, y);
    if (what->m > 1 && job->size == IN_CACHE)
        job->flops = 2.0 * (double)(what->m * slots) * (double)(outputs * job->cols);
}

static void open_alone(bench_job *job, const bench_case *what, int size, int64_t rows,
                       int64_t cols) {
    *job = (bench_job){.what = *what, .size = size};
    choose_shape(job, rows, cols);
    if (is_elementwise(what->op))
        open_elementwise(job);
    else if (what->op == FLAT_QUANT)
        open_flat_quant(job);
    else if (what->op == FEEDBACK_QUANT)
        open_feedback_quant(job);
    else if (what->op == MATMUL)
        open_matmul(job);
    else if (what->op == ATTENTION)
        open_attention(job);
    else
        open_linear(job);
}

void job_open(bench_job *job, const bench_case *what, int size, int64_t rows, int64_t cols) {
    open_alone(job, what, size, rows, cols);
    if (!has_ordinary_form(what->variant)) return;

    bench_case ordinary = *what;
    ordinary.variant = NO_VARIANT;
    /* Experts are compared with one dense layer of as many weights, and that layer gets as
     * many rows as the average expert does. */
    if (what->variant == EXPERTS) {
        int64_t used = job->rows / job->x.shape[1];
        ordinary.m = (what->m * CHOSEN_EXPERTS + used / 2) / used;
        rows = job->rows, cols = job->cols;
    }
    job->ordinary = arena_allocate(&job->arena, sizeof *job);
    open_alone(job->ordinary, &ordinary, size, rows, cols);
}

void job_close(bench_job *job) {
    if (job->ordinary) arena_free(&job->ordinary->arena);
    arena_free(&job->arena);
}
