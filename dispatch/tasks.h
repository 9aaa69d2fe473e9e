/* Splitting work into tasks, and running them on the caller's threads. */
#ifndef LQ_DISPATCH_TASKS_H
#define LQ_DISPATCH_TASKS_H

#include "dispatch/backend.h"

/* Runs task(job, i) for each i in [0, count), in the default floating-point mode. Arithmetic on
 * floats belongs inside a task: outside, the caller's mode applies. */
void lq_run_tasks(const lq_runner *runner, int64_t count, lq_task *task, void *job);

/* A task's share of a rectangle. */
typedef struct lq_part {
    int64_t row, rows, col, cols;
    int64_t index; /* in row-major order, below LQ_MAX_PARTS */
} lq_part;

enum { LQ_MAX_PARTS = 256 };

typedef void lq_part_task(void *job, lq_part part);

/* Cuts rows x cols at multiples of `grain`, and runs a task for each part. Returns their number.
 * Columns are cut only if the rows give too few parts, and never inside a packed byte. */
int64_t lq_run_parts(const lq_runner *runner, int64_t rows, int64_t cols, lq_block grain,
                     lq_part_task *task, void *job);

#endif
