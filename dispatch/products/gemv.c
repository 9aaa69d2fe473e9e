#include "dispatch/products/gemv.h"

#include "dispatch/products/activations.h"

enum {
    MOST_RUNS = MOST_GEMV_COLS / GEMV_FLOAT_RUN,
    SPARE_RUNS = MOST_STEP / GEMV_FLOAT_RUN - 1, /* that a padded step may reach */
    BAND_ROWS = 16                               /* of w, whose scales are widened together */
};

typedef struct {
    uint8_t a[MOST_GEMV_A_BYTES]; /* being converted, or with w's scales applied */
    float scales[BAND_ROWS * MOST_RUNS + MOST_BATCH];
    float sums[MOST_GEMV_A_ROWS][GEMV_W_ROWS];
    uint8_t tails[GEMV_W_ROWS][MOST_STEP];
    uint16_t values[256];
    uint16_t block_of[MOST_RUNS + SPARE_RUNS];
} scratch_space;

int64_t lq_gemv_scratch_bytes(void) { return round_up(sizeof(scratch_space), CACHE_LINE); }

static bool takes_integers(const lq_gemv_plan *plan) { return plan->kernel->a_type == LQ_INT8; }

static int64_t value_bytes_in(const lq_gemv_plan *plan, int64_t cols) {
    return round_up(cols, MOST_STEP) * plan->form.value_bytes;
}

int64_t lq_gemv_stride(const lq_gemv_plan *plan, int64_t cols) {
    const int64_t scales = takes_integers(plan) ? divide_up(cols, plan->run) : 0;
    return odd_lines(value_bytes_in(plan, cols) + bytes_of(LQ_F32, scales));
}

/* ---- Preparing a ---- */

/* Puts values in the order that the kernel decodes weights in. If `to_size` is larger, they are
 * int8 and get widened. */
INLINE void reorder(const lq_order *order, const uint8_t *from, int64_t size, int64_t count,
                    uint8_t *to, int64_t to_size) {
    for (int64_t step = 0; step < count; step += order->step) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < order->step; i++) {
            const uint8_t *value = from + (step + order->columns[i]) * size;
            const int16_t widened = (int16_t)(int8_t)*value;
            memcpy(to + (step + i) * to_size, to_size == size ? value : (const void *)&widened,
                   to_size);
        }
    }
}

/* Writes a row of a in the kernel's type. Integers leave their scales behind. */
static void convert_row(const lq_gemv_plan *plan, const lq_operand *a, lq_part row, uint8_t *to) {
    const lq_type type = plan->kernel->a_type;
    const uint8_t *from = values_at(a, row.row, row.col);
    if (a->values.type == type) {
        memcpy(to, from, (size_t)bytes_of(type, row.cols));
    } else if (type == LQ_F32 && a->scale.type) {
        lq_decode_part(plan->elementwise, a, row, (lq_grid){to, 0, LQ_F32});
    } else if (type == LQ_F32) {
        plan->panels->widen(a->values.type, from, row.cols, (float *)to);
    } else { /* int4 to int8 */
        uint8_t *widened = to + MOST_GEMV_COLS;
        plan->panels->widen(a->values.type, from, row.cols, (float *)widened);
        plan->elementwise->convert(&(lq_tile){widened, to, 1, row.cols, .from = LQ_F32, .to = type},
                                   &(lq_conversion){FORMULA_ENCODE, .block = {1, row.cols}});
    }
}

void lq_prepare_for_gemv(const lq_gemv_plan *plan, const lq_operand *a, lq_part part, uint8_t *to,
                         uint8_t *scratch) {
    scratch_space *s = (scratch_space *)scratch;
    const lq_order order = plan->form.order;
    const int64_t size = bytes_of(plan->kernel->a_type, 1), padded = round_up(part.cols, MOST_STEP);
    for (int64_t i = 0; i < part.rows; i++, to += lq_gemv_stride(plan, part.cols)) {
        convert_row(plan, a, (lq_part){part.row + i, 1, part.col, part.cols, 0}, s->a);
        memset(s->a + part.cols * size, 0, (size_t)((padded - part.cols) * size));
        if (size == 1 && plan->form.value_bytes == 1) reorder(&order, s->a, 1, padded, to, 1);
        if (size == 1 && plan->form.value_bytes == 2) reorder(&order, s->a, 1, padded, to, 2);
        if (size == 2) reorder(&order, s->a, 2, padded, to, 2);
        if (size == 4) reorder(&order, s->a, 4, padded, to, 4);
        if (!takes_integers(plan)) continue;

        widen_row_scales(plan->panels, a, part.row + i, part, s->scales);
        lq_block_cursor blocks = cursor_at(part.col, a->block.width, plan->run);
        float *scales = (float *)(to + value_bytes_in(plan, part.cols));
        for (int64_t col = 0; col < part.cols; col += plan->run)
            *scales++ = s->scales[next_block(&blocks)];
    }
}

