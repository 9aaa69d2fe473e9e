#include "dispatch/products/product.h"

/* Returns some blocks of a panel's scales or shifts, as the microkernel takes them. */
static const uint8_t *widen_blocks(const lq_product *p, const lq_section *section, int64_t panel,
                                   int64_t first, int64_t count, float *to, lq_product_scratch *s) {
    const lq_panel_layout *l = p->layout;
    const int64_t nr = l->kernels->nr;
    if (section->is_shared) {
        const int64_t row =
            section->offset + quotient_of(panel * nr, l->block.height) * section->padded_bytes;
        l->kernels->widen(section->type, p->matrix + row + bytes_of(section->type, first), count,
                          s->shared);
        l->kernels->repeat(s->shared, count, to);
        return (const uint8_t *)to;
    }
    /* Scales of one byte are packed in pairs, so an odd block needs the one before it. */
    const int64_t before = format_of(section->type).bits == 8 ? first % 2 : 0;
    const uint8_t *from = p->matrix + panel_offset(l, section, panel) +
                          bytes_of(section->type, (first - before) * nr);
    l->kernels->widen_scales(section->type, from, before + count, to);
    return (const uint8_t *)(to + before * nr);
}

lq_microkernel_call lq_load_panel(const lq_product *p, int64_t panel, int64_t col, int64_t cols,
                                  lq_product_scratch *s) {
    const lq_panel_layout *l = p->layout;
    const int run = p->plan->run;
    const int64_t width = l->scale.type ? l->block.width : INT64_MAX, start = l->first_col + col;
    lq_microkernel_call call = {.x_offset = quotient_of(col, run) *
                                            run_bytes(run, p->plan->microkernel->value_bytes),
                                .cols = padded_cols(p->plan, cols),
                                .run = run,
                                .runs_together = p->plan->runs_together,
                                .carried = s->carried,
                                .codes = codes_at(p, panel, col),
                                .scales = (const uint8_t *)s->scales,
                                .blocks = cursor_at(start, width, run * p->plan->runs_together)};
    const int64_t first = quotient_of(start, width) - quotient_of(l->first_col, width);
    const int64_t count = blocks_touched(start, cols, width);
    if (l->scale.type)
        call.scales = widen_blocks(p, &l->scale, panel, first, count, s->scales, s);
    else
        l->kernels->repeat(&(const float){1}, 1, s->scales);
    if (l->shift.type) call.shifts = widen_blocks(p, &l->shift, panel, first, count, s->shifts, s);
    return call;
}
