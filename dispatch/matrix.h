/* What FlatQuant and matmul share: their kernel tables, panels and per-thread workspace. */
#ifndef LQ_DISPATCH_MATRIX_H
#define LQ_DISPATCH_MATRIX_H

#include <stdatomic.h>

#include "codecs/scalar.h"
#include "dispatch/check.h"
#include "dispatch/tasks.h"
#include "kernels/matrix/table.h"

const lq_gemm_kernels *lq_gemm_kernels_for(const lq_runner *runner);
const lq_strip_kernels *lq_strip_kernels_for(const lq_runner *runner);
const lq_strip_kernels *lq_bf16_strip_kernels_for(const lq_runner *runner); /* or NULL */
const lq_dot_kernels *lq_dot_kernels_for(const lq_runner *runner, bool both_int4);
const lq_dot_kernels *lq_bf16_dot_kernels_for(const lq_runner *runner); /* or NULL */

static inline int64_t round_up(int64_t count, int64_t step) {
    return divide_up(count, step) * step;
}

/* ---- Panels ---- */

typedef struct lq_panel {
    int64_t col, cols; /* whole vectors, so the last panel may reach past the matrix */
} lq_panel;

/* As few panels as possible cover `cols` columns, and their widths are as even as possible. */
int lq_panel_count(lq_panel_shape shape, int64_t cols);
lq_panel lq_panel_at(lq_panel_shape shape, int64_t cols, int index);

/* ---- Workspace ---- */

/* The first cache line that starts in a buffer. */
static inline uint8_t *first_line(void *data) {
    return (uint8_t *)data + (-(uintptr_t)data & (CACHE_LINE - 1));
}

/* Room to align, `shared` bytes, and then a slot for each thread. SIZE_MAX if that overflows. */
size_t lq_workspace_size(const lq_runner *runner, size_t shared, size_t slot);

/* parallel_for names no threads, so there is one task for each slot, and these take numbered items
 * of work from a queue until it is empty. */
static inline int64_t take_item(atomic_size_t *queue) {
    return (int64_t)atomic_fetch_add_explicit(queue, 1, memory_order_relaxed);
}

/* How many tasks are worth starting for a product of the three sizes, in multiply-adds. */
int64_t lq_useful_tasks(const lq_runner *runner, int64_t rows, int64_t cols, int64_t depth);

#endif
