#include "dispatch/products/redo.h"

#include <math.h>

/* The sums of one run, without any scale. Floats that overflow even so are shrunk first. */
static void sum_run(const lq_plan *plan, const lq_variant *variant, const lq_microkernel_call *w,
                    const uint8_t *x, int64_t cols, double *sums) {
    float zeros[MOST_NR] = {0};
    const int nr = plan->panels->nr;
    struct {
        lq_run_header header;
        float values[LONGEST_FLOAT_RUN];
    } copy;
    memcpy(&copy, x, (size_t)run_bytes(plan->run, plan->form.value_bytes));
    copy.header.scale = 1;
    copy.header.scaled_sum = 0;
    float ones[MOST_NR];
    plan->panels->repeat(&copy.header.scale, 1, ones);
    const uint8_t *const rows[] = {(const uint8_t *)&copy};

    for (int i = 0; i < nr; i++) sums[i] = NAN;
    double factor = plan->form.factor;
    for (int attempt = 0; attempt < 3; attempt++, factor *= 0x1p68) {
        float found[MOST_NR] = {0};
        lq_microkernel_call call = {.x = rows,
                                    .rows = 1,
                                    .cols = cols,
                                    .run = plan->run,
                                    .runs_together = 1,
                                    .codes = w->codes,
                                    .scales = ones,
                                    .shifts = w->shifts ? zeros : NULL,
                                    .blocks = {0, 1, 1},
                                    .sums = found};
        variant->multiply(&call);
        bool is_done = true;
        for (int i = 0; i < nr; i++) {
            if (!isfinite(sums[i])) sums[i] = found[i] * factor;
            is_done = is_done && isfinite(found[i]);
        }
        if (is_done || plan->form.value_bytes != sizeof(float)) return;
        for (int i = 0; i < plan->run; i++) copy.values[i] *= 0x1p-68F;
    }
}

/* Adds a prepared row times a panel to the totals. `wanted` has a bit for each output that matters,
 * and the work stops once all of those have met a real NaN or infinity. */
static void add_in_double(const lq_product *p, const uint8_t *x, int64_t panel, uint32_t wanted,
                          double *totals, lq_product_scratch *s) {
    const int64_t cols = p->layout->cols, nr = p->plan->panels->nr, run = p->plan->run;
    /* Once they are expanded, any codes can be taken a run at a time. */
    const lq_schedule b = lq_plan_schedule(p->plan, MC);
    const int64_t bits = b.expands ? 8 * p->plan->microkernel->expanded_bytes : p->plan->form.bits;
    for (int64_t col = 0; col < cols && wanted; col += b.kc) {
        lq_microkernel_call w = lq_load_panel(p, panel, col, min_i64(b.kc, cols - col), &b, s);
        for (int64_t i = 0, block = 0; i * run < w.cols && wanted; i++) {
            lq_run_header header;
            double sums[MOST_NR];
            memcpy(&header, x, sizeof header);
            sum_run(p->plan, b.variant, &w, x, min_i64(run, w.cols - i * run), sums);
            w.codes += run * nr * bits / 8;
            if (i % w.runs_together == 0) block = next_block(&w.blocks);
            for (int64_t j = 0; j < nr; j++) {
                totals[j] += sums[j] * w.scales[block * nr + j] * header.scale;
                if (w.shifts)
                    totals[j] += (double)w.shifts[block * nr + j] * header.sum * header.scale;
                if (!isfinite(totals[j])) wanted &= ~(UINT32_C(1) << j);
            }
            x += run_bytes(p->plan->run, p->plan->form.value_bytes);
        }
    }
}

void lq_redo_row(const lq_product *p, int64_t row, int64_t first, const lq_epilogue *e,
                 lq_product_scratch *s) {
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
            /* A real NaN or infinity keeps the microkernel's result. Which of the two the total is
             * depends on how soon the work stopped, and so on the panel's other outputs. */
            if (!(wanted & 1) || !isfinite(totals[i - start])) continue;
            const double scaled = totals[i - start] * (e->scales ? f32_at(e->scales, i) : 1);
            const float result[MOST_BATCH] = {(float)(e->bias ? scaled + e->bias[i] : scaled)};
            (void)p->plan->panels->finish(&(lq_epilogue){result, .factor = 1,
                                                         .y = e->y + bytes_of(e->type, i),
                                                         .type = e->type, .count = 1});
        }
    }
}
