/* Covers a panel's product with register tiles. The including file first defines `product`, and
 *
 *     multiply_tile(const product *, row, rows, vectors)
 *
 * which is compiled here once for each size of tile. */
#ifndef LQ_KERNELS_MATRIX_TILES_H
#define LQ_KERNELS_MATRIX_TILES_H

#include "kernels/matrix/tile_sizes.h"

INLINE void multiply_rows(const product *operands, int64_t rows, int vectors) {
    if (vectors > PANEL_VECTORS) return;
    const int height = (const int[]){TILE_HEIGHTS}[vectors - 1];
    int64_t row = 0;
    /* Two short tiles are quicker than a tall one and single rows. */
    for (; rows - row >= height && (rows - row != 8 || height == 8); row += height)
        multiply_tile(operands, row, height, vectors);
    for (; rows - row >= SHORT_TILE_ROWS; row += SHORT_TILE_ROWS)
        multiply_tile(operands, row, SHORT_TILE_ROWS, vectors);
    for (; row < rows; row++) multiply_tile(operands, row, 1, vectors);
}

INLINE void multiply_tiles(const product *operands, int64_t rows, int64_t cols) {
    switch (cols / LANES) {
    case 1: multiply_rows(operands, rows, 1); break;
    case 2: multiply_rows(operands, rows, 2); break;
    case 3: multiply_rows(operands, rows, 3); break;
    case 4: multiply_rows(operands, rows, 4); break;
    case 5: multiply_rows(operands, rows, 5); break;
    }
}

#endif
