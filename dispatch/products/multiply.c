#include "dispatch/products/multiply.h"

#include "dispatch/products/redo.h"

int64_t lq_multiply_scratch_bytes(int64_t rows) {
    return (int64_t)sizeof(lq_product_scratch) +
           bytes_of(LQ_F32, (min_i64(rows, MC) + 1) * SUMS_STRIDE);
}

/* Points a call at what the next one will read. That is the next panel; or after the last, the next
 * columns of the first; or after those, the panel that follows these. */
static void aim_prefetch(const lq_product *p, const lq_schedule *b, int64_t first, int64_t panels,
                         int64_t i, int64_t col, lq_microkernel_call *call) {
    const lq_panel_layout *l = p->layout;
    const int64_t here = column_offset(l, first + i, col);
    int64_t next = column_offset(l, first + panels, 0);
    if (b->streams)
        next = here + l->head.bytes + STREAM_AHEAD;
    else if (i + 1 < panels)
        next = here + l->codes.panel_bytes;
    else if (b->kc < l->cols - col)
        next = column_offset(l, first, col + b->kc);
    call->ahead = p->upcoming ? p->upcoming + (uintptr_t)(here - l->codes.offset)
                              : (uintptr_t)p->matrix + (uintptr_t)next;
    call->fans = b->streams && p->plan->fans && !p->upcoming;
    call->ahead_end = call->ahead + (uintptr_t)(column_offset(l, 0, b->kc) - l->codes.offset);
}

/* Fills the sums of `panels` panels, from panel `first` on. */
static void multiply_panels(const lq_product *p, const lq_schedule *b, int64_t first,
                            int64_t panels, float *sums, lq_product_scratch *s) {
    const int64_t cols = p->layout->cols, nr = p->plan->panels->nr;
    for (int64_t col = 0; col < cols; col += b->kc) {
        for (int64_t i = 0; i < panels; i++) {
            lq_microkernel_call call =
                lq_load_panel(p, first + i, col, min_i64(b->kc, cols - col), b, s);
            call.x = p->x;
            call.rows = p->rows * p->plan->planes;
            call.sums = sums + i * nr;
            call.is_first = col == 0;
            aim_prefetch(p, b, first, panels, i, col, &call);
            b->variant->multiply(&call);
        }
    }
}

/* The same for a few rows and panels with heads. Each call takes a whole panel, so a small layer's
 * calls are short, and are set up only once. */
static void stream_panels(const lq_product *p, const lq_schedule *b, int64_t first, int64_t panels,
                          lq_product_scratch *s) {
    lq_microkernel_call call = lq_load_panel(p, first, 0, p->layout->cols, b, s);
    call.x = p->x;
    call.rows = p->rows * p->plan->planes;
    call.is_first = true;
    call.ahead_end = UINTPTR_MAX;
    call.fans = p->plan->fans;
    for (int64_t i = 0; i < panels; i++, call.codes += p->layout->codes.panel_bytes) {
        call.sums = s->sums + i * p->plan->panels->nr;
        call.ahead = (uintptr_t)call.codes + STREAM_AHEAD;
        b->variant->multiply(&call);
    }
}

static void finish_rows(const lq_product *p, int64_t first, int64_t count, lq_product_scratch *s) {
    enum { ROWS_AHEAD = 4 };
    const lq_panel_kernels *kernels = p->plan->panels;
    const int64_t planes = p->plan->planes;
    lq_epilogue e = {.factor = p->plan->form.factor,
                     .scales = p->tensor_scales ? p->tensor_scales + bytes_of(LQ_F32, first) : NULL,
                     .bias = p->bias.data || p->adds_to_y ? s->bias : NULL,
                     .type = p->y_type,
                     .count = count};
    if (p->bias.data)
        kernels->widen(p->bias.type, lq_grid_at(p->bias, 0, first).data, count, s->bias);
    for (int64_t row = 0; row < p->rows; row++) {
        e.sums = s->sums + row * planes * SUMS_STRIDE;
        e.more_sums = planes == 2 ? e.sums + SUMS_STRIDE : NULL;
        e.later_y = p->y[min_i64(row + ROWS_AHEAD, p->rows - 1)] + bytes_of(e.type, first);
        e.y = p->y[row] + bytes_of(e.type, first);
        if (p->adds_to_y) kernels->widen(e.type, e.y, count, s->bias);
        if (!kernels->finish(&e)) lq_redo_row(p, row, first, &e, s);
    }
}

void lq_multiply_outputs(lq_product *p, int64_t first, int64_t count, uint8_t *scratch) {
    lq_product_scratch *s = (lq_product_scratch *)scratch;
    const int64_t rows = p->rows * p->plan->planes, nr = p->plan->panels->nr;
    const lq_schedule schedule = lq_plan_schedule(p->plan, rows);
    memset(s->carried, 0, sizeof s->carried);
    /* A strip may take one row more than there is. */
    p->x[rows] = p->x[rows - 1];
    for (const int64_t end = first + count; first < end; first += NC) {
        const int64_t outputs = min_i64(NC, end - first), panels = divide_up(outputs, nr);
        /* The epilogue reads whole batches, and without columns no microkernel runs. */
        const int64_t written = p->layout->cols ? panels * nr : 0,
                      read = (panels + panels % 2) * nr;
        for (int64_t row = 0; written < read && row < rows; row++)
            memset(s->sums + row * SUMS_STRIDE + written, 0,
                   (size_t)bytes_of(LQ_F32, read - written));
        if (schedule.streams && schedule.reads_heads) {
            stream_panels(p, &schedule, first / nr, panels, s);
        } else {
            for (int64_t i = 0; i < panels; i += schedule.panels)
                multiply_panels(p, &schedule, first / nr + i, min_i64(schedule.panels, panels - i),
                                s->sums + i * nr, s);
        }
        finish_rows(p, first, outputs, s);
    }
}
