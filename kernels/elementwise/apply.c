#include "kernels/elementwise/apply.h"

/* Runs the columns from `col` on, which are fewer than a batch, through padded copies. */
OWN_STACK_FRAME void run_tail(loop *run, const lq_tile *tile, const operands *ops, int64_t col) {
    enum { BUFFER_BYTES = 2048 };
    _Alignas(CACHE_LINE) uint8_t x[BUFFER_BYTES], y[BUFFER_BYTES];
    const lq_tile tail = sub_tile(tile, 0, tile->rows, col, tile->cols - col);
    const size_t x_bytes = (size_t)bytes_of(tile->from, tail.cols),
                 y_bytes = (size_t)bytes_of(tile->to, tail.cols);
    lq_tile padded = {.x = x,
                      .y = y,
                      .cols = BATCH,
                      .x_stride = bytes_of(tile->from, BATCH),
                      .y_stride = bytes_of(tile->to, BATCH),
                      .from = tile->from,
                      .to = tile->to,
                      .rounding = tile->rounding};
    const int64_t most_rows =
        min_i64(BUFFER_BYTES / max_i64(padded.x_stride, padded.y_stride), tile->rows);
    memset(x, 0, (size_t)(most_rows * padded.x_stride));

    operands part = *ops;
    part.ahead = 0;
    for (int64_t row = 0; row < tile->rows; row += most_rows) {
        padded.rows = min_i64(most_rows, tile->rows - row);
        part.first = ops->first + row * ops->row_step + col / ops->width;
        for (int64_t i = 0; i < padded.rows; i++)
            memcpy(x + i * padded.x_stride, tail.x + (row + i) * tail.x_stride, x_bytes);
        run(&padded, &part);
        for (int64_t i = 0; i < padded.rows; i++)
            memcpy(tail.y + (row + i) * tail.y_stride, y + i * padded.y_stride, y_bytes);
    }
}

void apply_loop(loop *run, const lq_tile *tile, const operands *ops) {
    /* A loop can overlap batches within a block, but not reach back into the block before. So only
     * a last block that is shorter than a batch needs padding. With a factor for each element, the
     * whole row is like one block. */
    int64_t tail = ops->width == 1 ? tile->cols : tile->cols % max_i64(ops->width, BATCH);
    if (tail >= BATCH || !tail) {
        run(tile, ops);
        return;
    }
    lq_tile body = sub_tile(tile, 0, tile->rows, 0, tile->cols - tail);
    if (body.cols) run(&body, ops);
    run_tail(run, tile, ops, body.cols);
}

/* Repeats each factor over its block, for `cols` columns from `col`. Writes into the slack. */
static void expand_row(const float *factors, int64_t width, int64_t col, int64_t cols,
                       float *expanded) {
    factors += col / width;
    if (width == 1) {
        memcpy(expanded, factors, (size_t)cols * sizeof *factors);
        return;
    }
    for (int64_t begin = 0, end = width - col % width; begin < cols; begin = end, end += width) {
        vf factor = f32_splat(*factors++);
        for (int64_t i = begin; i < min_i64(end, cols); i += LANES) f32_store(expanded + i, factor);
    }
}

enum { MOST_EXPANDED = 1024 };

/* For a pair of formats that has no BY_ELEMENT loop of its own. It runs the loop to or from f32,
 * and a cast between f32 and the other float. */
