#include "dispatch/products/multiply.h"

#include <math.h>

#include "dispatch/workspace.h"

/* A call of the microkernel can touch a further block at either end, and widen_scales one more. */
enum { MOST_BLOCKS = MOST_KC / SHORT_RUN + 4, MOST_BATCH = 2 * MOST_NR };

typedef struct {
    uint8_t expanded[EXPANDED_BYTES];
    float scales[MOST_BLOCKS * MOST_NR], shifts[MOST_BLOCKS * MOST_NR];
    float shared[(MOST_BLOCKS + MOST_BATCH) / 16 * 16];
    int32_t carried[MOST_MR * MOST_NR];
    float bias[NC];
    float sums[]; /* rows of NC */
} scratch_space;

int64_t lq_multiply_scratch_bytes(int64_t rows) {
    return (int64_t)sizeof(scratch_space) + bytes_of(LQ_F32, (min_i64(rows, MC) + 1) * NC);
}

/* ---- One panel ---- */

/* Returns some blocks of a panel's scales or shifts, as the microkernel takes them. */
static const uint8_t *widen_blocks(const lq_product *p, const lq_plane *plane, int64_t panel,
                                   int64_t first, int64_t count, float *to, scratch_space *s) {
    const lq_layout *l = p->layout;
    const int64_t nr = l->kernels->nr;
    if (plane->is_shared) {
        const int64_t row =
            plane->offset + quotient(panel * nr, l->block.height) * plane->padded_bytes;
        l->kernels->widen(plane->type, p->matrix + row + bytes_of(plane->type, first), count,
                          s->shared);
        l->kernels->repeat(s->shared, count, to);
        return (const uint8_t *)to;
    }
    const int64_t before = format_of(plane->type).bits == 8 ? first % 2 : 0;
    const uint8_t *from =
        p->matrix + panel_offset(l, plane, panel) + bytes_of(plane->type, (first - before) * nr);
    l->kernels->widen_scales(plane->type, from, before + count, to);
    return (const uint8_t *)(to + before * nr);
}

static const uint8_t *codes_at(const lq_product *p, int64_t panel, int64_t col) {
    const lq_layout *l = p->layout;
    return p->matrix + panel_offset(l, &l->codes, panel) +
           bytes_of(l->codes.type, col * l->kernels->nr);
}

/* Codes and prepared rows are both padded to this. */
static int64_t padded_cols(const lq_plan *plan, int64_t cols) {
    const int64_t step = min_i64(plan->run, LONG_RUN);
    return (cols + step - 1) & -step;
}

/* The weights' side of a call of the microkernel. */
static lq_microkernel_call load_panel(const lq_product *p, int64_t panel, int64_t col, int64_t cols,
                                      scratch_space *s) {
    const lq_layout *l = p->layout;
    const int run = p->plan->run;
    const int64_t width = l->scale.type ? l->block.width : INT64_MAX, start = l->first_col + col;
    lq_microkernel_call call = {.x_offset = quotient(col, run) *
                                            run_bytes(run, p->plan->microkernel->value_bytes),
                                .cols = padded_cols(p->plan, cols),
                                .run = run,
                                .runs_together = p->plan->runs_together,
                                .carried = s->carried,
                                .codes = codes_at(p, panel, col),
                                .scales = (const uint8_t *)s->scales,
                                .blocks = cursor_at(start, width, run * p->plan->runs_together)};
    const int64_t first = quotient(start, width) - quotient(l->first_col, width);
    const int64_t count = quotient(start + cols - 1, width) + 1 - quotient(start, width);
    if (l->scale.type)
        call.scales = widen_blocks(p, &l->scale, panel, first, count, s->scales, s);
    else
        l->kernels->repeat(&(const float){1}, 1, s->scales);
    if (l->shift.type) call.shifts = widen_blocks(p, &l->shift, panel, first, count, s->shifts, s);
    return call;
}

