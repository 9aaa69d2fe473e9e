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

/* Single rows are slow, so this gives up tall tiles where short ones then leave fewer of them. */
INLINE int64_t count_tall_tiles(int64_t rows, int tall, int low) {
    int64_t best = rows / tall;
    for (int64_t count = best - 1; count >= max_i64(rows / tall - 2, 0); count--)
        if ((rows - count * tall) % low < (rows - best * tall) % low) best = count;
    return best;
}

INLINE void multiply_rows(const product *operands, const lq_gemm *gemm, int vectors) {
    if (vectors > PANEL_VECTORS) return;
    const int tall = (const int[]){TILE_HEIGHTS}[vectors - 1];
    const int low = tall > SHORT_TILE_ROWS ? SHORT_TILE_ROWS : tall - 1;
    const int64_t rows = gemm->rows, tall_rows = count_tall_tiles(rows, tall, low) * tall;
    int64_t row = 0;
    for (; row < tall_rows; row += tall) run_tile(operands, gemm, row, tall, vectors);
    for (; rows - row >= low; row += low) run_tile(operands, gemm, row, low, vectors);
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
