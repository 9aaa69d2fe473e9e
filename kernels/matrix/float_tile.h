/* The register tile of lq_gemm. The including file first defines
 *
 *     vf multiply_add(vf sums, vf left, vf right)
 *
 * for one word of the left operand, in every lane, and a vector of the panel. */
#ifndef LQ_KERNELS_MATRIX_FLOAT_TILE_H
#define LQ_KERNELS_MATRIX_FLOAT_TILE_H

#include "kernels/matrix/tile_sizes.h"

typedef lq_gemm product;

INLINE void add_step(const uint8_t *left, int64_t left_stride, const uint8_t *panel, int rows,
                     int vectors, vf sums[][PANEL_VECTORS]) {
    vf right[PANEL_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) right[v] = f32_load(panel + v * VECTOR_BYTES);
    UNROLLED for (int r = 0; r < rows; r++) {
        const vf word = f32_splat(load_f32(left + r * left_stride));
        UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] =
            multiply_add(sums[r][v], word, right[v]);
    }
}

INLINE void work_off(lq_backlog *backlog, int most_batches) {
    lq_backlog rest = *backlog;
    for (int i = 0; i < most_batches && rest.count >= BATCH; i++) {
        floats values = load_floats(LQ_F32, rest.values);
        UNROLLED for (int v = 0; v < 4; v++) values.v[v] /= f32_splat(rest.scale);
        store_nibbles(rest.codes, encode_integer(LQ_INT4, values));
        rest.values += bytes_of(LQ_F32, BATCH);
        rest.codes += bytes_of(LQ_INT4, BATCH);
        rest.count -= BATCH;
    }
    backlog->values = rest.values;
    backlog->codes = rest.codes;
    backlog->count = rest.count;
}

INLINE void multiply_tile(const lq_gemm *gemm, int64_t row, int rows, int vectors) {
    const int64_t left_stride = gemm->left_stride, out_stride = gemm->out_stride;
    const uint8_t *left = gemm->left + row * left_stride, *panel = gemm->panel;
    uint8_t *out = gemm->out + row * out_stride;
    vf sums[MOST_TILE_ROWS][PANEL_VECTORS];
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] =
            gemm->accumulate ? f32_load(out + r * out_stride + v * VECTOR_BYTES) : f32_splat(0);
    }
    const int64_t step = vectors * VECTOR_BYTES;
    int64_t k = gemm->depth;
    for (; TILE_STEPS > 1 && rows * vectors >= BUSY_SUMS && k >= TILE_STEPS; k -= TILE_STEPS) {
        UNROLLED for (int i = 0; i < TILE_STEPS; i++, left += WORD, panel += step)
            add_step(left, left_stride, panel, rows, vectors, sums);
    }
    for (; k > 0; k--, left += WORD, panel += step)
        add_step(left, left_stride, panel, rows, vectors, sums);
    UNROLLED for (int r = 0; r < rows; r++, out += out_stride) {
        __asm__("" : "+r"(out)); /* or gcc works out every address before the loop, and spills */
        UNROLLED for (int v = 0; v < vectors; v++) f32_store(out + v * VECTOR_BYTES, sums[r][v]);
    }
    /* Half as many values as the tile has, since FlatQuant has two GEMMs. */
    if (gemm->backlog) work_off(gemm->backlog, (rows * vectors + 7) / 8);
}

#include "kernels/matrix/tiles.h"

static void multiply_panel(const lq_gemm *gemm) { multiply_tiles(gemm, gemm); }

#endif
