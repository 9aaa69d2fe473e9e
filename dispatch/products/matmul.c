#include "dispatch/products/matmul.h"

#include <stdatomic.h>

#include "dispatch/products/activations.h"
#include "dispatch/products/gemv.h"
#include "dispatch/products/multiply.h"
#include "dispatch/products/threads.h"
#include "dispatch/workspace.h"

/* The workspace has a fixed size, so a is taken in batches of rows, and those in ranges of columns.
 * Each range after the first adds to y. */
enum {
    MOST_COLS = 4096,
    PREPARED_BYTES = 5 << 18,
    PART_BYTES = 256 << 10, /* of packed codes, unless one panel is larger */
    PANEL_BYTES = MOST_NR * MOST_COLS * sizeof(float),
    /* Each run has a scale of up to four bytes, and a run of codes takes at least eight. */
    PACKED_BYTES = PANEL_BYTES * 3 / 2 + (8 << 10)
};

typedef struct {
    const lq_matmul_call *call;
    uint8_t *prepared;
    lq_slots slots;
    lq_routes routes; /* of the batch */
    lq_part range;    /* of a */

    lq_gemv_plan gemv; /* has no kernel if the batch goes through panels */
    lq_plan plan;
    lq_type packed_type;
    int64_t stride; /* of the prepared rows */

    atomic_int gemv_failed; /* on RISC-V, exchanging an atomic_bool would need libatomic */
} matmul_job;

static int64_t scratch_bytes(void) {
    return max_i64(lq_multiply_scratch_bytes(MC), lq_prepare_scratch_bytes(MOST_COLS));
}

static int64_t slot_bytes(void) {
    return max_i64(scratch_bytes() + PACKED_BYTES + PANEL_BYTES, lq_gemv_scratch_bytes());
}

size_t lq_matmul_room(const lq_runner *runner) {
    int64_t bytes = CACHE_LINE + PREPARED_BYTES + MC * sizeof(lq_segment);
    reserve(&bytes, runner->threads, slot_bytes());
    return bytes > PTRDIFF_MAX - 1 ? SIZE_MAX : (size_t)bytes;
}

static void prepare_rows(void *opaque, int64_t first, int64_t count, uint8_t *slot) {
    const matmul_job *job = opaque;
    const lq_part part = {job->range.row + first, count, job->range.col, job->range.cols, 0};
    uint8_t *to = job->prepared + first * job->stride;
    if (job->gemv.kernel)
        lq_prepare_for_gemv(&job->gemv, &job->call->a, part, to, slot);
    else
        lq_prepare(&job->plan, &job->call->a, part, to, slot);
}

/* Packs a part of w. Codes that the microkernel can't read are decoded a panel at a time first: to
 * bf16, which holds each exactly, or to f32 with their scales. */
static lq_panel_layout pack_part(const matmul_job *job, const lq_operand *w, lq_part part,
                                 uint8_t *packed, uint8_t *decoded) {
    const lq_plan *plan = &job->plan;
    lq_operand form = *w, source = *w;
    form.values.type = job->packed_type;
    /* The scales are either applied in decoding, or packed. */
    if (job->packed_type == LQ_F32) {
        form.scale = (lq_grid){0};
    } else {
        source.scale = (lq_grid){0};
        source.block = (lq_block){INT64_MAX, INT64_MAX};
    }

    const lq_panel_layout layout = lq_lay_out(plan->panels, plan->form, &form, part, 0, false);
    const int64_t nr = plan->panels->nr;
    for (int64_t row = 0; row < part.rows; row += nr) {
        const lq_part panel = {part.row + row, min_i64(nr, part.rows - row), part.col, part.cols,
                               0};
        lq_operand corner = operand_from(*w, panel.row, panel.col);
        if (job->packed_type != w->values.type) {
            corner.values =
                (lq_grid){decoded, bytes_of(job->packed_type, part.cols), job->packed_type};
            lq_decode_part(plan->elementwise, &source, panel, corner.values);
        }
        lq_pack_panel(&layout, &corner, row / nr, packed);
    }
    return layout;
}

static void multiply_by_panels(const matmul_job *job, const uint8_t *prepared, int64_t rows,
                               const lq_operand *w, lq_part item, lq_grid y, uint8_t *slot) {
    /* Several panels together pay only if they then share the columns of a that are in cache. */
    const int64_t nr = job->plan.panels->nr;
    const int64_t panel_bytes = bytes_of(job->packed_type, nr * round_up(item.cols, LONG_RUN));
    const int64_t step = nr * min_i64(lq_plan_schedule(&job->plan, rows).panels,
                                      max_i64(PART_BYTES / panel_bytes, 1));
    uint8_t *packed = slot + scratch_bytes();
    lq_panel_layout layout;
    lq_product p = {&job->plan, &layout, packed, .adds_to_y = item.col > 0, .y_type = LQ_F32};
    for (int64_t row = item.row, end = row + item.rows; row < end; row += step) {
        const lq_part part = {row, min_i64(step, end - row), item.col, item.cols, 0};
        layout = pack_part(job, w, part, packed, packed + PACKED_BYTES);
        /* Whole rows usually lie side by side, so the next ones can be prefetched as one stream. */
        if (item.cols == w->cols && job->packed_type == w->values.type)
            p.upcoming = (uintptr_t)values_at(w, row, 0) + (uintptr_t)(step * w->values.stride);
        p.rows = 0;
        for (int64_t i = 0; i < rows; i++)
            add_row(&p, prepared + i * job->stride, lq_grid_at(y, i, row).data);
        lq_multiply_outputs(&p, 0, part.rows, slot);
    }
}

