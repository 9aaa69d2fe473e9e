/* What the microkernels share. A tile is the rows of x whose sums are in registers at once. */
#ifndef LQ_KERNELS_PRODUCTS_TILES_H
#define LQ_KERNELS_PRODUCTS_TILES_H

#include "kernels/products/products.h"
#include "simd/lanes.h"

enum { NR = 2 * LANES, SCALES_BYTES = NR * sizeof(float) };

/* How far a tile has got. A low tile, which has few rows, holds its outputs in registers, or it
 * would wait for each store to come back. A tall tile needs the registers for its sums. */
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

INLINE tile start_tile(const lq_microkernel_call *call, int64_t row, int rows) {
    tile t = {.rows = rows,
              .codes = call->codes,
              .scales = call->scales,
              .shifts = call->shifts,
              .blocks = call->blocks,
              .outputs = call->sums + row * NC,
              .ahead = row && rows > 2 ? 0 : call->ahead};
    UNROLLED_FOR (int r = 0; r < rows; r++) t.x[r] = call->x[row + r] + call->x_offset;
    UNROLLED_FOR (int i = 0; i < 2 * rows; i++) {
        float *output = output_at(&t, i / 2, i % 2);
        if (call->is_first) f32_store(output, f32_splat(0));
        if (holds_outputs(&t)) t.held[i / 2][i % 2] = f32_load(output);
    }
    return t;
}

INLINE void end_tile(const tile *t) {
    UNROLLED_FOR (int i = 0; i < 2 * t->rows; i++) {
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
    if (t->rows > 2 && !t->ahead)
        return; /* for a low tile, this test would cost more than it saves */
    prefetch(t->ahead, bytes);
    t->ahead += bytes;
}

/* Scales the sums of the run whose headers are at `x_at`, and adds them to the outputs. */
INLINE void add_scaled(tile *t, int64_t x_at, const vf *w_scales, vf sums[][2]) {
    UNROLLED_FOR (int r = 0; r < t->rows; r++) {
        const vf x_scale = f32_load_splat(t->x[r] + x_at + offsetof(lq_run_header, scale));
        UNROLLED_FOR (int half = 0; half < 2; half++)
            add_to_output(t, r, half, sums[r][half], w_scales[half] * x_scale);
    }
}

INLINE void add_run(tile *t, int64_t x_at, int64_t block, vf sums[][2]) {
    const uint8_t *scales = t->scales + block * SCALES_BYTES;
    add_scaled(t, x_at, (const vf[]){f32_load(scales), f32_load(scales + VECTOR_BYTES)}, sums);
}

typedef void tile_function(const lq_microkernel_call *call, int64_t row, int rows, lq_type weights);

/* Covers the rows with tiles of `tall`, 4, 2 or 1 rows. `multiply` is compiled once for each. */
INLINE void multiply_tiles(const lq_microkernel_call *call, tile_function *multiply,
                           lq_type weights, int tall) {
    int64_t row = 0;
    for (; tall > 4 && call->rows - row >= tall - 1; row += tall)
        multiply(call, row, tall, weights);
    for (; call->rows - row >= 3; row += 4) multiply(call, row, 4, weights);
    if (call->rows - row == 2) multiply(call, row, 2, weights);
    if (call->rows - row == 1) multiply(call, row, 1, weights);
}

#endif
