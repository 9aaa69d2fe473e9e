/* A matrix of activations or weights as the products' loops read it, with its block scales. */
#ifndef LQ_DISPATCH_PRODUCTS_OPERAND_H
#define LQ_DISPATCH_PRODUCTS_OPERAND_H

#include "codecs/scalar.h"
#include "dispatch/tasks.h"
#include "dispatch/weight.h"
#include "kernels/products/panels.h"

typedef struct lq_operand {
    lq_grid values;
    lq_grid scale, shift; /* either may have no type */
    lq_block block;       /* neither side is 0 */
    int64_t rows, cols;
} lq_operand;

static inline uint8_t *values_at(const lq_operand *operand, int64_t row, int64_t col) {
    return operand->values.data + row * operand->values.stride +
           bytes_of(operand->values.type, col);
}

/* One matrix of a weight. */
static inline lq_operand matrix_of(const lq_weight_arg *w, int64_t index) {
    const int64_t block_row = index * divide_up(w->rows, w->block.height);
    return (lq_operand){lq_grid_at(lq_grid_of(&w->codes), index * w->rows, 0),
                        lq_grid_at(lq_grid_of(&w->scale), block_row, 0),
                        lq_grid_at(lq_grid_of(&w->shift), block_row, 0),
                        w->block,
                        w->rows,
                        w->codes.cols};
}

/* The same operand, from that row and column on. */
static inline lq_operand operand_from(lq_operand whole, int64_t row, int64_t col) {
    const int64_t block_row = row / whole.block.height, block_col = col / whole.block.width;
    whole.values.data = values_at(&whole, row, col);
    whole.scale = lq_grid_at(whole.scale, block_row, block_col);
    whole.shift = lq_grid_at(whole.shift, block_row, block_col);
    return whole;
}

static inline bool blocks_end_at(int64_t step, const lq_operand *operand) {
    return operand->block.width >= operand->cols || operand->block.width % step == 0;
}

/* Whether the operand's scales change only at multiples of `step` columns. */
static inline bool changes_only_at(int64_t step, const lq_operand *operand) {
    return !operand->scale.type || blocks_end_at(step, operand);
}

/* a / b, for a of at least 0. Block sizes are nearly always whole axes or powers of two, and a
 * division takes as long as a small panel's product. */
static inline int64_t quotient_of(int64_t a, int64_t b) {
    return a < b ? 0 : b & (b - 1) ? a / b : a >> __builtin_ctzll((uint64_t)b);
}

/* How many blocks some rows or columns lie in. There is at least one of them. */
static inline int64_t blocks_touched(int64_t first, int64_t count, int64_t block_size) {
    return quotient_of(first + count - 1, block_size) + 1 - quotient_of(first, block_size);
}

/* Widens the scales of a part's columns, in one row of blocks. */
static inline void widen_row_scales(const lq_panel_kernels *kernels, const lq_operand *operand,
                                    int64_t block_row, lq_part part, float *to) {
    const int64_t width = operand->block.width, count = blocks_touched(part.col, part.cols, width);
    const lq_grid first = lq_grid_at(operand->scale, block_row, quotient_of(part.col, width));
    kernels->widen(first.type, first.data, count, to);
}

/* A cursor from column `col` on, which calls that column's block 0. */
static inline lq_block_cursor cursor_at(int64_t col, int64_t block_width, int run) {
    const int64_t left = block_width - (col - quotient_of(col, block_width) * block_width);
    return (lq_block_cursor){0, divide_up(left, run), divide_up(block_width, run)};
}

#endif