static void call_microkernel(const lq_microkernel *kernel, bool expands, lq_microkernel_call *call,
                             scratch_space *s) {
    if (!expands) {
        kernel->multiply(call);
        return;
    }
    kernel->expand(call->codes, call->cols, s->expanded);
    call->codes = s->expanded;
    kernel->multiply_expanded(call);
}

/* ---- Sums that overflowed ----
 *
 * Scales are applied after a run is summed, and the tensor's scale last of all. So a step can
 * overflow although the result is finite. A panel with an output that isn't finite is therefore done
 * again: the microkernel still sums each run, but the rest is in double. */

/* The sums of one run, without any scale. Floats that overflow even so are shrunk first. */
static void sum_run(const lq_plan *plan, const uint8_t *codes, const uint8_t *x, int64_t cols,
                    double *sums, scratch_space *s) {
    const lq_microkernel *kernel = plan->microkernel;
    const int nr = plan->panels->nr;
    struct {
        lq_run_header header;
        float values[LONGEST_FLOAT_RUN];
    } copy;
    memcpy(&copy, x, (size_t)run_bytes(plan->run, kernel->value_bytes));
    copy.header.scale = 1;
    float ones[MOST_NR];
    plan->panels->repeat(&copy.header.scale, 1, ones);
    const uint8_t *const rows[] = {(const uint8_t *)&copy};

    for (int i = 0; i < nr; i++) sums[i] = NAN;
    double factor = kernel->factor;
    for (int attempt = 0; attempt < 3; attempt++, factor *= 0x1p68) {
        float found[MOST_NR] = {0};
        lq_microkernel_call call = {.x = rows,
                                    .rows = 1,
                                    .cols = cols,
                                    .run = plan->run,
                                    .runs_together = 1,
                                    .codes = codes,
                                    .scales = (const uint8_t *)ones,
                                    .blocks = {0, 1, 1},
                                    .sums = found};
        call_microkernel(kernel, !kernel->multiply, &call, s);
        bool is_done = true;
        for (int i = 0; i < nr; i++) {
            if (!isfinite(sums[i])) sums[i] = found[i] * factor;
            is_done = is_done && isfinite(found[i]);
        }
        if (is_done || kernel->value_bytes != sizeof(float)) return;
        for (int i = 0; i < plan->run; i++) copy.values[i] *= 0x1p-68F;
    }
}

static double f32_at(const uint8_t *values, int64_t index) {
    float value;
    memcpy(&value, values + bytes_of(LQ_F32, index), sizeof value);
    return value;
}

/* Adds a prepared row times a panel to the totals. `wanted` has a bit for each output that matters,
 * and the work stops once all of those have met a real NaN or infinity. */
static void add_in_double(const lq_product *p, const uint8_t *x, int64_t panel, uint32_t wanted,
                          double *totals, scratch_space *s) {
    const int64_t cols = p->layout->cols, nr = p->plan->panels->nr, run = p->plan->run;
    for (int64_t col = 0; col < cols && wanted; col += MOST_KC) {
        lq_microkernel_call w = load_panel(p, panel, col, min_i64(MOST_KC, cols - col), s);
        for (int64_t i = 0, block = 0; i * run < w.cols && wanted; i++) {
            lq_run_header header;
            double sums[MOST_NR];
            memcpy(&header, x, sizeof header);
            sum_run(p->plan, codes_at(p, panel, col + i * run), x, min_i64(run, w.cols - i * run),
                    sums, s);
            if (i % w.runs_together == 0) block = next_block(&w.blocks);
            for (int64_t j = 0; j < nr; j++) {
                totals[j] += sums[j] * f32_at(w.scales, block * nr + j) * header.scale;
                if (w.shifts)
                    totals[j] += f32_at(w.shifts, block * nr + j) * header.sum * header.scale;
                if (!isfinite(totals[j])) wanted &= ~(UINT32_C(1) << j);
            }
            x += run_bytes(p->plan->run, p->plan->microkernel->value_bytes);
        }
    }
}

