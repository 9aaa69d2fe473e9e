#include "dispatch/products/threads.h"

#include "dispatch/workspace.h"

static int64_t saturating_product(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

typedef struct {
    const lq_slots *slots;
    lq_rows_task *prepare;
    void *job;
    int64_t rows, share;
} rows_job;

static void run_rows(void *opaque, int64_t task) {
    const rows_job *j = opaque;
    const int64_t first = task * j->share;
    j->prepare(j->job, first, min_i64(j->share, j->rows - first),
               j->slots->first + task * j->slots->bytes);
}

void lq_share_rows(const lq_slots *slots, int64_t rows, int64_t cols, lq_rows_task *prepare,
                   void *job) {
    enum { LEAST_VALUES = 1 << 15 };
    const int64_t tasks = tasks_for(slots->runner, rows, cols, LEAST_VALUES);
    rows_job j = {slots, prepare, job, rows, divide_up(rows, tasks)};
    lq_run_tasks(slots->runner, divide_up(rows, j.share), run_rows, &j);
}

typedef struct {
    const lq_slots *slots;
    const lq_routes *routes;
    lq_outputs_task *multiply;
    void *job;
    int64_t outputs;
    /* The work is a series of slices, each of which is MOST_NR outputs of one segment. A task takes
     * a share of several slices at a time. */
    int64_t slices_across, slices, least_slices, tasks;
    atomic_size_t next_slice;
} outputs_job;

/* Shares start large, for long streams, and shrink so that the threads end together. */
static int64_t share_from(const outputs_job *j, int64_t slice) {
    return max_i64((j->slices - slice) / (2 * j->tasks), j->least_slices);
}

static void run_slices(const outputs_job *j, int64_t slice, int64_t count, uint8_t *slot) {
    for (const int64_t end = min_i64(slice + count, j->slices); slice < end; slice += count) {
        const int64_t within = slice % j->slices_across, first = within * MOST_NR;
        count = min_i64(j->slices_across - within, end - slice);
        j->multiply(j->job, j->routes->segments[slice / j->slices_across], first,
                    min_i64(count * MOST_NR, j->outputs - first), slot);
    }
}

/* A task's first share is its own, which keeps a small layer in the same core's cache. */
static void run_outputs(void *opaque, int64_t task) {
    outputs_job *j = opaque;
    uint8_t *slot = j->slots->first + task * j->slots->bytes;
    run_slices(j, task * share_from(j, 0), share_from(j, 0), slot);
    for (;;) {
        const int64_t next = (int64_t)atomic_load_explicit(&j->next_slice, memory_order_relaxed);
        if (next >= j->slices) return;
        const int64_t count = share_from(j, next);
        run_slices(j, take_items(&j->next_slice, count), count, slot);
    }
}

void lq_share_outputs(const lq_slots *slots, const lq_routes *routes, int64_t outputs, int64_t cols,
                      lq_outputs_task *multiply, void *job) {
    /* Work is counted in multiply-adds, and reading a weight costs as much as two. A task must
     * outweigh waking its thread, and a share the cold start of its streams. */
    enum { LEAST_IN_TASK = 1 << 18, LEAST_IN_SHARE = 1 << 22 };
    const int64_t work = saturating_product(routes->row_count + 2 * routes->segment_count,
                                            saturating_product(outputs, cols));
    outputs_job j = {.slots = slots,
                     .routes = routes,
                     .multiply = multiply,
                     .job = job,
                     .outputs = outputs,
                     .slices_across = divide_up(outputs, MOST_NR)};
    j.slices = j.slices_across * routes->segment_count;
    j.tasks = min_i64(tasks_for(slots->runner, work, 1, LEAST_IN_TASK), j.slices);
    const int64_t shares_per_task = j.tasks == 1 ? 1 : max_i64(work / j.tasks / LEAST_IN_SHARE, 1);
    j.least_slices = divide_up(j.slices, j.tasks * shares_per_task);
    atomic_init(&j.next_slice, (size_t)(j.tasks * share_from(&j, 0)));
    lq_run_tasks(slots->runner, j.tasks, run_outputs, &j);
}
