/* Many rows of a. The GEMM computes y's transpose, w * transpose(a): that way the large operand is
 * its left one, which is read by rows as it is stored, and only a and y need transposing.
 *
 * For each chunk of columns, a is packed into panels that stay in the level-2 cache. A band of w is
 * then expanded, and multiplied by all of them. */
#include "dispatch/ops/matmul.h"

enum {
    PANEL_WORDS = 1 << 16, /* in all the panels */
    MOST_DEPTH = 1024,     /* words in a chunk */
    BAND_ROWS = 24,        /* a multiple of most tiles' heights */
    SUM_ROWS = 1024,       /* rows of w for each packing of a */
    MOST_RUNS = MOST_DEPTH * WORD / FLOAT_RUN,
    PANEL_RUNS = PANEL_WORDS * WORD / FLOAT_RUN
};

typedef struct {
    float sums[SUM_ROWS * (MOST_PIECE_ROWS + MOST_LANES)];
    float panels[PANEL_WORDS];
    uint8_t band[BAND_ROWS * (MOST_DEPTH * WORD + CACHE_LINE)];
    float panel_scales[PANEL_RUNS];
    int32_t excess[PANEL_RUNS];
    float band_scales[BAND_ROWS * MOST_RUNS];
    uint16_t block_of[MOST_RUNS + SPARE_RUNS];
} panel_slot;

_Static_assert(sizeof(panel_slot) <= MATMUL_SLOT_BYTES, "a slot is too small");

/* One chunk of columns. Strides are odd numbers of cache lines, so that rows use different sets. */
typedef struct {
    const lq_piece *piece;
    panel_slot *slot;
    int panel_count;
    lq_panel panels[MOST_PIECE_ROWS / 8];
    int64_t sum_stride, band_stride;
    int64_t col, cols;
    int64_t depth; /* in words */
    int64_t run, runs;
} chunk;

static int64_t odd_lines(int64_t bytes) { return round_up(bytes, CACHE_LINE) | CACHE_LINE; }

static int64_t values_per_word(const lq_piece *piece) {
    return piece->dots ? WORD / piece->dots->value_bytes : 1;
}

/* The band times one panel, added to the sums from `sum_row` on. */
static lq_dot_gemm product_with(const chunk *c, lq_panel panel, int64_t sum_row, int64_t rows) {
    panel_slot *slot = c->slot;
    lq_gemm gemm = {rows,
                    panel.cols,
                    c->depth,
                    slot->band,
                    (uint8_t *)(slot->panels + panel.col * c->depth),
                    (uint8_t *)(slot->sums + panel.col) + sum_row * c->sum_stride,
                    c->band_stride,
                    c->sum_stride,
                    true,
                    {0},
                    NULL};
    return (lq_dot_gemm){gemm,
                         c->run / values_per_word(c->piece),
                         {NULL, slot->block_of},
                         slot->panel_scales + panel.col * c->runs,
                         slot->excess + panel.col * c->runs};
}

static void pack_panel(const chunk *c, lq_panel panel) {
    enum { AT_ONCE = MOST_LANES };
    const lq_piece *piece = c->piece;
    panel_slot *slot = c->slot;
    int64_t rows = min_i64(panel.cols, piece->a_rows - panel.col);
    float *words = slot->panels + panel.col * c->depth;
    if (rows < panel.cols) memset(words, 0, (size_t)(panel.cols * c->depth) * WORD);
    for (int64_t r = 0; r < rows; r += AT_ONCE) {
        lq_part part = {piece->a_row + panel.col + r, min_i64(AT_ONCE, rows - r), c->col, c->cols,
                        0};
        lq_expand(piece, &piece->a, part, slot->band, c->band_stride);
        piece->kernels->transpose(slot->band, c->band_stride, (uint8_t *)(words + r),
                                  panel.cols * WORD, part.rows, c->depth);
    }
    if (!piece->dots) return;
    float *scales = slot->panel_scales + panel.col * c->runs;
    if (rows < panel.cols) memset(scales, 0, (size_t)(panel.cols * c->runs) * WORD);
    lq_part part = {piece->a_row + panel.col, rows, c->col, c->cols, 0};
    lq_gather_a_scales(piece, part, c->run, slot->band_scales, scales, panel.cols);
    if (!piece->dots->find_excess) return;
    lq_dot_gemm product = product_with(c, panel, 0, 0);
    piece->dots->find_excess(&product, slot->excess + panel.col * c->runs);
}

