#include "dispatch/products/plan.h"

#include "dispatch/workspace.h"

static const lq_microkernel *find(const lq_microkernel *list, lq_type weights) {
    for (; list && list->name; list++)
        if (list->weights == weights) return list;
    return NULL;
}

const lq_microkernel *lq_microkernel_for(const lq_runner *runner, lq_type weights) {
    const lq_microkernel *integer = find(runner->registry.integer, weights);
    return integer ? integer : find(runner->registry.floats, weights);
}

/* Codes are exact in bf16, and so are their products. */
static const lq_microkernel *find_bf16_pairs(const lq_runner *runner, const lq_operand *x,
                                             const lq_operand *w, lq_type packed, int64_t rows) {
    enum { LEAST_ROWS = 5 }; /* fewer are bound by decoding the weights */
    const lq_microkernel *pairs = find(runner->registry.bf16_pairs, packed);
    if (!pairs || rows < LEAST_ROWS || is_float(w->values.type) || !x->values.data) return NULL;
    if (!is_float(x->values.type)) return changes_only_at(SHORT_RUN, x) ? pairs : NULL;
    const lq_tile tile = {
        .x = x->values.data, .rows = x->rows, .cols = x->cols, .x_stride = x->values.stride};
    return x->values.type == LQ_BF16 && pairs->accepts(&tile) ? pairs : NULL;
}

lq_plan lq_plan_product(const lq_runner *runner, const lq_operand *x, const lq_operand *w,
                        lq_type packed, int64_t rows, int64_t cols, bool precise) {
    const lq_microkernel *kernel = find_bf16_pairs(runner, x, w, packed, rows);
    if (!kernel) kernel = lq_microkernel_for(runner, packed);
    const int run =
        changes_only_at(LONG_RUN, w) && changes_only_at(LONG_RUN, x) ? LONG_RUN : SHORT_RUN;
    /* An odd number of cache lines keeps the rows of a tile out of each other's sets. */
    const int64_t lines =
        divide_up(divide_up(cols, run) * run_bytes(run, kernel->value_bytes), LINE_BYTES) | 1;
    return (lq_plan){.elementwise = runner->kernels,
                     .panels = runner->registry.panels,
                     .microkernel = kernel,
                     .run = run,
                     .planes =
                         precise && kernel->takes_integers && is_float(x->values.type) ? 2 : 1,
                     .x_stride = lines * LINE_BYTES};
}

lq_blocking lq_plan_blocking(const lq_plan *plan, int64_t rows) {
    enum { STREAMING_ROWS = 4, X_IN_CACHE = 256 << 10 };
    const lq_microkernel *kernel = plan->microkernel;
    const int nr = plan->panels->nr;
    lq_blocking b = {.expands = kernel->expand && rows >= kernel->expand_from};
    b.streams = !b.expands && rows <= STREAMING_ROWS;
    /* The weights that several tiles use must stay in the level-1 cache. */
    const int64_t column_bytes =
        b.expands ? nr * kernel->expanded_bytes : bytes_of(kernel->weights, nr);
    b.kc = b.streams ? MOST_KC : min_i64(EXPANDED_BYTES / column_bytes, MOST_KC);
    b.panels = rows * plan->x_stride <= X_IN_CACHE ? 1 : NC / nr;
    return b;
}

int64_t lq_work_of(int64_t x_rows, int64_t segments, int64_t w_rows, int64_t cols) {
    /* Reading a weight costs as much as multiplying it by two rows. */
    int64_t work;
    if (__builtin_mul_overflow(x_rows + 2 * segments, w_rows, &work) ||
        __builtin_mul_overflow(work, cols, &work))
        return INT64_MAX;
    return work;
}

int64_t lq_plan_tasks(const lq_runner *runner, int64_t work) {
    enum { LEAST_WORK = 1 << 18 }; /* about the cost of waking a thread that spins */
    return tasks_for(runner, work, 1, LEAST_WORK);
}

int64_t lq_plan_item_rows(int64_t w_rows, int64_t segments, int64_t tasks, int64_t work) {
    /* Several items for each task even out their speeds, but each starts with cold streams. */
    enum { LEAST_WORK = 1 << 22, MOST_ITEMS_PER_TASK = 8 };
    const int64_t per_task = max_i64(min_i64(work / tasks / LEAST_WORK, MOST_ITEMS_PER_TASK), 1);
    const int64_t across = tasks == 1 ? 1 : divide_up(per_task * tasks, segments);
    return multiple_of(MOST_NR, divide_up(w_rows, across));
}