/* ---- Multiplying ---- */

/* Where w's scales are applied. The usual layouts of 8-bit weights spare the kernel that work. */
typedef enum {
    SCALE_IN_KERNEL,
    SCALE_A,   /* tall blocks: once for all the rows of a block */
    SCALE_SUMS /* one scale for each row */
} scaling;

typedef struct {
    const lq_gemv_plan *plan;
    const lq_operand *w;
    lq_part part;
    lq_grid y;
    scratch_space *scratch;
    scaling scaling;
    lq_gemv_call call;
    const float *row_scales[GEMV_W_ROWS];
    bool is_finite;
} gemv_job;

static scaling choose_scaling(const lq_gemv_plan *plan, const lq_operand *w) {
    enum { TALL = 64 };
    if (!plan->kernel->scale_runs || format_of(w->values.type).bits == 4) return SCALE_IN_KERNEL;
    if (w->block.width >= w->cols) return SCALE_SUMS;
    /* No band may lie in two blocks. */
    return w->block.height >= TALL && w->block.height % BAND_ROWS == 0 ? SCALE_A : SCALE_IN_KERNEL;
}

/* Each of a call's rows of w is read as a stream, which carries on in the same row of the next
 * call. */
static lq_lookahead plan_lookahead(const lq_operand *w, int64_t cols) {
    enum { AHEAD = 3072 }; /* enough for memory, and little of the level-1 cache */
    const int64_t bytes = bytes_of(w->values.type, cols), next = GEMV_W_ROWS * w->values.stride;
    const int64_t along = AHEAD % bytes, first = AHEAD / bytes * next + along;
    return (lq_lookahead){bytes - along, first, first + next - bytes};
}

static void decode_every_code(const lq_kernels *kernels, lq_type type, uint16_t *values) {
    uint8_t codes[256];
    for (int i = 0; i < 256; i++) codes[i] = (uint8_t)i;
    const lq_tile tile = {codes, (uint8_t *)values, 1, sizeof codes, .from = type, .to = LQ_BF16};
    kernels->convert(&tile, &(lq_conversion){FORMULA_DECODE, .block = {1, tile.cols}});
}

/* A short last step reads a copy that is padded with code 0, which is zero in every format. */
static void multiply_tail(const gemv_job *job, lq_gemv_call call) {
    const int64_t start = call.cols, run = start / call.run;
    memset(job->scratch->tails, 0, sizeof job->scratch->tails);
    for (int r = 0; r < GEMV_W_ROWS; r++)
        call.w[r] = memcpy(job->scratch->tails[r], call.w[r] + bytes_of(call.weights, start),
                           (size_t)bytes_of(call.weights, job->part.cols - start));
    call.cols = job->plan->form.order.step;
    call.a += start * job->plan->form.value_bytes;
    call.block_of += run;
    call.a_scales += bytes_of(LQ_F32, run);
    job->plan->kernel->multiply(&call);
}

static void store_sums(gemv_job *job, int64_t row, int64_t rows) {
    for (int64_t i = 0; i < job->call.a_rows; i++) {
        uint8_t *y = job->y.data + i * job->y.stride + bytes_of(LQ_F32, row);
        for (int64_t r = 0; r < rows; r++, y += sizeof(float)) {
            float sum = job->call.sums[i][r], earlier = 0;
            if (job->scaling == SCALE_SUMS) sum *= *job->row_scales[r];
            if (job->part.col) memcpy(&earlier, y, sizeof earlier);
            sum += earlier;
            job->is_finite &= __builtin_isfinite(sum) != 0;
            memcpy(y, &sum, sizeof sum);
        }
        memset(job->call.sums[i], 0, sizeof *job->call.sums);
    }
}

