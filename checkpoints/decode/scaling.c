#include "checkpoints/decode/scaling.h"

#include <stdlib.h>
#include <string.h>

#include "checkpoints/decode/reorder.h"

/* The view of `inner` in a matrix that holds `outer`. */
static lq_tensor within(const lq_tensor *matrix, tile outer, tile inner) {
    return window(matrix, inner.row - outer.row, inner.col - outer.col, inner.rows, inner.cols);
}

/* The weight's block. If that spans a row, it covers the row's padding too. */
static block padded_block(const encoding *e) {
    return (block){e->block.rows, e->block.cols == e->cols ? padded_cols(e) : e->block.cols};
}

/* ---- Without zeros ------------------------------------------------------------------------- */

/* How much of a range one call can decode: all of it if it starts where a block does, and otherwise
 * only the rest of that block. */
static int64_t span(int64_t start, int64_t end, int64_t side) {
    return start % side ? least(end - start, side - start % side) : end - start;
}

/* A tile of the band as a weight of its own. It starts at a block's corner, or lies in one. */
static lq_weight weight_within(const band *b, tile part) {
    const encoding *e = b->of;
    block size = padded_block(e);
    tile scales = scale_tile(part, size);
    lq_weight w = LQ_WEIGHT_DEFAULTS;
    w.row_block_size = size.rows;
    w.col_block_size = size.cols;
    w.codes = within(&b->codes, b->part, part);
    w.scale = within(needs_wide_scales(e) ? &b->wide_scales : &b->scales, b->scale_part, scales);
    if (e->shift) w.shift = within(&b->offsets, b->scale_part, scales);
    if (e->row_scale)
        w.tensor_scale =
            lq_vector((float *)b->row_scales.data + (part.row - b->part.row), LQ_F32, part.rows);
    return w;
}

/* A tile that doesn't start at a block's corner takes up to four calls. */
static bool scale_blocks(const band *b, const lq_context *context, tile part, const lq_tensor *y,
                         problem *why) {
    block size = padded_block(b->of);
    for (tile p = part; p.row < part.row + part.rows; p.row += p.rows) {
        p.rows = span(p.row, part.row + part.rows, size.rows);
        for (p.col = part.col; p.col < part.col + part.cols; p.col += p.cols) {
            p.cols = span(p.col, part.col + part.cols, size.cols);
            lq_weight w = weight_within(b, p);
            lq_tensor out = within(y, part, p);
            lq_error error;
            if (!succeeded(lq_weight_decode(context, &w, &out, &error), &error, why)) return false;
        }
    }
    return true;
}

/* ---- With zeros ---------------------------------------------------------------------------- */

static bool anti_quant(const lq_context *context, lq_tensor x, lq_tensor scale,
                       const lq_tensor *offset, lq_tensor y, problem *why) {
    lq_error error;
    return succeeded(lq_anti_quant(context, &x, &scale, offset, &y, NULL, &error), &error, why);
}

static bool has_gaps(const lq_tensor *matrix) {
    return stride_of(matrix) * 8 != matrix->shape[1] * lq_type_bits(matrix->type);
}

/* The same memory, which has no gaps, in rows of another width. */
static lq_tensor refolded(lq_tensor matrix, int64_t cols) {
    return lq_matrix(matrix.data, matrix.type, matrix.shape[0] * matrix.shape[1] / cols, cols);
}

/* A zero is subtracted before the scale multiplies. As a shift, it would round differently.
 *
 * lq_anti_quant has one scale and offset for a row, so each group becomes a row: all of them at
 * once if they follow each other in memory, and otherwise a column of groups at a time. */