static void redo_row(const lq_product *p, int64_t row, int64_t first, const lq_epilogue *e,
                     scratch_space *s) {
    const int64_t nr = p->plan->panels->nr, planes = p->plan->planes;
    for (int64_t start = 0; start < e->count; start += nr) {
        uint32_t wanted = 0;
        for (int64_t i = start; i < min_i64(start + nr, e->count); i++) {
            const float sum = e->more_sums ? e->sums[i] + e->more_sums[i] : e->sums[i];
            if (!isfinite(sum * e->factor)) wanted |= UINT32_C(1) << (i - start);
        }
        double totals[MOST_NR] = {0};
        for (int64_t plane = 0; plane < planes; plane++)
            add_in_double(p, p->x[row * planes + plane], (first + start) / nr, wanted, totals, s);

        for (int64_t i = start; wanted; i++, wanted >>= 1) {
            if (!(wanted & 1)) continue;
            const double scaled = totals[i - start] * (e->scales ? f32_at(e->scales, i) : 1);
            const float result[MOST_BATCH] = {(float)(e->bias ? scaled + e->bias[i] : scaled)};
            (void)p->plan->panels->finish(&(lq_epilogue){result, .factor = 1,
                                                         .y = e->y + bytes_of(e->type, i),
                                                         .type = e->type, .count = 1});
        }
    }
}

/* ---- All panels ---- */

enum { STREAM_AHEAD = 8192 }; /* in bytes: what memory delivers in twice its latency */

static bool stream_row(const lq_product *p, int64_t panel, float *sums) {
    const lq_layout *l = p->layout;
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
                                      .ahead = (uintptr_t)codes + STREAM_AHEAD};
    return kernel->stream_row(&call, kernel->weights, l->scale.type);
}

/* Fills the sums of `panels` panels, from panel `first` on. */
static void multiply_panels(const lq_product *p, const lq_blocking *b, int64_t first,
                            int64_t panels, float *sums, scratch_space *s) {
    if (panels == 1 && stream_row(p, first, sums)) return;
    const int64_t cols = p->layout->cols, nr = p->plan->panels->nr;
    for (int64_t col = 0; col < cols; col += b->kc) {
        for (int64_t i = 0; i < panels; i++) {
            lq_microkernel_call call = load_panel(p, first + i, col, min_i64(b->kc, cols - col), s);
            call.x = p->x;
            call.rows = p->rows * p->plan->planes;
            call.sums = sums + i * nr;
            /* What comes next is the panel below, or the top one further right, or else the start of
             * the panels below these. */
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

static void finish_rows(const lq_product *p, int64_t first, int64_t count, scratch_space *s) {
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
        e.y = p->y[row] + bytes_of(e.type, first);
        if (p->adds_to_y) kernels->widen(e.type, e.y, count, s->bias);
        if (!kernels->finish(&e)) redo_row(p, row, first, &e, s);
    }
}

void lq_multiply_outputs(lq_product *p, int64_t first, int64_t count, uint8_t *scratch) {
    scratch_space *s = (scratch_space *)scratch;
    const int64_t rows = p->rows * p->plan->planes, nr = p->plan->panels->nr;
    const lq_blocking blocking = lq_plan_blocking(p->plan, rows);
    memset(s->carried, 0, sizeof s->carried);
    /* A tile may take one row more than there is. */
    p->x[rows] = p->x[rows - 1];
    for (const int64_t end = first + count; first < end; first += NC) {
        const int64_t outputs = min_i64(NC, end - first), panels = divide_up(outputs, nr);
        memset(s->sums, 0, (size_t)bytes_of(LQ_F32, (rows + 1) * NC));
        for (int64_t i = 0; i < panels; i += blocking.panels)
            multiply_panels(p, &blocking, first / nr + i, min_i64(blocking.panels, panels - i),
                            s->sums + i * nr, s);
        finish_rows(p, first, outputs, s);
    }
}