/* With too few rows of w, the last is repeated. */
static void multiply_rows(gemv_job *job, int64_t row, int64_t rows, const float *const *scales) {
    for (int r = 0; r < GEMV_W_ROWS; r++) {
        job->call.w[r] = values_at(job->w, row + min_i64(r, rows - 1), job->part.col);
        job->row_scales[r] = scales[min_i64(r, rows - 1)];
    }
    if (job->call.cols) job->plan->kernel->multiply(&job->call);
    if (job->call.cols < job->part.cols) multiply_tail(job, job->call);
    store_sums(job, row, rows);
}

/* Points scales[r] at those of each row of a band, and prefetches the next band's. */
static void load_band_scales(const gemv_job *job, int64_t row, int64_t rows, const float **scales) {
    const lq_operand *w = job->w;
    const int64_t height = w->block.height, width = w->block.width;
    const int64_t down = blocks_touched(row, rows, height);
    const int64_t across = blocks_touched(job->part.col, job->part.cols, width);
    const lq_grid grid =
        lq_grid_at(w->scale, quotient_of(row, height), quotient_of(job->part.col, width));
    /* Rows of scales are often very short, so those without gaps are widened together. */
    const int64_t together = grid.stride == bytes_of(grid.type, across) ? down : 1;
    float *widened = job->scratch->scales;
    for (int64_t i = 0; i < down; i += together) {
        const uint8_t *first = lq_grid_at(grid, i, 0).data;
        job->plan->panels->widen(grid.type, first, together * across, widened + i * across);
        prefetch_to_level_2((uintptr_t)first + (uintptr_t)grid.stride * BAND_ROWS,
                            bytes_of(grid.type, together * across));
    }
    for (int64_t r = 0; r < rows; r++)
        scales[r] = widened + (blocks_touched(row, r + 1, height) - 1) * across;
}

static void multiply_bands(gemv_job *job, const uint8_t *prepared) {
    const lq_gemv_call *call = &job->call;
    const float *scales[BAND_ROWS];
    const int64_t first = job->part.row, end = first + job->part.rows;
    for (int64_t row = first; row < end; row += BAND_ROWS) {
        const int64_t rows = min_i64(BAND_ROWS, end - row);
        if (job->scaling != SCALE_A || row == first || row % job->w->block.height == 0) {
            load_band_scales(job, row, rows, scales);
            for (int64_t i = 0; job->scaling == SCALE_A && i < call->a_rows; i++)
                job->plan->kernel->scale_runs(prepared + i * call->a_stride,
                                              job->scratch->a + i * call->a_stride, job->part.cols,
                                              scales[0], call->block_of);
        }
        for (int64_t r = 0; r < rows; r += GEMV_W_ROWS)
            multiply_rows(job, row + r, min_i64(GEMV_W_ROWS, rows - r), scales + r);
    }
}

bool lq_multiply_by_gemv(const lq_gemv_plan *plan, const uint8_t *prepared, int64_t rows,
                         const lq_operand *w, lq_part part, lq_grid y, uint8_t *scratch) {
    scratch_space *s = (scratch_space *)scratch;
    const lq_type type = w->values.type;
    if (format_of(type).bits == 8 && !is_integer(type))
        decode_every_code(plan->elementwise, type, s->values);
    memset(s->sums, 0, sizeof s->sums);
    lq_block_cursor blocks = cursor_at(part.col, w->block.width, plan->run);
    for (int64_t i = 0, runs = divide_up(part.cols, plan->run); i < runs + SPARE_RUNS; i++)
        s->block_of[i] = i < runs ? (uint16_t)next_block(&blocks) : s->block_of[i - 1];

    gemv_job job = {plan, w, part, y, s, choose_scaling(plan, w), .is_finite = true};
    job.call = (lq_gemv_call){.weights = type,
                              .scales = job.scaling == SCALE_IN_KERNEL ? job.row_scales : NULL,
                              .block_of = s->block_of,
                              .cols = part.cols - part.cols % plan->form.order.step,
                              .a = job.scaling == SCALE_A ? s->a : prepared,
                              .a_rows = rows,
                              .a_stride = lq_gemv_stride(plan, part.cols),
                              .sums = s->sums,
                              .ahead = plan_lookahead(w, part.cols),
                              .values = s->values,
                              .run = plan->run,
                              .a_scales = prepared + value_bytes_in(plan, part.cols)};
    multiply_bands(&job, prepared);
    return job.is_finite;
}
