/* A tensor is read one rectangle at a time, so that memory stays bounded. Such a rectangle is a
 * tile, and the shape that it is cut from is a grid. */
#ifndef LANEQUANT_TILES_H
#define LANEQUANT_TILES_H

#include "checkpoints/checkpoint.h"

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t divide_up(int64_t a, int64_t b) { return a / b + (a % b != 0); }

/* A tensor as a stack of matrices. */
typedef struct grid {
    int64_t matrices, rows, cols;
    int bits; /* of an element */
} grid;

/* Ranks other than 2 and 3 give one long row. */
grid grid_of_view(const lq_tensor *view);
/* Counts the elements of the tensor's type, or of its dtype if the library has no such type. */
grid grid_of(const tensor *t);
/* The tensor's bytes as one row. */
grid grid_of_bytes(const tensor *t);

/* A rectangle of one matrix. */
typedef struct tile {
    int64_t matrix, row, col, rows, cols;
} tile;

/* The same elements of the transposed matrix. */
static inline tile flip_tile(tile t) { return (tile){t.matrix, t.col, t.row, t.cols, t.rows}; }

/* Where a tile lies in its file: `count` runs of `bytes`, `stride` apart. */
typedef struct runs {
    int64_t offset, count, bytes, stride;
} runs;

runs locate_tile(const tensor *t, grid shape, tile part);
/* In memory, the tile's rows have no gaps. */
bool try_read_tile(const stored *source, grid shape, tile part, void *data, problem *why);

/* The elements that share a scale. 0 is the whole axis. */
typedef struct block {
    int64_t rows, cols;
} block;

/* The same blocks of a matrix, with sides from 1 to the matrix's own. */
block block_within(block size, int64_t rows, int64_t cols);
/* Reads "128" or "1x128". */
bool parse_block(const char *text, block *size);
/* The grid of a tensor's scales, and the scales that a tile uses. Neither side of `size` is 0. */
grid scale_grid(grid codes, block size, lq_type scale_type);
tile scale_tile(tile part, block size);

#endif
