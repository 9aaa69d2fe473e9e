/* What the microkernels share. A tile is the rows of x that one of them holds sums for at a time. */
#ifndef LQ_KERNELS_PRODUCTS_TILES_H
#define LQ_KERNELS_PRODUCTS_TILES_H

#include "kernels/products/table.h"
#include "simd/lanes.h"

enum { NR = 2 * LANES, SCALES_BYTES = NR * sizeof(float), MOST_ABREAST = 4 };

/* How far a tile has got. */
typedef struct {
    const uint8_t *x[MOST_MR];
    const uint8_t *codes, *scales, *shifts;
    lq_block_cursor blocks;
    float *sums;
    uintptr_t ahead; /* 0 if an earlier tile has done the prefetching */
} tile;

INLINE tile start_tile(const lq_microkernel_call *p, int64_t row, int rows) {
    tile t = {.codes = p->codes,
              .scales = p->scales,
              .shifts = p->shifts,
              .blocks = p->blocks,
              .sums = p->sums + row * NC,
              .ahead = row ? 0 : p->ahead};
    UNROLLED for (int r = 0; r < rows; r++) t.x[r] = p->x[row + r] + p->x_offset;
    return t;
}

INLINE void prefetch_codes(tile *t, int64_t bytes) {
    enum { LINE = 64 };
    if (!t->ahead) return;
    UNROLLED for (int64_t i = 0; i < bytes; i += LINE) prefetch(t->ahead + i);
    t->ahead += bytes;
}

/* Adds one run's unscaled sums for one row, whose header is given, to the outputs. */
INLINE void add_run(const tile *t, int row, const uint8_t *header, int64_t block, const vf *sums) {
    const vf x_scale = f32_load_splat(header + offsetof(lq_run_header, scale));
    UNROLLED for (int64_t half = 0; half < 2; half++) {
        const vf scale = f32_load(t->scales + block * SCALES_BYTES + half * VECTOR_BYTES) * x_scale;
        float *total = t->sums + row * NC + half * LANES;
        f32_store(total, f32_fma(sums[half], scale, f32_load(total)));
    }
}

typedef void tile_function(const lq_microkernel_call *p, int64_t row, int rows, lq_type weights);

/* Covers the rows with tiles of `tall`, 4, 2 or 1 rows. `multiply` is compiled once for each. */
INLINE void multiply_tiles(const lq_microkernel_call *p, tile_function *multiply, lq_type weights,
                           int tall) {
    int64_t row = 0;
    for (; tall > 4 && p->rows - row >= tall - 1; row += tall) multiply(p, row, tall, weights);
    for (; p->rows - row >= 3; row += 4) multiply(p, row, 4, weights);
    if (p->rows - row == 2) multiply(p, row, 2, weights);
    if (p->rows - row == 1) multiply(p, row, 1, weights);
}

#endif
