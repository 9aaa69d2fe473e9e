/* What the microkernels share. A tile is the rows of x that one of them holds sums for at a time. */
#ifndef LQ_KERNELS_PRODUCTS_TILES_H
#define LQ_KERNELS_PRODUCTS_TILES_H

#include "kernels/products/table.h"
#include "simd/lanes.h"

enum { NR = 2 * LANES, SCALES_BYTES = NR * sizeof(float), LINE = 64 };

/* How far a tile has got. A low one holds its outputs in registers, as it would otherwise wait for
 * each store to come back. A tall one needs the registers for its sums. */
typedef struct {
    int rows;
    const uint8_t *x[MOST_MR];
    const uint8_t *codes, *scales, *shifts;
    lq_block_cursor blocks;
    float *outputs;
    vf held[MOST_MR][2];
    uintptr_t ahead; /* 0 if an earlier tile has done the prefetching */
} tile;

INLINE bool holds_outputs(const tile *t) { return t->rows <= VECTOR_REGISTERS / 8; }

INLINE float *output_at(const tile *t, int64_t row, int64_t half) {
    return t->outputs + row * NC + half * LANES;
}

INLINE tile start_tile(const lq_microkernel_call *p, int64_t row, int rows) {
    tile t = {.rows = rows,
              .codes = p->codes,
              .scales = p->scales,
              .shifts = p->shifts,
              .blocks = p->blocks,
              .outputs = p->sums + row * NC,
              .ahead = row && rows > 2 ? 0 : p->ahead};
    UNROLLED for (int r = 0; r < rows; r++) t.x[r] = p->x[row + r] + p->x_offset;
    UNROLLED for (int i = 0; i < 2 * rows; i++) {
        float *output = output_at(&t, i / 2, i % 2);
        if (p->is_first) f32_store(output, f32_splat(0));
        if (holds_outputs(&t)) t.held[i / 2][i % 2] = f32_load(output);
    }
    return t;
}

INLINE void end_tile(const tile *t) {
    UNROLLED for (int i = 0; i < 2 * t->rows; i++) {
        if (holds_outputs(t)) f32_store(output_at(t, i / 2, i % 2), t->held[i / 2][i % 2]);
    }
}

INLINE void add_to_output(tile *t, int row, int half, vf a, vf b) {
    if (holds_outputs(t))
        t->held[row][half] = f32_fma(a, b, t->held[row][half]);
    else
        f32_store(output_at(t, row, half), f32_fma(a, b, f32_load(output_at(t, row, half))));
}

INLINE void prefetch_codes(tile *t, int64_t bytes) {
    if (t->rows > 2 && !t->ahead) return; /* a low tile doesn't stop to ask */
    UNROLLED for (int64_t i = 0; i < bytes; i += LINE) prefetch(t->ahead + i);
    t->ahead += bytes;
}

/* Scales the sums of the run whose headers are at `x_at`, and adds them to the outputs. */
INLINE void add_scaled(tile *t, int64_t x_at, const vf *w_scales, vf sums[][2]) {
    UNROLLED for (int r = 0; r < t->rows; r++) {
        const vf x_scale = f32_load_splat(t->x[r] + x_at + offsetof(lq_run_header, scale));
        UNROLLED for (int half = 0; half < 2; half++)
            add_to_output(t, r, half, sums[r][half], w_scales[half] * x_scale);
    }
}

INLINE void add_run(tile *t, int64_t x_at, int64_t block, vf sums[][2]) {
    const uint8_t *scales = t->scales + block * SCALES_BYTES;
    add_scaled(t, x_at, (const vf[]){f32_load(scales), f32_load(scales + VECTOR_BYTES)}, sums);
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
