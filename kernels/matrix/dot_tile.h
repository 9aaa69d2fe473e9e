/* The register tile of lq_dot_gemm. The including file first defines the type dot_sums, and
 *
 *     dot_zero()
 *     dot_by_word(sums, left, right)   adds the products of one word with a vector of the panel
 *     value_of_run(sums, excess)       the sums as f32 */
#ifndef LQ_KERNELS_MATRIX_DOT_TILE_H
#define LQ_KERNELS_MATRIX_DOT_TILE_H

#include "kernels/matrix/tile_sizes.h"

typedef lq_dot_gemm product;

INLINE void add_scaled_run(const lq_dot_gemm *dots, int64_t row, int rows, int vectors, int64_t run,
                           dot_sums sums[][PANEL_VECTORS]) {
    const int64_t block = dots->left_scales.block_of[run], stride = dots->gemm.out_stride;
    const int64_t first = run * vectors * LANES;
    const float *panel_scales = dots->panel_scales + first;
    const float *const *left_scales = dots->left_scales.rows + row;
    uint8_t *out = dots->gemm.out + row * stride;
    UNROLLED for (int r = 0; r < rows; r++, out += stride) {
        vf left_scale = f32_splat(left_scales[r][block]);
        UNROLLED for (int v = 0; v < vectors; v++) {
            vf sum = value_of_run(sums[r][v], dots->excess + first + v * LANES);
            vf scale = left_scale * f32_load(panel_scales + v * LANES);
            f32_store(out + v * VECTOR_BYTES,
                      f32_fma(sum, scale, f32_load(out + v * VECTOR_BYTES)));
        }
    }
}

INLINE void multiply_tile(const lq_dot_gemm *dots, int64_t row, int rows, int vectors) {
    const int64_t stride = dots->gemm.left_stride, depth = dots->gemm.depth;
    const uint8_t *left = dots->gemm.left + row * stride, *panel = dots->gemm.panel;
    for (int64_t run = 0, start = 0; start < depth; run++, start += dots->run) {
        dot_sums sums[MOST_TILE_ROWS][PANEL_VECTORS];
        UNROLLED for (int r = 0; r < rows; r++) {
            UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = dot_zero();
        }
        int64_t k = min_i64(dots->run, depth - start);
        do {
            vi right[PANEL_VECTORS];
            UNROLLED for (int v = 0; v < vectors; v++) right[v] = vi_load(panel + v * VECTOR_BYTES);
            UNROLLED for (int r = 0; r < rows; r++) {
                UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] =
                    dot_by_word(sums[r][v], left + r * stride, right[v]);
            }
            left += WORD;
            panel += vectors * VECTOR_BYTES;
        } while (--k);
        add_scaled_run(dots, row, rows, vectors, run, sums);
    }
}

#include "kernels/matrix/tiles.h"

static void multiply_panel(const lq_dot_gemm *dots) { multiply_tiles(dots, &dots->gemm); }

#endif