static void multiply_outputs(void *opaque, lq_segment segment, int64_t first, int64_t count,
                             uint8_t *slot) {
    matmul_job *job = opaque;
    const lq_operand w = matrix_of(&job->call->stack, segment.expert);
    const lq_part item = {first, count, job->range.col, job->range.cols, 0};
    const uint8_t *prepared = job->prepared + segment.first * job->stride;
    const lq_grid y = lq_grid_at(lq_grid_of(&job->call->y), job->range.row + segment.first, 0);
    if (!job->gemv.kernel)
        multiply_by_panels(job, prepared, segment.count, &w, item, y, slot);
    else if (!lq_multiply_by_gemv(&job->gemv, prepared, segment.count, &w, item, y, slot))
        atomic_store_explicit(&job->gemv_failed, true, memory_order_relaxed);
}

static int64_t stride_for(const matmul_job *job, int64_t cols) {
    cols = min_i64(cols, job->call->a.cols);
    return job->gemv.kernel ? lq_gemv_stride(&job->gemv, cols) : prepared_stride(&job->plan, cols);
}

/* Takes as many columns at a time as fit in `room`, and at most `cols`. */
static void run_ranges(matmul_job *job, int64_t first_row, int64_t cols, int64_t room) {
    const lq_matmul_call *c = job->call;
    const int64_t rows = job->routes.row_count;
    while (rows * stride_for(job, cols) > room) cols /= 2;
    for (int64_t col = 0; col < c->a.cols; col += cols) {
        job->range = (lq_part){first_row, rows, col, min_i64(cols, c->a.cols - col), 0};
        job->stride = job->plan.x_stride = stride_for(job, job->range.cols);
        lq_share_rows(&job->slots, rows, job->range.cols, prepare_rows, job);
        lq_share_outputs(&job->slots, &job->routes, c->w.rows, job->range.cols, multiply_outputs,
                         job);
    }
}

/* Multiplies the batch, which ends at row `end`, and empties it. Only the microkernels can redo a
 * sum that overflowed, so they also take over where the GEMV kernel meets one. */
static void run_batch(matmul_job *job, int64_t end, bool by_gemv) {
    const lq_matmul_call *c = job->call;
    if (!job->routes.segment_count) return;
    lq_operand a = c->a;
    a.rows = job->routes.row_count;
    a.values.data = values_at(&a, end - a.rows, 0);
    if (by_gemv) {
        job->gemv = lq_plan_gemv(&c->runner, &a, &c->w);
        lq_report_kernel(&c->runner, job->gemv.kernel->name);
        run_ranges(job, end - a.rows, MOST_GEMV_COLS, MOST_GEMV_A_BYTES);
    }
    if (!by_gemv || atomic_exchange_explicit(&job->gemv_failed, false, memory_order_relaxed)) {
        job->gemv.kernel = NULL;
        job->plan = lq_plan_product(&c->runner, &a, &c->w, job->packed_type,
                                    divide_up(a.rows, job->routes.segment_count), MOST_COLS, false);
        lq_report_variant(&c->runner, &job->plan, job->routes.segments[0].count);
        run_ranges(job, end - a.rows, MOST_COLS, PREPARED_BYTES);
    }
    job->routes.row_count = job->routes.segment_count = 0;
}

void lq_run_matmul(const lq_matmul_call *c, void *workspace) {
    uint8_t *room = aligned_start(workspace);
    matmul_job job = {
        .call = c,
        .prepared = room,
        .slots = {&c->runner, room + PREPARED_BYTES + MC * sizeof(lq_segment), slot_bytes()},
        .routes.segments = (lq_segment *)(room + PREPARED_BYTES),
        .packed_type = lq_plan_packed_type(&c->a, &c->w)};
    lq_operand any_a = c->a;
    any_a.values.data = NULL;
    const lq_gemv_kernel *gemv = lq_plan_gemv(&c->runner, &any_a, &c->w).kernel;
    /* A batch for the GEMV kernel is small enough that whole rows of a fit, so that it reads each
     * row of w in one go. */
    const int64_t gemv_batch =
        min_i64(MOST_GEMV_A_BYTES / bytes_of(LQ_F32, c->a.cols + MOST_STEP), MC);

    int64_t row = 0;
    bool by_gemv = false;
    for (int64_t group = 0; group < c->groups.count; group++) {
        for (int64_t end = lq_group_end(&c->groups, group, row), count; row < end; row += count) {
            count = even_share(end - row, MC);
            const bool is_few = gemv && count <= gemv->most_rows;
            if (is_few != by_gemv || job.routes.row_count + count > (is_few ? gemv_batch : MC))
                run_batch(&job, row, by_gemv);
            by_gemv = is_few;
            lq_add_segments(&job.routes, group, count, MC);
        }
    }
    run_batch(&job, row, by_gemv);
}
