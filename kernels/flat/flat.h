/* FlatQuant's kernels, and their contracts. They trust their arguments, and expect the default
 * floating-point mode. Strides count bytes, and any alignment will do.
 *
 * Both of FlatQuant's products are C = A * B. A is stored by rows. B is cut into panels, each of at
 * most NR columns, and a microkernel keeps MR rows of one panel's product in registers. An entry of
 * A or B has four bytes: an f32, or a pair of bf16. */
#ifndef LQ_KERNELS_FLAT_FLAT_H
#define LQ_KERNELS_FLAT_FLAT_H

#include "kernels/tile.h"

enum { ENTRY_BYTES = 4, WIDEST_VECTOR_BYTES = 64 };

/* The product of A and one panel of B, as f32.
 *
 * Each sum starts from +0, and runs in ascending order with fused multiply-add, which the portable
 * tier may leave unfused. So the sizes of the strips never show in a result.
 *
 * A row of C may be followed by up to a vector of other values. Rows are stored in ascending order,
 * so they need no gaps for that. */
typedef struct lq_panel_product {
    int64_t rows, cols, depth;
    const uint8_t *a;     /* rows x depth */
    const uint8_t *panel; /* depth x cols, with each row padded to whole vectors */
    uint8_t *c;           /* rows x cols */
    int64_t a_stride, c_stride;
    /* Memory that will be needed next. Some of it is prefetched with each row of C. */
    uintptr_t upcoming;
    int64_t upcoming_per_row;
} lq_panel_product;

typedef struct lq_flat_kernel {
    const char *name;
    int lanes, nr;
    /* Copies float x to y as f32, times the optional f32 `factors`. Each row of y ends in zeros up
     * to a whole vector. Rows are stored in ascending order, so they need no gaps for that. */
    void (*widen)(const lq_tile *tile, const uint8_t *factors, int64_t factors_stride);
    /* Transposes a square of f32 in place. Its side is whole vectors, and it has no gaps. */
    void (*transpose)(uint8_t *square, int64_t side);
    void (*multiply)(const lq_panel_product *product);
    /* With scale = amax(z) / largest, writes encode0(z / scale) as int4, and returns the scale. For
     * unusual values it writes nothing and returns 0, and the general quantiser must be used. */
    float (*quantise_int4)(const uint8_t *z, int64_t count, float largest, uint8_t *codes);
} lq_flat_kernel;

/* x * P2 for bf16, on CPUs that take two steps of a sum in the time of one multiply-add. Its panels
 * are as wide as those of AVX-512's f32 kernel.
 *
 * vdpbf16ps is two fused multiply-adds, the high halves first. With the earlier step there, it
 * gives the f32 kernel's bytes, except that it flushes subnormals. None can arise if every
 * magnitude is 0 or at least 2^-56: values are then multiples of 2^-63, and products and sums of
 * 2^-126. Both functions that make pairs return whether that holds, and pad with zeros. */
typedef struct lq_flat_pair_kernel {
    const char *name;
    /* Makes A from bf16. Like `widen`, it writes whole vectors. */
    bool (*pair_columns)(const lq_tile *tile);
    /* Makes a panel from one of bf16 that has been widened. */
    bool (*pair_rows)(const uint8_t *panel, int64_t rows, int64_t row_bytes, uint8_t *to);
    void (*multiply)(const lq_panel_product *product);
} lq_flat_pair_kernel;

extern const lq_flat_kernel lq_flat_portable, lq_flat_avx2, lq_flat_avx512, lq_flat_neon;
extern const lq_flat_pair_kernel lq_flat_pairs_avx512;

#endif