OWN_STACK_FRAME void apply_through_f32(method how, const lq_tile *tile, const operands *ops) {
    enum { CAPACITY = 1024 };
    static const float one = 1;
    _Alignas(CACHE_LINE) float buffer[CAPACITY];
    const bool encodes = is_float(tile->from);
    loop *first = find_loop(encodes ? METHOD_ENCODE : how, encodes ? BY_BLOCK : BY_ELEMENT,
                            tile->from, LQ_F32, ROUND_NEAREST);
    loop *second = find_loop(encodes ? how : METHOD_ENCODE, encodes ? BY_ELEMENT : BY_BLOCK, LQ_F32,
                             tile->to, tile->rounding);
    const operands cast = {.width = INT64_MAX, .scale = &one, .ahead = encodes ? ops->ahead : 0};
    operands part = *ops;
    if (encodes) part.ahead = 0;
    const int64_t most_rows = max_i64(CAPACITY / tile->cols, 1);
    for (int64_t row = 0; row < tile->rows; row += most_rows) {
        for (int64_t col = 0; col < tile->cols; col += CAPACITY) {
            lq_tile in = sub_tile(tile, row, min_i64(most_rows, tile->rows - row), col,
                                  min_i64(CAPACITY, tile->cols - col));
            lq_tile out = in;
            in.to = out.from = LQ_F32;
            in.stream = false;
            out.x = in.y = (uint8_t *)buffer;
            out.x_stride = in.y_stride = bytes_of(LQ_F32, in.cols);
            part.first = ops->first + row * ops->row_step + col;
            apply_loop(first, &in, encodes ? &cast : &part);
            apply_loop(second, &out, encodes ? &part : &cast);
        }
    }
}

void apply_by_element(method how, const lq_tile *tile, const operands *ops) {
    loop *run = find_loop(how, BY_ELEMENT, tile->from, tile->to, tile->rounding);
    if (run)
        apply_loop(run, tile, ops);
    else
        apply_through_f32(how, tile, ops);
}

/* The factors of a piece, one per element, in rows without gaps. */
typedef struct {
    _Alignas(CACHE_LINE) float scale[MOST_EXPANDED + SLACK], offset[MOST_EXPANDED + SLACK];
} expanded_factors;

static void expand(method how, const operands *ops, int64_t row, int64_t rows, int64_t col,
                   int64_t cols, expanded_factors *expanded) {
    const float neutral = neutral_offset(how);
    for (int64_t i = 0; i < rows; i++) {
        const int64_t first = ops->first + (row + i) * ops->row_step;
        expand_row(ops->scale + first, ops->width, col, cols, expanded->scale + i * cols);
        if (ops->offset)
            expand_row(ops->offset + first, ops->width, col, cols, expanded->offset + i * cols);
    }
    if (!ops->offset && how != METHOD_DIVIDE && row == 0)
        expand_row(&neutral, MOST_EXPANDED, 0, rows * cols, expanded->offset);
    fill_slack(expanded->scale + rows * cols, 1);
    fill_slack(expanded->offset + rows * cols, neutral);
}

/* For blocks too narrow for a BY_BLOCK loop. This copies each block's factors out to its elements,
 * and runs a BY_ELEMENT loop. Short rows without gaps then run as one long row. */
OWN_STACK_FRAME void apply_expanded(method how, const lq_tile *tile, const operands *ops) {
    expanded_factors expanded;
    operands part = *ops;
    part.scale = expanded.scale;
    part.offset = expanded.offset;
    part.first = 0;
    part.width = 1;
    for (int64_t col = 0; col < tile->cols; col += MOST_EXPANDED) {
        const int64_t cols = min_i64(MOST_EXPANDED, tile->cols - col);
        /* If all rows have the same factors, one copy serves them. */
        if (!ops->row_step && (cols > MOST_EXPANDED / 4 || !is_gapless(tile))) {
            const lq_tile columns = sub_tile(tile, 0, tile->rows, col, cols);
            expand(how, ops, 0, 1, col, cols, &expanded);
            part.row_step = 0;
            apply_by_element(how, &columns, &part);
            continue;
        }
        part.row_step = cols;
        for (int64_t row = 0, rows; row < tile->rows; row += rows) {
            rows = min_i64(MOST_EXPANDED / cols, tile->rows - row);
            if (row == 0 || ops->row_step) expand(how, ops, row, rows, col, cols, &expanded);
            lq_tile joined = sub_tile(tile, row, rows, col, cols);
            joined = flattened(&joined);
            apply_by_element(how, &joined, &part);
        }
    }
}

void apply(method how, const lq_tile *tile, const operands *ops) {
    loop *run = NULL;
    if (ops->width == 16 && !ops->offset)
        run = find_loop(how, BY_SIXTEEN, tile->from, tile->to, tile->rounding);
    if (!run && suits_block_loops(ops->width)) run = find_block_loop(how, tile);
    if (run)
        apply_loop(run, tile, ops);
    else
        apply_expanded(how, tile, ops);
}
