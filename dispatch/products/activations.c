#include "dispatch/products/activations.h"

#include "dispatch/workspace.h"

enum { QUANTISED_AT_ONCE = 16 << 10 }; /* short rows go together, to share the set-up */

typedef struct {
    float *values, *scales;
    uint8_t *codes;
} scratch_space;

static int64_t capacity_for(int64_t cols) {
    return round_up(max_i64(cols, QUANTISED_AT_ONCE) + MOST_BATCH, SHORT_RUN * MOST_BATCH);
}

/* Four bytes for each value, one for its code, and one for its share of the scales. */
int64_t lq_prepare_scratch_bytes(int64_t cols) { return 6 * capacity_for(cols); }

static scratch_space divide_scratch(uint8_t *scratch, int64_t cols) {
    const int64_t capacity = capacity_for(cols);
    return (scratch_space){.values = (float *)scratch,
                           .codes = scratch + 4 * capacity,
                           .scales = (float *)(scratch + 5 * capacity)};
}

static void prepare_row(const lq_plan *plan, const lq_x_row *row, uint8_t *to) {
    plan->microkernel->prepare(row, plan->weights, to);
}

/* ---- Floats for an integer microkernel ---- */

/* Returns the first row of the codes. */
static lq_x_row quantise(const lq_plan *plan, lq_grid x, int64_t rows, int64_t cols, int64_t width,
                         const scratch_space *s) {
    const lq_tile tile = {.x = x.data,
                          .y = s->codes,
                          .rows = rows,
                          .cols = cols,
                          .x_stride = x.stride,
                          .y_stride = cols,
                          .from = x.type,
                          .to = LQ_INT8};
    const lq_grid scales = {(uint8_t *)s->scales, bytes_of(LQ_F32, divide_up(cols, width)), LQ_F32};
    plan->elementwise->block_quant(&tile, (lq_block){1, width},
                                   &(lq_scale_rule){.largest = format_of(LQ_INT8).largest}, scales);
    return (lq_x_row){.type = LQ_INT8,
                      .values = s->codes,
                      .cols = cols,
                      .run = plan->run,
                      .scales = s->scales,
                      .blocks = cursor_at(0, width, plan->run)};
}

static void prepare_by_quantising(const lq_plan *plan, const lq_operand *x, lq_part part,
                                  uint8_t *to, const scratch_space *s) {
    const int64_t width = x->block.width, blocks = divide_up(part.cols, width);
    const int64_t most = max_i64(QUANTISED_AT_ONCE / round_up(part.cols, LONG_RUN), 1);
    for (int64_t first = 0; first < part.rows; first += most) {
        const int64_t rows = min_i64(most, part.rows - first);
        const lq_grid values = lq_grid_at(x->values, part.row + first, 0);
        lq_x_row row = quantise(plan, values, rows, part.cols, width, s);
        for (int64_t i = 0; i < rows; i++, row.values += part.cols, row.scales += blocks)
            prepare_row(plan, &row, to + (first + i) * plan->x_stride);
    }
}

/* For `precise`. The first plane is x in int8, as usual. The second is what the first has lost,
 * also in int8. Each shrinks the error to 1/254 of its block's amax. */
static void prepare_two_planes(const lq_plan *plan, const lq_operand *x, int64_t row, uint8_t *to,
                               const scratch_space *s) {
    const int64_t cols = x->cols, width = x->block.width;
    const lq_grid values = {(uint8_t *)s->values, 0, LQ_F32};
    plan->panels->widen(x->values.type, values_at(x, row, 0), cols, s->values);
    lq_x_row codes = quantise(plan, values, 1, cols, width, s);
    prepare_row(plan, &codes, to);
    codes.blocks = cursor_at(0, width, LONG_RUN);
    plan->panels->subtract(&codes, s->values);
    codes = quantise(plan, values, 1, cols, width, s);
    prepare_row(plan, &codes, to + plan->x_stride);
}

/* ---- Values that are used as they are ---- */

/* The kernel's blocks start at its tile's corner, so a part's first, partial block goes alone. */
static int64_t next_cut(int64_t at, int64_t end, int64_t block) {
    return at % block ? at + min_i64(end - at, block - at % block) : end;
}

void lq_decode_part(const lq_kernels *kernels, const lq_operand *from, lq_part part, lq_grid to) {
    const lq_block block = from->block;
    const lq_tile tile = {.x = values_at(from, part.row, part.col),
                          .y = to.data,
                          .rows = part.rows,
                          .cols = part.cols,
                          .x_stride = from->values.stride,
                          .y_stride = to.stride,
                          .from = from->values.type,
                          .to = to.type};
    for (int64_t row = part.row, row_end; row < part.row + part.rows; row = row_end) {
        row_end = next_cut(row, part.row + part.rows, block.height);
        for (int64_t col = part.col, col_end; col < part.col + part.cols; col = col_end) {
            col_end = next_cut(col, part.col + part.cols, block.width);
            const lq_tile cut =
                sub_tile(&tile, row - part.row, row_end - row, col - part.col, col_end - col);
            const lq_grid scale = lq_grid_at(from->scale, row / block.height, col / block.width);
            kernels->convert(&cut, &(lq_conversion){FORMULA_DECODE, block, .scale = scale});
        }
    }
}

static void prepare_given(const lq_plan *plan, const lq_operand *x, int64_t index, lq_part part,
                          uint8_t *to, const scratch_space *s) {
    static const float one = 1;
    lq_x_row row = {.type = x->values.type,
                    .values = values_at(x, index, part.col),
                    .cols = part.cols,
                    .run = plan->run,
                    .scales = &one,
                    .blocks = cursor_at(0, INT64_MAX, plan->run)};
    if (!changes_only_at(plan->run, x)) {
        lq_decode_part(plan->elementwise, x, (lq_part){index, 1, part.col, part.cols, 0},
                       (lq_grid){(uint8_t *)s->values, 0, LQ_F32});
        row.type = LQ_F32;
        row.values = (const uint8_t *)s->values;
    } else if (x->scale.type) {
        widen_row_scales(plan->panels, x, index, part, s->scales);
        row.scales = s->scales;
        row.blocks = cursor_at(part.col, x->block.width, plan->run);
    }
    if (!plan->microkernel->codes && row.type != LQ_F32) {
        plan->panels->widen(row.type, row.values, row.cols, s->values);
        row.type = LQ_F32;
        row.values = (const uint8_t *)s->values;
    }
    prepare_row(plan, &row, to);
}

void lq_prepare(const lq_plan *plan, const lq_operand *x, lq_part part, uint8_t *to,
                uint8_t *scratch) {
    if (!part.cols) return;
    const scratch_space s = divide_scratch(scratch, part.cols);
    if (plan->microkernel->codes && is_float(x->values.type) && plan->planes == 1) {
        prepare_by_quantising(plan, x, part, to, &s);
        return;
    }
    for (int64_t row = part.row; row < part.row + part.rows; row++) {
        if (plan->planes == 2)
            prepare_two_planes(plan, x, row, to, &s);
        else
            prepare_given(plan, x, row, part, to, &s);
        to += plan->planes * plan->x_stride;
    }
}
