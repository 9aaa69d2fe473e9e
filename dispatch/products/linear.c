#include "dispatch/products/linear.h"

#include "dispatch/products/activations.h"
#include "dispatch/products/multiply.h"
#include "dispatch/products/shares.h"
#include "dispatch/products/threads.h"
#include "dispatch/workspace.h"

typedef struct {
    const lq_linear_call *call;
    lq_plan plan;
    lq_routes routes;
    uint8_t *prepared;
} linear_job;

static lq_plan plan_for(const lq_linear_call *c, const lq_operand *x) {
    const lq_operand *w = &c->packed.w;
    const int64_t rows = divide_up(c->y_rows, max_i64(c->packed.experts, 1));
    lq_plan plan = lq_plan_product(&c->runner, x, w, w->values.type, rows, w->cols, c->precise);
    plan.has_heads = c->packed.layout.head.bytes;
    return plan;
}

static lq_workspace_map map_workspace(const lq_linear_call *c) {
    lq_operand any_x = c->x;
    any_x.values.data = NULL;
    any_x.scale.type = is_float(any_x.values.type) ? LQ_NO_TYPE : LQ_F32;
    const lq_plan plan = plan_for(c, &any_x);
    const int64_t experts = c->packed.experts, sorted = c->packed.is_stack ? c->y_rows : 0;
    const int64_t segments = c->y_rows / (LEAST_SEGMENT_ROWS / 2) + min_i64(experts, c->y_rows);
    lq_workspace_map map = {0};
    map.slot_bytes = max_i64(lq_prepare_scratch_bytes(c->x.cols),
                             lq_multiply_scratch_bytes(min_i64(c->y_rows, MC) * plan.planes));
    map.prepared = reserve(&map.bytes, c->x.rows, plan.planes * plan.x_stride);
    map.y_rows = reserve(&map.bytes, sorted, sizeof(int64_t));
    map.counts = reserve(&map.bytes, experts, sizeof(int64_t));
    map.segments = reserve(&map.bytes, segments, sizeof(lq_segment));
    map.slots = reserve(&map.bytes, c->runner.threads, map.slot_bytes);
    reserve(&map.bytes, 1, CACHE_LINE); /* to align the start */
    return map;
}

size_t lq_linear_room(lq_linear_call *call) {
    if (!call->packed.w.rows || !call->y_rows) return CACHE_LINE;
    call->map = map_workspace(call);
    const int64_t bytes = call->map.bytes;
    return bytes > PTRDIFF_MAX - 1 ? SIZE_MAX : (size_t)bytes;
}

static uint8_t *prepared_row(const linear_job *job, int64_t row) {
    return job->prepared + row * job->plan.planes * job->plan.x_stride;
}

static void prepare_rows(void *opaque, int64_t first, int64_t count, uint8_t *slot) {
    const linear_job *job = opaque;
    const lq_operand *x = &job->call->x;
    lq_prepare(&job->plan, x, (lq_part){first, count, .cols = x->cols}, prepared_row(job, first),
               slot);
}

static void multiply_outputs(void *opaque, lq_segment segment, int64_t first, int64_t count,
                             uint8_t *slot) {
    const linear_job *job = opaque;
    const lq_linear_call *c = job->call;
    lq_product p; /* its lists of rows are too long to clear */
    p.plan = &job->plan;
    p.layout = &c->packed.layout;
    p.matrix = expert_at(&c->packed, segment.expert);
    /* Without columns there are no weights, so even a NaN among these must not reach y. */
    const bool is_scaled = c->packed.has_tensor_scales && p.layout->cols;
    p.tensor_scales = is_scaled ? p.matrix + PACKED_HEADER_BYTES : NULL;
    p.bias = lq_grid_at(lq_grid_of(&c->bias), c->bias.rank == 2 ? segment.expert : 0, 0);
    p.adds_to_y = false;
    p.y_type = c->y.type;
    p.upcoming = 0;
    p.rows = 0;
    const int64_t uses_of_row = c->y_rows / c->x.rows;
    for (int64_t i = segment.first; i < segment.first + segment.count; i++) {
        const int64_t row = job->routes.y_rows ? job->routes.y_rows[i] : i;
        add_row(&p, prepared_row(job, row / uses_of_row), c->y.data + row * c->y.stride);
    }
    lq_multiply_outputs(&p, first, count, slot);
}

static void clear_unrouted_rows(const lq_linear_call *c) {
    const int64_t choices = c->expert_ids.cols;
    for (int64_t row = 0; row < c->y_rows; row++)
        if (lq_index_at(&c->expert_ids, row / choices, row % choices) < 0)
            memset(c->y.data + row * c->y.stride, 0, (size_t)c->y.row_bytes);
}

void lq_run_linear(const lq_linear_call *c, void *workspace) {
    if (!c->y.rows) return;
    const lq_workspace_map map = c->map;
    uint8_t *room = aligned_start(workspace);
    linear_job job = {c, plan_for(c, &c->x), .prepared = room + map.prepared};

    const int64_t most_rows =
        segment_rows(c->runner.threads, c->y.cols, c->y_rows, MC / job.plan.planes);
    job.routes.segments = (lq_segment *)(room + map.segments);
    if (c->packed.is_stack) {
        job.routes.y_rows = (int64_t *)(room + map.y_rows);
        lq_sort_by_expert(&c->expert_ids, c->packed.experts, most_rows,
                          (int64_t *)(room + map.counts), &job.routes);
    } else {
        lq_add_segments(&job.routes, 0, c->y_rows, most_rows);
    }
    if (job.routes.row_count < c->y_rows) clear_unrouted_rows(c);
    if (!job.routes.row_count) return;
    lq_report_variant(&c->runner, &job.plan, job.routes.segments[0].count);

    const lq_slots slots = {&c->runner, room + map.slots, map.slot_bytes};
    lq_share_rows(&slots, c->x.rows, c->x.cols, prepare_rows, &job);
    lq_share_outputs(&slots, &job.routes, c->y.cols, c->x.cols, multiply_outputs, &job);
}