/* Each panel's product prefetches a share of the next band. */
static lq_next_rows next_band(const chunk *c, lq_part band, int panel) {
    const lq_operand *w = &c->piece->w;
    const int64_t bytes = bytes_of(w->codec, band.cols),
                  share = round_up(divide_up(bytes, c->panel_count), CACHE_LINE);
    const uintptr_t below =
        (uintptr_t)codes_at(w, band.row, band.col) + (uintptr_t)w->stride * BAND_ROWS;
    return (lq_next_rows){below + panel * share, w->stride, panel * share < bytes ? share : 0};
}

static void multiply_band(const chunk *c, lq_part band, int64_t sum_row) {
    const lq_piece *piece = c->piece;
    const float *scales[BAND_ROWS];
    lq_expand(piece, &piece->w, band, c->slot->band, c->band_stride);
    if (piece->dots) lq_find_scales(piece, &piece->w, band, c->slot->band_scales, scales);
    for (int i = 0; i < c->panel_count; i++) {
        lq_dot_gemm product = product_with(c, c->panels[i], sum_row, band.rows);
        product.left_scales.rows = scales;
        product.gemm.next = next_band(c, band, i);
        if (piece->dots)
            piece->dots->multiply_panel(&product);
        else
            piece->kernels->multiply(&product.gemm);
    }
}

/* Finds the sums for rows [first, first + rows) of the piece's weights. */
static void sum_chunks(chunk *c, int64_t most_cols, int64_t first, int64_t rows) {
    const lq_piece *piece = c->piece;
    memset(c->slot->sums, 0, (size_t)(rows * c->sum_stride));
    for (c->col = 0; c->col < piece->depth; c->col += most_cols) {
        c->cols = min_i64(most_cols, piece->depth - c->col);
        c->depth = divide_up(c->cols, values_per_word(piece));
        c->runs = piece->dots ? divide_up(c->cols, c->run) : 0;
        lq_part band = {.col = c->col, .cols = c->cols};
        if (piece->dots) lq_index_blocks(&piece->w, band, c->run, c->slot->block_of);
        for (int i = 0; i < c->panel_count; i++) pack_panel(c, c->panels[i]);
        for (int64_t row = 0; row < rows; row += BAND_ROWS) {
            band.row = piece->w_row + first + row;
            band.rows = min_i64(BAND_ROWS, rows - row);
            multiply_band(c, band, row);
        }
    }
}

void lq_multiply_panels(const lq_piece *piece, uint8_t *slot) {
    chunk c = {.piece = piece, .slot = (panel_slot *)slot};
    lq_panel_shape shape = panel_shape_of(piece);
    c.panel_count = lq_panel_count(shape, piece->a_rows);
    for (int i = 0; i < c.panel_count; i++) c.panels[i] = lq_panel_at(shape, piece->a_rows, i);

    int64_t width = round_up(piece->a_rows, shape.lanes);
    int64_t depth = min_i64(power_of_two_within(PANEL_WORDS / width), MOST_DEPTH);
    int64_t most_cols = depth * values_per_word(piece);
    c.run = min_i64(piece->run, most_cols);
    c.sum_stride = odd_lines(width * WORD);
    c.band_stride = odd_lines(depth * WORD);

    int64_t at_once = divide_up(piece->w_rows, divide_up(piece->w_rows, SUM_ROWS));
    for (int64_t row = 0; row < piece->w_rows; row += at_once) {
        int64_t rows = min_i64(at_once, piece->w_rows - row);
        sum_chunks(&c, most_cols, row, rows);
        piece->kernels->transpose((uint8_t *)c.slot->sums, c.sum_stride, piece->y + row * WORD,
                                  piece->y_stride, rows, piece->a_rows);
    }
}
