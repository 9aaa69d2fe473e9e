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
    int64_t outputs, share;
    atomic_size_t queue;
} outputs_job;

/* A task's first item is its own, which keeps a small layer in the same core's cache. */
static void run_outputs(void *opaque, int64_t task) {
    outputs_job *j = opaque;
    const int64_t across = divide_up(j->outputs, j->share);
    for (int64_t item = task; item < j->routes->segment_count * across;
         item = next_item(&j->queue)) {
        const int64_t first = item % across * j->share;
        j->multiply(j->job, j->routes->segments[item / across], first,
                    min_i64(j->share, j->outputs - first),
                    j->slots->first + task * j->slots->bytes);
    }
}

void lq_share_outputs(const lq_slots *slots, const lq_routes *routes, int64_t outputs, int64_t cols,
                      lq_outputs_task *multiply, void *job) {
    /* Work is counted in multiply-adds, and reading a weight costs as much as two. A task must
     * outweigh waking its thread. Several items for each even out the threads' speeds, but every
     * item starts with cold streams. */
    enum { LEAST_IN_TASK = 1 << 18, LEAST_IN_ITEM = 1 << 22, MOST_ITEMS_PER_TASK = 8 };
    const int64_t work = saturating_product(routes->row_count + 2 * routes->segment_count,
                                            saturating_product(outputs, cols));
    const int64_t tasks = tasks_for(slots->runner, work, 1, LEAST_IN_TASK);
    const int64_t per_task = max_i64(min_i64(work / tasks / LEAST_IN_ITEM, MOST_ITEMS_PER_TASK), 1);
    const int64_t items = tasks == 1 ? 1 : tasks * per_task;
    const int64_t across = divide_up(items, routes->segment_count);
    outputs_job j = {slots,        routes,  multiply,
                     job,          outputs, multiple_of(MOST_NR, divide_up(outputs, across)),
                     (size_t)tasks};
    lq_run_tasks(slots->runner, tasks, run_outputs, &j);
}
