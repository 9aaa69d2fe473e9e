#include "weights.h"

#include "runner.h"
#include "types.h"

#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* A task packs about so many bytes. The caller hears of them after each round of tasks. */
enum { TASK_BYTES = 256 << 10, MOST_TASK_ROWS = 1024, ROUND_TASKS = 32 };
/* llama.cpp gives no thread count while it loads. More than these would wait for memory. */
enum { MOST_THREADS = 8 };

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

bool can_pack(const struct ggml_tensor *w) {
    return quantised_type(w->type) && w->op == GGML_OP_NONE && !w->view_src && w->ne[3] == 1 &&
           !ggml_is_empty(w) && ggml_is_contiguous(w);
}

/* Some rows of one of w's matrices. An expert's have a first axis of 1. */
static lq_tensor some_rows(const struct ggml_tensor *w, const void *data, lq_type type,
                           int64_t rows, int64_t cols) {
    return w->ne[2] > 1 ? lq_view(data, type, 3, (int64_t[]){1, rows, cols})
                        : lq_matrix(data, type, rows, cols);
}

/* ggml's FP8 is bare codes, so each row is given a scale of 1. */
static bool needs_scales(const struct ggml_tensor *w) { return w->type == GGML_TYPE_F8_E4M3; }

static lq_linear_pack_options pack_options(const struct ggml_tensor *w) {
    lq_linear_pack_options options = LQ_LINEAR_PACK_DEFAULTS;
    if (needs_scales(w)) options.w_col_block_size = 0;
    options.experts = w->ne[2] > 1 ? w->ne[2] : 0;
    options.rows = w->ne[1];
    return options;
}

size_t packed_size(const struct ggml_tensor *w) {
    lq_tensor codes = some_rows(w, NULL, quantised_type(w->type), w->ne[1], w->ne[0]);
    lq_tensor scales = some_rows(w, NULL, LQ_F32, w->ne[1], 1);
    lq_linear_pack_options options = pack_options(w);
    return lq_linear_packed_size(NULL, &codes, needs_scales(w) ? &scales : NULL, NULL, NULL,
                                 &options, NULL);
}

/* ---- Packing --------------------------------------------------------------------------------- */

typedef struct packing {
    const struct ggml_tensor *w;
    const char *blocks;
    lq_buffer packed;
    int64_t task_rows, tasks_per_matrix;
    int64_t first_task; /* of this round */
    atomic_bool has_failed;
    lq_error *error;
} packing;

static size_t offset_of_task(const packing *job, int64_t task) {
    return task / job->tasks_per_matrix * job->w->nb[2] +
           task % job->tasks_per_matrix * job->task_rows * job->w->nb[1];
}

static void pack_rows(void *argument, int64_t index) {
    packing *job = argument;
    const struct ggml_tensor *w = job->w;
    int64_t task = job->first_task + index;
    lq_linear_pack_options options = pack_options(w);
    options.first_expert = task / job->tasks_per_matrix;
    options.first_row = task % job->tasks_per_matrix * job->task_rows;
    int64_t rows = least(job->task_rows, w->ne[1] - options.first_row);

    float ones[MOST_TASK_ROWS];
    for (int64_t row = 0; row < rows; row++) ones[row] = 1;
    lq_tensor scales = some_rows(w, ones, LQ_F32, rows, 1);
    lq_tensor codes = some_rows(w, job->blocks + offset_of_task(job, task), quantised_type(w->type),
                                rows, w->ne[0]);
    lq_error error;
    if (lq_linear_pack(NULL, &codes, needs_scales(w) ? &scales : NULL, NULL, NULL, job->packed,
                       &options, &error) &&
        !atomic_exchange(&job->has_failed, true))
        *job->error = error;
}

bool pack_weights(const struct ggml_tensor *w, const void *blocks, lq_buffer packed,
                  blocks_read *on_read, lq_error *error) {
    packing job = {.w = w, .blocks = blocks, .packed = packed, .error = error};
    int64_t steps = TASK_BYTES / (LQ_LINEAR_ROW_STEP * (int64_t)w->nb[1]) + 1;
    job.task_rows = least(steps * LQ_LINEAR_ROW_STEP, MOST_TASK_ROWS);
    job.tasks_per_matrix = (w->ne[1] + job.task_rows - 1) / job.task_rows;
    lq_context context = LQ_CONTEXT_DEFAULTS;
    use_threads(&context, (int)least(omp_get_max_threads(), MOST_THREADS));

    for (int64_t left = job.tasks_per_matrix * w->ne[2]; left > 0 && !job.has_failed;) {
        int64_t count = least(left, ROUND_TASKS);
        size_t start = offset_of_task(&job, job.first_task);
        if (context.parallel_for && count > 1)
            context.parallel_for(context.pool, count, pack_rows, &job);
        else
            for (int64_t i = 0; i < count; i++) pack_rows(&job, i);
        job.first_task += count;
        left -= count;
        if (on_read) on_read(job.blocks + start, offset_of_task(&job, job.first_task) - start);
    }
    return !job.has_failed;
}

/* ---- Unpacking ------------------------------------------------------------------------------- */

/* `first` counts through all the experts' rows, but the `count` rows must belong to one expert. */
static void unpack_rows(const struct ggml_tensor *w, lq_buffer packed, int64_t first, int64_t count,
                        void *blocks) {
    lq_tensor rows = some_rows(w, blocks, quantised_type(w->type), count, w->ne[0]);
    lq_linear_unpack_options options = LQ_LINEAR_UNPACK_DEFAULTS;
    options.first_expert = first / w->ne[1];
    options.first_row = first % w->ne[1];
    lq_error error;
    if (lq_linear_unpack(NULL, packed, &rows, NULL, NULL, NULL, &options, &error))
        GGML_ABORT("lanequant: can't unpack %s: %s", w->name, error.message);
}

static void unpack_part_of_row(const struct ggml_tensor *w, lq_buffer packed, void *blocks,
                               int64_t offset, int64_t size) {
    int64_t row_bytes = (int64_t)w->nb[1];
    char *row = malloc(row_bytes);
    if (!row) GGML_ABORT("lanequant: no memory to unpack %s", w->name);
    unpack_rows(w, packed, offset / row_bytes, 1, row);
    memcpy(blocks, row + offset % row_bytes, size);
    free(row);
}

void unpack_weights(const struct ggml_tensor *w, lq_buffer packed, void *blocks, size_t offset,
                    size_t size) {
    int64_t row_bytes = (int64_t)w->nb[1], end = (int64_t)(offset + size);
    for (int64_t at = (int64_t)offset, bytes; at < end; at += bytes) {
        char *to = (char *)blocks + (at - offset);
        int64_t row = at / row_bytes;
        int64_t rows = least((end - at) / row_bytes, w->ne[1] - row % w->ne[1]);
        if (rows && at % row_bytes == 0) {
            bytes = rows * row_bytes;
            unpack_rows(w, packed, row, rows, to);
        } else {
            bytes = least((row + 1) * row_bytes, end) - at;
            unpack_part_of_row(w, packed, to, at, bytes);
        }
    }
}
