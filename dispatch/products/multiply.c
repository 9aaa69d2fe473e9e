#include "dispatch/products/multiply.h"

#include "dispatch/products/redo.h"

int64_t lq_multiply_scratch_bytes(int64_t rows) {
    return (int64_t)sizeof(lq_product_scratch) + bytes_of(LQ_F32, (min_i64(rows, MC) + 1) * NC);
}

enum { STREAM_AHEAD = 8192 }; /* in bytes: what memory delivers in twice its latency */

/* Returns whether the microkernel's loop for one row took the panel. */
static bool stream_row(const lq_product *p, int64_t panel, float *sums) {
    const lq_panel_layout *l = p->layout;
    const lq_microkernel *kernel = p->plan->microkernel;
    if (p->rows * p->plan->planes > 1 || !kernel->stream_row || l->block.width != p->plan->run ||
        l->scale.is_shared || l->shift.type)
        return false;
    const uint8_t *codes = codes_at(p, panel, 0);
    const lq_microkernel_call call = {.x = p->x,
                                      .rows = 1,
                                      .cols = padded_cols(p->plan, l->cols),
                                      .run = p->plan->run,
                                      .codes = codes,
                                      .scales = p->matrix + panel_offset(l, &l->scale, panel),
                                      .sums = sums,
                                      .is_first = true,
                                      .ahead = (uintptr_t)codes + STREAM_AHEAD};
    return kernel->stream_row(&call, kernel->weights, l->scale.type);
}

/* Fills the sums of `panels` panels, from panel `first` on. */
static void multiply_panels(const lq_product *p, const lq_blocking *b, int64_t first,
                            int64_t panels, float *sums, lq_product_scratch *s) {
    if (panels == 1 && stream_row(p, first, sums)) return;
    const int64_t cols = p->layout->cols, nr = p->plan->panels->nr;
    for (int64_t col = 0; col < cols; col += b->kc) {
        for (int64_t i = 0; i < panels; i++) {
            lq_microkernel_call call =
                lq_load_panel(p, first + i, col, min_i64(b->kc, cols - col), s);
            call.x = p->x;
            call.rows = p->rows * p->plan->planes;
            call.sums = sums + i * nr;
            call.is_first = col == 0;
            /* Prefetch what the next call will read. That is the next panel; or after the last, the
             * next columns of the first; or after those, the panel that follows these. */
            if (p->upcoming)
                call.ahead = p->upcoming + (uintptr_t)(call.codes - codes_at(p, 0, 0));
            else if (b->streams)
                call.ahead = (uintptr_t)call.codes + STREAM_AHEAD;
            else if (i + 1 < panels)
                call.ahead = (uintptr_t)codes_at(p, first + i + 1, col);
            else
                call.ahead = (uintptr_t)(col + b->kc < cols ? codes_at(p, first, col + b->kc)
                                                            : codes_at(p, first + panels, 0));
            call_microkernel(p->plan->microkernel, b->expands, &call, s);
        }
    }
}

static void finish_rows(const lq_product *p, int64_t first, int64_t count, lq_product_scratch *s) {
    enum { ROWS_AHEAD = 4 };
    const lq_panel_kernels *kernels = p->plan->panels;
    const int64_t planes = p->plan->planes;
    lq_epilogue e = {.factor = p->plan->microkernel->factor,
                     .scales = p->tensor_scales ? p->tensor_scales + bytes_of(LQ_F32, first) : NULL,
                     .bias = p->bias.data || p->adds_to_y ? s->bias : NULL,
                     .type = p->y_type,
                     .count = count};
    if (p->bias.data)
        kernels->widen(p->bias.type, lq_grid_at(p->bias, 0, first).data, count, s->bias);
    for (int64_t row = 0; row < p->rows; row++) {
        e.sums = s->sums + row * planes * NC;
        e.more_sums = planes == 2 ? e.sums + NC : NULL;
        e.later_y = p->y[min_i64(row + ROWS_AHEAD, p->rows - 1)] + bytes_of(e.type, first);
        e.y = p->y[row] + bytes_of(e.type, first);
        if (p->adds_to_y) kernels->widen(e.type, e.y, count, s->bias);
        if (!kernels->finish(&e)) lq_redo_row(p, row, first, &e, s);
    }
}

void lq_multiply_outputs(lq_product *p, int64_t first, int64_t count, uint8_t *scratch) {
    lq_product_scratch *s = (lq_product_scratch *)scratch;
    const int64_t rows = p->rows * p->plan->planes, nr = p->plan->panels->nr;
    const lq_blocking blocking = lq_plan_blocking(p->plan, rows);
    memset(s->carried, 0, sizeof s->carried);
    /* A tile may take one row more than there is. */
    p->x[rows] = p->x[rows - 1];
    for (const int64_t end = first + count; first < end; first += NC) {
        const int64_t outputs = min_i64(NC, end - first), panels = divide_up(outputs, nr);
        /* The epilogue reads whole batches, and without columns no microkernel runs. */
        const int64_t written = p->layout->cols ? panels * nr : 0,
                      read = (panels + panels % 2) * nr;
        for (int64_t row = 0; written < read && row < rows; row++)
            memset(s->sums + row * NC + written, 0, (size_t)bytes_of(LQ_F32, read - written));
        for (int64_t i = 0; i < panels; i += blocking.panels)
            multiply_panels(p, &blocking, first / nr + i, min_i64(blocking.panels, panels - i),
                            s->sums + i * nr, s);
        finish_rows(p, first, outputs, s);
    }
}
