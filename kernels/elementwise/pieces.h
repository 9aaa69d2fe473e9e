/* Cutting a tile into pieces of whole blocks, few enough that their factors fit on the stack. */
#ifndef LQ_KERNELS_ELEMENTWISE_PIECES_H
#define LQ_KERNELS_ELEMENTWISE_PIECES_H

#include "kernels/elementwise/operands.h"

/* A piece is one row of blocks, or several if blocks are one element high. */
typedef struct {
    lq_tile whole, tile; /* all of the work, and this piece of it */
    lq_block block;
    int64_t most_rows, most_cols;
    int64_t row, col;             /* where it starts, in elements */
    int64_t block_row, block_col; /* the same in blocks */
    int64_t blocks_down, blocks_across;
    int64_t ahead; /* bytes from the input being read to that being prefetched */
} piece;

INLINE bool grid_is_gapless(lq_grid grid, int64_t blocks_across) {
    return !grid.data || grid.stride == blocks_across * factor_bytes(grid);
}

/* Long rows are quicker than short ones. So where the tile and its grids have no gaps, this sees
 * them as a single row, and changes the block to match. */
static inline lq_tile join_rows(const lq_tile *tile, lq_block *block, lq_grid grid,
                                lq_grid other_grid) {
    if (block->height >= tile->rows && block->width >= tile->cols) { /* it is all one block */
        const lq_tile joined = flattened(tile);
        block->width = max_i64(joined.cols, BATCH);
        return joined;
    }
    if (tile->rows == 1 || !is_gapless(tile)) return *tile;
    /* Each block must be one run of memory: either whole rows, or an equal part of one row. */
    const int64_t width = min_i64(block->width, tile->cols), across = tile->cols / width;
    if (across * width != tile->cols || (block->height > 1 && across > 1) ||
        !grid_is_gapless(grid, across) || !grid_is_gapless(other_grid, across))
        return *tile;
    *block = (lq_block){1, block->height * width};
    return flattened(tile);
}

/* Prepares for next_piece. A piece has up to `elements` elements, unless one block is larger. */
static inline piece plan_pieces(const lq_tile *tile, lq_block block, lq_grid grid,
                                lq_grid other_grid, int64_t elements, int64_t most_blocks) {
    enum { PREFETCH_BYTES = 8 << 10, LEAST_COLS = 256 };
    piece p = {.whole = join_rows(tile, &block, grid, other_grid)};
    const int64_t cols = p.whole.cols;
    p.block =
        (lq_block){min_i64(block.height, p.whole.rows), min_i64(block.width, max_i64(cols, BATCH))};
    const int64_t wanted_cols = max_i64(elements / p.block.height, LEAST_COLS);
    const int64_t across = max_i64(min_i64(wanted_cols / p.block.width, most_blocks), 1);
    /* Whole vectors of factors are cheaper, and keep 4-bit pieces on byte boundaries. */
    p.most_cols =
        min_i64((across > LANES ? across - across % LANES : across) * p.block.width, cols);
    p.most_rows = p.block.height;
    if (p.block.height == 1 && p.most_cols == cols)
        p.most_rows =
            max_i64(min_i64(elements / cols, most_blocks / divide_up(cols, p.block.width)), 1);

    /* If the pieces go down the rows, so must the prefetching. */
    p.ahead = PREFETCH_BYTES;
    if (p.whole.rows > 1 && (p.most_rows > 1 || p.most_cols == cols))
        p.ahead = divide_up(PREFETCH_BYTES, bytes_of(tile->from, p.most_cols)) * p.whole.x_stride;
    return p;
}

/* The same for a kernel that reads each piece twice: for its amax, and then from cache. */
static inline piece plan_two_passes(const lq_tile *tile, lq_block block, lq_grid scale) {
    /* Larger pieces cost less to set up, but from memory the pause for amax must be short. */
    enum { FROM_CACHE = 16 << 10, FROM_MEMORY = 8 << 10, IN_L2 = 256 << 10, AHEAD = 16 << 10 };
    const int64_t height = min_i64(min_i64(block.height, tile->rows), IN_L2 / FROM_MEMORY);
    const int64_t bytes = height > 1 || tile->stream ? height * FROM_MEMORY : FROM_CACHE;
    piece p =
        plan_pieces(tile, block, scale, scale, bytes * 8 / format_of(tile->from).bits, MOST_BLOCKS);
    const int64_t row_bytes = bytes_of(tile->from, p.most_cols);
    if (p.block.height == 1 && row_bytes <= IN_L2)
        p.ahead = p.most_rows > 1 ? 2 * p.ahead : max_i64(p.ahead, max_i64(AHEAD, row_bytes));
    return p;
}

/* Moves to the first piece, or the next. False after the last. */
INLINE bool next_piece(piece *p) {
    p->col += p->tile.cols;
    p->block_col += p->blocks_across;
    if (p->col == p->whole.cols) {
        p->col = p->block_col = 0;
        p->row += p->tile.rows;
        p->block_row += p->blocks_down;
        if (p->row == p->whole.rows) return false;
    }
    const int64_t cols = min_i64(p->most_cols, p->whole.cols - p->col);
    if (cols != p->tile.cols) p->blocks_across = divide_up(cols, p->block.width);
    p->tile =
        sub_tile(&p->whole, p->row, min_i64(p->most_rows, p->whole.rows - p->row), p->col, cols);
    p->blocks_down = p->block.height == 1 ? p->tile.rows : 1;
    return true;
}

INLINE int64_t block_count(const piece *p) { return p->blocks_down * p->blocks_across; }

/* The usual operands: the piece's scales in row-major order, saturation, and code 0 for NaN. */
INLINE operands operands_of(const piece *p, const float *scale) {
    return (operands){.row_step = p->blocks_down > 1 ? p->blocks_across : 0,
                      .width = p->block.width,
                      .scale = scale,
                      .ahead = p->ahead,
                      .limit = format_of(p->tile.to).largest_code};
}

/* Copies the piece's factors, which lie in row-major order, to their place in the grid. */
INLINE void store_factors(const piece *p, lq_grid grid, const void *factors, int64_t size) {
    const int64_t row_bytes = p->blocks_across * size;
    uint8_t *target = grid.data + p->block_row * grid.stride + p->block_col * size;
    const int64_t runs = grid.stride == row_bytes ? 1 : p->blocks_down;
    for (int64_t i = 0; i < runs; i++)
        memcpy(target + i * grid.stride, (const uint8_t *)factors + i * row_bytes,
               (size_t)(runs == 1 ? p->blocks_down * row_bytes : row_bytes));
}

#endif
