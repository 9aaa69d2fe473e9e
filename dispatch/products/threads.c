#include "dispatch/products/threads.h"

#include "dispatch/products/shares.h"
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
    int64_t outputs, slices_across;
    lq_shares shares;
    atomic_size_t next_share;
} outputs_job;

static void run_share(const outputs_job *j, lq_share share, uint8_t *slot) {
    for (int64_t slice = share.first, count; slice < share.end; slice += count) {
        const int64_t within = slice % j->slices_across, first = within * MOST_NR;
        count = min_i64(j->slices_across - within, share.end - slice);
        j->multiply(j->job, j->routes->segments[slice / j->slices_across], first,
                    min_i64(count * MOST_NR, j->outputs - first), slot);
    }
}

static void run_outputs(void *opaque, int64_t task) {
    outputs_job *j = opaque;
    uint8_t *slot = j->slots->first + task * j->slots->bytes;
    const int64_t count = j->shares.tasks * j->shares.per_part;
    for (int64_t i = task;
         i<count; i = count> j->shares.tasks ? take_items(&j->next_share, 1) : count)
        run_share(j, share_at(&j->shares, i), slot);
}

void lq_share_outputs(const lq_slots *slots, const lq_routes *routes, int64_t outputs, int64_t cols,
                      lq_outputs_task *multiply, void *job) {
    /* Reading a weight costs as much as two multiply-adds. */
    const int64_t work = saturating_product(routes->row_count + 2 * routes->segment_count,
                                            saturating_product(outputs, cols));
    const int64_t across = divide_up(outputs, MOST_NR);
    outputs_job j = {slots,
                     routes,
                     multiply,
                     job,
                     outputs,
                     across,
                     .shares =
                         plan_shares(slots->runner->threads, across * routes->segment_count, work)};
    atomic_init(&j.next_share, (size_t)j.shares.tasks);
    lq_run_tasks(slots->runner, j.shares.tasks, run_outputs, &j);
}
