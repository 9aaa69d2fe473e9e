#include "dispatch/tasks.h"

#include "codecs/scalar.h"
#include "dispatch/fp_mode.h"

typedef struct {
    lq_task *volatile task; /* volatile keeps the call opaque, even to link-time optimisation */
    void *job;
} guarded_job;

static void run_guarded(void *job, int64_t index) {
    const guarded_job *guarded = job;
    fp_mode saved = enter_default_fp_mode();
    guarded->task(guarded->job, index);
    restore_fp_mode(&saved);
}

void lq_run_tasks(const lq_runner *runner, int64_t count, lq_task *task, void *job) {
    guarded_job guarded = {task, job};
    if (count > 1 && runner->threads > 1)
        runner->parallel_for(runner->pool, count, run_guarded, &guarded);
    else
        for (int64_t i = 0; i < count; i++) run_guarded(&guarded, i);
}

typedef struct {
    int64_t rows, cols;
    int64_t part_rows, part_cols, parts_across;
    lq_part_task *task;
    void *job;
} split_job;

static void run_part(void *job, int64_t index) {
    const split_job *split = job;
    int64_t row = index / split->parts_across * split->part_rows;
    int64_t col = index % split->parts_across * split->part_cols;
    split->task(split->job, (lq_part){row, min_i64(split->part_rows, split->rows - row), col,
                                      min_i64(split->part_cols, split->cols - col), index});
}

/* The least multiple of `grain` that covers `length` in `parts` pieces. */
static int64_t part_length(int64_t length, int64_t grain, int64_t parts) {
    return grain >= length ? length : divide_up(divide_up(length, grain), parts) * grain;
}

int64_t lq_run_parts(const lq_runner *runner, int64_t rows, int64_t cols, lq_block grain,
                     lq_part_task *task, void *job) {
    /* Waking a thread costs about as much as this many elements. Several parts per thread let the
     * pool balance them. */
    enum { LEAST_ELEMENTS = 1 << 16, PARTS_PER_THREAD = 8, COLUMN_GRAINS = 64 };
    if (!rows || !cols) return 0;
    split_job split = {rows, cols, rows, cols, 1, task, job};
    int64_t count = 1;
    if (runner->threads > 1) {
        int64_t most = min_i64((int64_t)runner->threads * PARTS_PER_THREAD, LQ_MAX_PARTS);
        int64_t wanted = max_i64(min_i64(rows * cols / LEAST_ELEMENTS, most), 1);
        split.part_rows = part_length(rows, grain.height, wanted);
        int64_t parts_down = divide_up(rows, split.part_rows);
        int64_t width = grain.width < COLUMN_GRAINS ? grain.width * COLUMN_GRAINS : grain.width;
        if (width % 2 && width < cols) width *= 2;
        split.part_cols = part_length(cols, width, wanted / parts_down);
        split.parts_across = divide_up(cols, split.part_cols);
        count = parts_down * split.parts_across;
    }
    lq_run_tasks(runner, count, run_part, &split);
    return count;
}
