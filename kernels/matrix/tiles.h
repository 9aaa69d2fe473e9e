/* Covers a panel's product with register tiles. The including file first defines `product`, and
 *
 *     multiply_tile(const product *, row, rows, vectors)
 *
 * which is compiled here once for each size of tile. */
#ifndef LQ_KERNELS_MATRIX_TILES_H
#define LQ_KERNELS_MATRIX_TILES_H

#include "kernels/matrix/tile_sizes.h"

INLINE void run_tile(const product *operands, const lq_gemm *gemm, int64_t row, int rows,
                     int vectors) {
    prefetch_rows(&gemm->next, row, rows);
    multiply_tile(operands, row, rows, vectors);
}

INLINE void multiply_rows(const product *operands, const lq_gemm *gemm, int vectors) {
    if (vectors > PANEL_VECTORS) return;
    const int height = (const int[]){TILE_HEIGHTS}[vectors - 1];
    const int64_t rows = gemm->rows;
    int64_t row = 0;
    const bool has_short = height > SHORT_TILE_ROWS;
    /* Two short tiles are quicker than a tall one and single rows. */
    const int64_t left_for_short =
        has_short && height < 2 * SHORT_TILE_ROWS ? 2 * SHORT_TILE_ROWS : 0;
    for (; rows - row >= height && rows - row != left_for_short; row += height)
        run_tile(operands, gemm, row, height, vectors);
    for (; has_short && rows - row >= SHORT_TILE_ROWS; row += SHORT_TILE_ROWS)
        run_tile(operands, gemm, row, SHORT_TILE_ROWS, vectors);
    for (; row < rows; row++) run_tile(operands, gemm, row, 1, vectors);
}

INLINE void multiply_tiles(const product *operands, const lq_gemm *gemm) {
    switch (gemm->cols / LANES) {
    case 1: multiply_rows(operands, gemm, 1); break;
    case 2: multiply_rows(operands, gemm, 2); break;
    case 3: multiply_rows(operands, gemm, 3); break;
    case 4: multiply_rows(operands, gemm, 4); break;
    case 5: multiply_rows(operands, gemm, 5); break;
    }
}

#endif
