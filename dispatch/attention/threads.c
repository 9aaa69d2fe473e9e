/* Attention's tasks. Whether a thread takes whole bundles or single tiles, each query's tiles are
 * merged in order, so its bytes are the same. */
#include "dispatch/attention/worker.h"
#include "dispatch/tasks.h"
#include "dispatch/workspace.h"

typedef struct {
    lq_attention_plan plan;
    uint8_t *shared, *slots;
    atomic_size_t queue;
    int64_t first_tile, tiles; /* of this round */
} attention_job;

static uint8_t *slot_of(const attention_job *job, int64_t task) {
    return job->slots + task * job->plan.layout.slot_bytes;
}

/* ---- Whole bundles ---- */

/* A panel with no open cell still has one tile, in which it starts and ends. */
static int64_t tiles_of(const lq_worker *worker, int64_t panel) {
    const lq_bundle *bundle = &worker->bundle;
    const int64_t end = bundle->first + min_i64((panel + 1) * BLOCK_ROWS, bundle->count);
    const int64_t cells = cells_seen_by(worker->plan->call, (end - 1) / worker->plan->call->group);
    return max_i64(divide_up(cells, TILE_CELLS), 1);
}

static void attend_to_tile(lq_worker *worker, int64_t panel) {
    const lq_attention_plan *plan = worker->plan;
    const lq_bundle *bundle = &worker->bundle;
    const int64_t tiles = tiles_of(worker, panel);
    if (worker->tile >= tiles) return;
    const int64_t first = panel * BLOCK_ROWS, count = panel_queries(bundle, panel);
    const int64_t v_size = plan->call->y.size;
    const lq_attention_sums sums =
        sums_at(worker->slot + plan->layout.sums, bundle_room(plan), v_size, first);
    const lq_attention_sums tile_sums =
        sums_at(worker->slot + plan->layout.tile_sums, MOST_PANEL_QUERIES, v_size, 0);

    const bool is_last = worker->tile == tiles - 1;
    if (is_last) lq_prefetch_queries(plan, bundle, first, count, &plan->call->y);
    if (worker->tile == 0) lq_start_queries(plan, bundle, first, count, sums);
    if (lq_sum_tile(worker, panel, tile_sums)) plan->kernel->merge(sums, tile_sums, count, v_size);
    if (is_last) lq_write_queries(plan, bundle, first, count, sums);
}

static void attend(lq_worker *worker) {
    const int64_t panels = panels_in(&worker->bundle), tiles = tiles_of(worker, panels - 1);
    for (int64_t tile = 0; tile < tiles; tile++) {
        lq_take_tile(worker, tile, tile + 1);
        for (int64_t panel = 0; panel < panels; panel++) attend_to_tile(worker, panel);
    }
}

static void take_bundles(void *argument, int64_t task) {
    attention_job *job = argument;
    lq_worker worker;
    lq_start_worker(&worker, &job->plan, slot_of(job, task));
    for (int64_t index = task; index < job->plan.bundles; index = take_items(&job->queue, 1)) {
        lq_take_bundle(&worker, lq_bundle_at(&job->plan, index));
        attend(&worker);
    }
}

/* ---- Single tiles ---- */

/* A bundle has its sums so far in place 0, and then those of each tile in the round. */
static lq_attention_sums shared_sums(const attention_job *job, int64_t bundle, int64_t place,
                                     int64_t first) {
    const int64_t v_size = job->plan.call->v.rows.size, room = bundle_room(&job->plan);
    const int64_t index = bundle * (job->plan.round_tiles + 1) + place;
    return sums_at(job->shared + index * sums_bytes(room, v_size), room, v_size, first);
}

/* The threads take tiles in turn, so that they share the open ones evenly under any mask. */
static void take_tiles(void *argument, int64_t task) {
    const attention_job *job = argument;
    const lq_attention_plan *plan = &job->plan;
    lq_worker worker;
    lq_start_worker(&worker, &job->plan, slot_of(job, task));
    for (int64_t item = task; item < plan->bundles * job->tiles; item += plan->tasks) {
        const int64_t bundle = item / job->tiles, tile = item % job->tiles;
        lq_take_bundle(&worker, lq_bundle_at(plan, bundle));
        lq_take_tile(&worker, job->first_tile + tile, job->first_tile + tile + plan->tasks);
        for (int64_t panel = 0; panel < panels_in(&worker.bundle); panel++) {
            const lq_attention_sums sums = shared_sums(job, bundle, 1 + tile, panel * BLOCK_ROWS);
            if (lq_sum_tile(&worker, panel, sums)) continue;
            for (int64_t i = 0; i < panel_queries(&worker.bundle, panel); i++)
                sums.maxima[i] = sums.totals[i] = 0;
        }
    }
}

/* Each task merges an equal share of all the bundles' queries. */
static void merge_tiles(void *argument, int64_t task) {
    const attention_job *job = argument;
    const lq_attention_plan *plan = &job->plan;
    const int64_t most = plan->bundle_heads * plan->bundle_queries, all = plan->bundles * most;
    const int64_t start = all * task / plan->tasks, end = all * (task + 1) / plan->tasks;
    for (int64_t index = start / most; index * most < end; index++) {
        const lq_bundle bundle = lq_bundle_at(plan, index);
        const int64_t first = max_i64(start - index * most, 0);
        const int64_t count = min_i64(end - index * most, bundle.heads * bundle.count) - first;
        if (count <= 0) continue;
        const lq_attention_sums sums = shared_sums(job, index, 0, first);
        if (job->first_tile == 0) lq_start_queries(plan, &bundle, first, count, sums);
        for (int64_t tile = 0; tile < job->tiles; tile++)
            plan->kernel->merge(sums, shared_sums(job, index, 1 + tile, first), count,
                                plan->call->v.rows.size);
        if ((job->first_tile + job->tiles) * TILE_CELLS >= plan->call->cells)
            lq_write_queries(plan, &bundle, first, count, sums);
    }
}

void lq_run_attention(const lq_attention_call *call, void *workspace) {
    attention_job job = {.plan = lq_plan_attention(call), .shared = aligned_start(workspace)};
    const lq_attention_plan *plan = &job.plan;
    job.slots = job.shared + plan->layout.shared_bytes;
    lq_report_kernel(&call->runner, plan->name);
    if (!plan->round_tiles) {
        const int64_t tasks = min_i64(plan->tasks, plan->bundles);
        atomic_init(&job.queue, (size_t)tasks);
        lq_run_tasks(&call->runner, tasks, take_bundles, &job);
        return;
    }
    const int64_t tiles = divide_up(call->cells, TILE_CELLS);
    for (; job.first_tile < tiles; job.first_tile += job.tiles) {
        job.tiles = min_i64(tiles - job.first_tile, plan->round_tiles);
        lq_run_tasks(&call->runner, plan->tasks, take_tiles, &job);
        lq_run_tasks(&call->runner, plan->tasks, merge_tiles, &job);
    }
}
