#include "dispatch/products/product.h"

/* Returns some blocks of a panel's scales or shifts, as the microkernel takes them. */
static float *widen_blocks(const lq_product *p, const lq_section *section, int64_t panel,
                           int64_t first, int64_t count, float *to, lq_product_scratch *s) {
    const lq_panel_layout *l = p->layout;
    const int64_t nr = l->kernels->nr;
    if (section->is_shared) {
        const int64_t row =
            section->offset + quotient_of(panel * nr, l->block.height) * section->padded_bytes;
        l->kernels->widen(section->type, p->matrix + row + bytes_of(section->type, first), count,
                          s->shared);
        l->kernels->repeat(s->shared, count, to);
        return to;
    }
    /* Scales of one byte are packed in pairs, so an odd block needs the one before it. */
    const int64_t before = format_of(section->type).bits == 8 ? first % 2 : 0;
    const uint8_t *from =
        p->matrix + panel_offset(section, panel) + bytes_of(section->type, (first - before) * nr);
    l->kernels->widen_scales(section->type, from, before + count, to);
    return to + before * nr;
}

static void load_sections(const lq_product *p, int64_t panel, int64_t col, int64_t cols,
                          lq_microkernel_call *call, lq_product_scratch *s) {
    const lq_panel_layout *l = p->layout;
    if (!l->scale.type) {
        l->kernels->repeat(&(const float){1}, 1, s->scales);
        return;
    }
    const int64_t width = l->block.width, start = l->first_col + col;
    const int64_t first = quotient_of(start, width) - quotient_of(l->first_col, width);
    const int64_t count = blocks_touched(start, cols, width);
    call->scales = widen_blocks(p, &l->scale, panel, first, count, s->scales, s);
    if (l->shift.type) call->shifts = widen_blocks(p, &l->shift, panel, first, count, s->shifts, s);
}

static void load_stretches(const lq_product *p, int64_t col, bool expands,
                           lq_microkernel_call *call, lq_product_scratch *s) {
    const lq_panel_layout *l = p->layout;
    const int64_t nr = l->kernels->nr;
    const uint8_t *stretch = call->codes;
    for (int64_t done = 0, at = 0; done < call->cols; done += STRETCH) {
        const lq_head *head = head_at(l, col + done);
        l->kernels->widen_head(head, stretch, s->scales + at, s->shifts + at);
        call->codes = stretch + head->bytes;
        if (expands)
            p->plan->microkernel->expand(call->codes, min_i64(STRETCH, call->cols - done),
                                         s->expanded + done * nr);
        stretch = call->codes + STRETCH / 8 * nr * l->form.bits;
        at += head->blocks * nr;
    }
}

lq_microkernel_call lq_load_panel(const lq_product *p, int64_t panel, int64_t col, int64_t cols,
                                  const lq_schedule *b, lq_product_scratch *s) {
    const lq_panel_layout *l = p->layout;
    const lq_plan *plan = p->plan;
    const int64_t width = l->scale.type ? l->block.width : INT64_MAX;
    lq_microkernel_call call = {
        .x_offset = quotient_of(col, plan->run) * run_bytes(plan->run, plan->form.value_bytes),
        .cols = padded_cols(plan, cols),
        .run = plan->run,
        .runs_together = plan->runs_together,
        .carried = s->carried,
        .codes = column_at(p, panel, col),
        .scales = s->scales,
        .shifts = l->shift.type ? s->shifts : NULL,
        .blocks = cursor_at(l->first_col + col, width, plan->run * plan->runs_together)};
    if (b->reads_heads) {
        call.head = &l->head;
        call.last_head = col + cols < l->cols ? &l->head : &l->last_head;
    } else if (plan->has_heads) {
        load_stretches(p, col, b->expands, &call, s);
    } else {
        load_sections(p, panel, col, cols, &call, s);
        if (b->expands) plan->microkernel->expand(call.codes, call.cols, s->expanded);
    }
    if (b->expands) call.codes = s->expanded;
    return call;
}
