#include "dispatch/products/quantising.h"

enum { MOST_SCALES = MOST_NR * STRETCH / SHORT_RUN };

/* The search narrows a block to the width of its tensor, and then tries other scales. So a last
 * stretch that is narrower than a block is searched together with the block before it. */
static void search_short_end(const lq_context *context, const lq_tensor *end,
                             const lq_block_quant_options *options, float *scales) {
    uint8_t codes[STRETCH / 2] = {0};
    float pair[2] = {0};
    const int64_t cols = options->col_block_size + end->shape[1];
    const lq_tensor y = lq_matrix(codes, LQ_INT4, 1, cols), scale = lq_matrix(pair, LQ_F32, 1, 2);
    uint8_t *start = (uint8_t *)end->data - bytes_of(end->type, options->col_block_size);
    for (int64_t row = 0; row < end->shape[0]; row++) {
        const lq_tensor x = lq_matrix(start + row * end->row_stride, end->type, 1, cols);
        (void)lq_block_quant(context, &x, NULL, &y, &scale, options, NULL);
        scales[row] = pair[1];
    }
}

/* The codes are found again once their scales have been rounded. None of these calls can fail. */
static void quantise(lq_isa isa, const lq_tensor *x, bool starts_row, const lq_weight *w) {
    float exact[MOST_SCALES];
    const lq_tensor scales = lq_view(exact, LQ_F32, 2, w->scale.shape);
    lq_context context = LQ_CONTEXT_DEFAULTS;
    lq_block_quant_options options = LQ_BLOCK_QUANT_DEFAULTS;
    context.isa = isa;
    options.col_block_size = w->col_block_size;
    options.search = w->codes.type == LQ_INT4;
    if (options.search && !starts_row && x->shape[1] < w->col_block_size)
        search_short_end(&context, x, &options, exact);
    else
        (void)lq_block_quant(&context, x, NULL, &w->codes, &scales, &options, NULL);
    (void)lq_cast(&context, &scales, &w->scale, NULL, NULL);
    (void)lq_weight_encode(&context, x, w, NULL);
}

/* Packs a matrix that may lie where its panel is to go. A short panel repeats its last row. */
OWN_STACK_FRAME void pack_in_place(const lq_panel_layout *l, const lq_section *section,
                                   const lq_tensor *from, int64_t multiple, uint8_t *to) {
    uint8_t copy[MOST_NR * STRETCH];
    const int64_t count = from->shape[0], bytes = bytes_of(from->type, from->shape[1]);
    lq_panel_rows rows = {.bytes = bytes,
                          .padded_bytes = bytes_of(from->type, round_up(from->shape[1], multiple)),
                          .unit = section->unit,
                          .flip = section->flip};
    memcpy(copy, from->data, (size_t)(count * bytes));
    for (int64_t i = 0; i < MOST_NR; i++) rows.rows[i] = copy + min_i64(i, count - 1) * bytes;
    l->kernels->pack(&rows, to);
}

/* Each stretch is quantised into its own place in the panel, so this needs no workspace. */
void lq_quantise_panel(lq_isa isa, const lq_panel_layout *l, lq_grid values, int64_t panel,
                       uint8_t *matrix) {
    const int64_t rows = min_i64(l->kernels->nr, l->rows - panel * l->kernels->nr);
    for (int64_t col = 0; col < l->cols; col += STRETCH) {
        const int64_t cols = min_i64(STRETCH, l->cols - col);
        uint8_t *stretch = matrix + column_offset(l, panel, col);
        lq_tensor x = lq_matrix(lq_grid_at(values, 0, col).data, values.type, rows, cols);
        x.row_stride = values.stride;
        lq_weight w = LQ_WEIGHT_DEFAULTS;
        w.col_block_size = l->block.width;
        w.codes = lq_matrix(stretch + head_at(l, col)->bytes, l->codes.type, rows, cols);
        w.scale = lq_matrix(l->head.bytes ? stretch : matrix + panel_offset(&l->scale, panel),
                            l->scale.type, rows, divide_up(cols, l->block.width));
        quantise(isa, &x, col == 0, &w);
        pack_in_place(l, &l->scale, &w.scale, 1, w.scale.data);
        pack_in_place(l, &l->codes, &w.codes, LONG_RUN, w.codes.data);
    }
}