static bool scale_with_zeros(const band *b, const lq_context *context, tile part,
                             const lq_tensor *y, problem *why) {
    block size = padded_block(b->of);
    lq_tensor all = within(&b->codes, b->part, part);
    bool at_once =
        !has_gaps(&all) && !has_gaps(y) && part.col % size.cols == 0 && part.cols % size.cols == 0;
    for (tile p = part; p.col < part.col + part.cols; p.col += p.cols) {
        if (!at_once) p.cols = least(size.cols - p.col % size.cols, part.col + part.cols - p.col);
        lq_tensor x = within(&b->codes, b->part, p), out = within(y, part, p);
        lq_tensor scale = within(&b->wide_scales, b->scale_part, scale_tile(p, size));
        lq_tensor offset = within(&b->offsets, b->scale_part, scale_tile(p, size));
        if (at_once) {
            x = refolded(x, size.cols);
            out = refolded(out, size.cols);
            scale = refolded(scale, 1);
            offset = refolded(offset, 1);
        }
        if (!anti_quant(context, x, scale, &offset, out, why)) return false;
    }
    return true;
}

/* ---- With groups out of order -------------------------------------------------------------- */

enum { ROWS_AT_ONCE = 4 }; /* the floats that transpose_picked moves together */

static bool load_groups(group_tables *tables, const encoding *e, problem *why) {
    int64_t cols = padded_cols(e), count = grid_of_scales(e).cols;
    tables->of = NULL;
    if (!reserve(&tables->groups, cols * 4, why) ||
        !reserve(&tables->columns, count * ROWS_AT_ONCE * 4, why) ||
        !reserve(&tables->spread, 2 * cols * ROWS_AT_ONCE * 4, why))
        return false;
    memset(tables->columns.data, 0, tables->columns.size);
    int32_t *groups = tables->groups.data;
    groups[cols - 1] = 0; /* for the padding, if there is any */
    if (!try_read_stored(e->groups, groups, e->cols * 4, 0, why)) return false;
    bool in_range = true; /* as it was when the model was opened, unless the file has changed */
    for (int64_t i = 0; i < cols; i++) in_range &= groups[i] >= 0 && groups[i] < count;
    if (in_range) tables->of = e;
    return in_range || refuse(why, "the file changed while it was being read");
}

/* Gives each code of a few rows its own copy of its group's value. */
static void spread(const group_tables *tables, lq_tensor values, int64_t cols, float *to) {
    transpose(values.data, stride_of(&values), tables->columns.data, ROWS_AT_ONCE * sizeof(float),
              values.shape[0], values.shape[1], sizeof(float));
    transpose_picked(tables->columns.data, tables->groups.data, cols, to);
}

static bool scale_by_groups(const band *b, group_tables *tables, const lq_context *context,
                            tile part, const lq_tensor *y, problem *why) {
    const encoding *e = b->of;
    if (tables->of != e && !load_groups(tables, e, why)) return false;
    int64_t cols = part.cols;
    float *scales = tables->spread.data, *offsets = scales + ROWS_AT_ONCE * cols;
    for (int64_t row = 0; row < part.rows; row++) {
        int64_t in_band = part.row + row - b->part.row, turn = row % ROWS_AT_ONCE;
        if (turn == 0) {
            int64_t rows = least(ROWS_AT_ONCE, part.rows - row), count = b->scale_part.cols;
            spread(tables, window(&b->wide_scales, in_band, 0, rows, count), cols, scales);
            if (e->zeros)
                spread(tables, window(&b->offsets, in_band, 0, rows, count), cols, offsets);
        }
        lq_tensor offset = lq_matrix(offsets + turn * cols, LQ_F32, 1, cols);
        if (!anti_quant(context, window(&b->codes, in_band, 0, 1, cols),
                        lq_matrix(scales + turn * cols, LQ_F32, 1, cols), e->zeros ? &offset : NULL,
                        window(y, row, 0, 1, cols), why))
            return false;
    }
    return true;
}

void group_tables_free(group_tables *tables) {
    free(tables->groups.data);
    free(tables->columns.data);
    free(tables->spread.data);
}

bool scale_codes(const band *b, group_tables *tables, const lq_context *context, tile part,
                 const lq_tensor *y, problem *why) {
    if (b->of->groups) return scale_by_groups(b, tables, context, part, y, why);
    if (b->of->zeros) return scale_with_zeros(b, context, part, y, why);
    if (b->of->scale) return scale_blocks(b, context, part, y, why);
    lq_tensor x = within(&b->codes, b->part, part);
    return cast(context, &x, y, why);
}
