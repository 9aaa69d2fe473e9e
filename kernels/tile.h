/* How every family of kernels is shown its part of a tensor, and of that tensor's scales. */
#ifndef LQ_KERNELS_TILE_H
#define LQ_KERNELS_TILE_H

#include "codecs/formats.h"

/* A rectangle of input, and where its output goes. It is never empty. */
typedef struct lq_tile {
    const uint8_t *x;
    uint8_t *y;
    int64_t rows, cols;
    int64_t x_stride, y_stride; /* in bytes */
    lq_type from, to;
    bool stream; /* write past the caches */
    bool fans;   /* while doing so, prefetch in fans too; see simd/cache.h */
    lq_rounding rounding;
} lq_tile;

INLINE lq_tile sub_tile(const lq_tile *tile, int64_t row, int64_t rows, int64_t col, int64_t cols) {
    lq_tile part = *tile;
    part.x += row * tile->x_stride + bytes_of(tile->from, col);
    part.y += row * tile->y_stride + bytes_of(tile->to, col);
    part.rows = rows;
    part.cols = cols;
    return part;
}

/* Whether the rows follow each other without gaps, in both x and y. */
INLINE bool is_gapless(const lq_tile *tile) {
    return tile->rows == 1 || (tile->x_stride == bytes_of(tile->from, tile->cols) &&
                               tile->y_stride == bytes_of(tile->to, tile->cols));
}

/* The same elements as one row, if the tile is gapless. */
INLINE lq_tile flattened(const lq_tile *tile) {
    return is_gapless(tile) ? sub_tile(tile, 0, 1, 0, tile->rows * tile->cols) : *tile;
}

/* Blocks start at a tile's corner, and may be larger than it. */
typedef struct lq_block {
    int64_t height, width;
} lq_block;

enum { MX_BLOCK = 32 };

/* One value per block, or none if `data` is NULL. */
typedef struct lq_grid {
    uint8_t *data;
    int64_t stride; /* bytes between rows of blocks */
    lq_type type;
} lq_grid;

INLINE int64_t factor_bytes(lq_grid grid) { return bytes_of(grid.type, 1); }

/* The same grid from the block at that row and column. */
INLINE lq_grid lq_grid_at(lq_grid grid, int64_t row, int64_t col) {
    if (grid.data) grid.data += row * grid.stride + col * factor_bytes(grid);
    return grid;
}

#endif
