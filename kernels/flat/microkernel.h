/* The microkernel of lq_panel_product, and the loop that covers a panel with it. */
#ifndef LQ_KERNELS_FLAT_MICROKERNEL_H
#define LQ_KERNELS_FLAT_MICROKERNEL_H

#include "codecs/scalar.h"
#include "kernels/flat/flat.h"
#include "simd/accumulate.h"
#include "simd/lanes.h"

/* MR, the rows of a strip, for panels that are 1, 2, ... vectors wide.
 * A strip needs BUSY_SUMS sums to hide the latency of a multiply-add. It must also leave a register
 * for each vector of the panel, and one for A.
 *
 * UNROLL is how many steps a turn of the loop takes. With a second thread on an x86 core, every
 * instruction of the loop counts. */
#if defined(LQ_AVX512)
#define MR_BY_WIDTH 8, 8, 8, 6, 5
enum { UNROLL = 4 };
#elif defined(LQ_AVX2)
#define MR_BY_WIDTH 8, 6, 4
enum { UNROLL = 4 };
#elif defined(LQ_NEON)
#define MR_BY_WIDTH 8, 8, 6, 6
enum { UNROLL = 1 };
#else
#define MR_BY_WIDTH 8, 5, 3
enum { UNROLL = 1 };
#endif

enum { MOST_VECTORS = sizeof((char[]){MR_BY_WIDTH}), MOST_MR = 8, SHORT_MR = 4, BUSY_SUMS = 8 };

/* With `shares_last`, only half of the last vector holds columns, and each two rows share one
 * vector of sums for it. That saves a quarter of the work on 24 columns of AVX-512. */
typedef struct {
    int rows, vectors;
    bool shares_last;
} strip_shape;

INLINE void add_step(strip_shape strip, const uint8_t *a, int64_t a_stride, const uint8_t *panel,
                     vf sums[][MOST_VECTORS]) {
    const int whole = strip.vectors - strip.shares_last;
    vf b[MOST_VECTORS], above = f32_splat(0);
    UNROLLED_FOR (int64_t v = 0; v < strip.vectors; v++)
        b[v] = v < whole ? f32_load(panel + v * VECTOR_BYTES)
                         : f32_load_twice(panel + v * VECTOR_BYTES);
    UNROLLED_FOR (int r = 0; r < strip.rows; r++) {
        const vf entry = f32_load_splat(a + r * a_stride);
        UNROLLED_FOR (int v = 0; v < whole; v++) sums[r][v] = accumulate(sums[r][v], entry, b[v]);
        if (strip.shares_last && r % 2)
            sums[r][whole] =
                accumulate(sums[r][whole], (vf)vi_halves((vi)above, (vi)entry), b[whole]);
        above = entry;
    }
}

INLINE void microkernel(strip_shape strip, const lq_panel_product *product, int64_t row) {
    const int64_t a_stride = product->a_stride, c_stride = product->c_stride;
    const int64_t step = strip.vectors * VECTOR_BYTES;
    const uint8_t *a = product->a + row * a_stride, *panel = product->panel;
    uint8_t *c = product->c + row * c_stride;
    vf sums[MOST_MR][MOST_VECTORS];
    UNROLLED_FOR (int r = 0; r < strip.rows; r++) {
        UNROLLED_FOR (int v = 0; v < strip.vectors; v++) sums[r][v] = f32_splat(0);
    }
    int64_t k = product->depth;
    for (; UNROLL > 1 && strip.rows * strip.vectors >= BUSY_SUMS && k >= UNROLL; k -= UNROLL) {
        UNROLLED_FOR (int i = 0; i < UNROLL; i++, a += ENTRY_BYTES, panel += step)
            add_step(strip, a, a_stride, panel, sums);
    }
    for (; k > 0; k--, a += ENTRY_BYTES, panel += step) add_step(strip, a, a_stride, panel, sums);

    const int64_t whole = strip.vectors - strip.shares_last;
    UNROLLED_FOR (int r = 0; r < strip.rows; r++, c += c_stride) {
        __asm__("" : "+r"(c)); /* or gcc works out every address before the loop, and spills */
        UNROLLED_FOR (int64_t v = 0; v < whole; v++) f32_store(c + v * VECTOR_BYTES, sums[r][v]);
        if (strip.shares_last) f32_store_half(c + whole * VECTOR_BYTES, sums[r | 1][whole], r % 2);
    }
}

/* Runs strips of one shape from `row` while they fit before `end`, and returns where it stopped. */
INLINE int64_t run_strips(strip_shape strip, const lq_panel_product *product, int64_t row,
                          int64_t end) {
    for (; row + strip.rows <= end; row += strip.rows) {
        prefetch_to_level_2(product->upcoming + (uintptr_t)(row * product->upcoming_per_row),
                            strip.rows * product->upcoming_per_row);
        microkernel(strip, product, row);
    }
    return row;
}

/* Rows go in tall strips, then in low ones, and then singly, which is slow. This takes one or two
 * tall strips fewer if that leaves fewer single rows. */
INLINE int64_t count_tall_strips(int64_t rows, int tall, int low) {
    int64_t best = rows / tall;
    for (int64_t count = best - 1; count >= max_i64(rows / tall - 2, 0); count--)
        if ((rows - count * tall) % low < (rows - best * tall) % low) best = count;
    return best;
}

INLINE void multiply_rows(const lq_panel_product *product, int vectors) {
    if (vectors > MOST_VECTORS) return;
    const int tall = (const int[]){MR_BY_WIDTH}[vectors - 1];
    const int low = tall > SHORT_MR ? SHORT_MR : tall - 1;
    const int64_t rows = product->rows, tall_rows = count_tall_strips(rows, tall, low) * tall;
    /* Narrower vectors waste too little for sharing to pay. */
    const bool can_share = LANES == 16 && vectors > 1 && tall % 2 == 0;
    int64_t row = can_share && product->cols <= vectors * LANES - LANES / 2
                      ? run_strips((strip_shape){tall, vectors, true}, product, 0, tall_rows)
                      : run_strips((strip_shape){tall, vectors, false}, product, 0, tall_rows);
    row = run_strips((strip_shape){low, vectors, false}, product, row, rows);
    run_strips((strip_shape){1, vectors, false}, product, row, rows);
}

static void multiply_panel(const lq_panel_product *product) {
    switch ((product->cols + LANES - 1) / LANES) {
    case 1: multiply_rows(product, 1); break;
    case 2: multiply_rows(product, 2); break;
    case 3: multiply_rows(product, 3); break;
    case 4: multiply_rows(product, 4); break;
    case 5: multiply_rows(product, 5); break;
    }
}

#endif
