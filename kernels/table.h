/* The elementwise kernels that each tier provides. They trust their arguments, and expect the
 * default floating-point mode. */
#ifndef LQ_KERNELS_TABLE_H
#define LQ_KERNELS_TABLE_H

#include "codecs/formats.h"

/* A rectangle of input, and where its output goes. It is never empty. */
typedef struct lq_tile {
    const uint8_t *x;
    uint8_t *y;
    int64_t rows, cols;
    int64_t x_stride, y_stride; /* in bytes */
    lq_type from, to;
    bool stream; /* write past the caches */
    lq_rounding rounding;
} lq_tile;

INLINE lq_tile sub_tile(const lq_tile *tile, int64_t row, int64_t rows, int64_t col, int64_t cols) {
    lq_tile part = *tile;
    part.x += row * tile->x_stride + bytes_of(tile->from, col);
    part.y += row * tile->y_stride + bytes_of(tile->to, col);
    part.rows = rows;
    part.cols = cols;
    return part;
}

/* Whether the rows follow each other without gaps, in both x and y. */
INLINE bool is_gapless(const lq_tile *tile) {
    return tile->rows == 1 || (tile->x_stride == bytes_of(tile->from, tile->cols) &&
                               tile->y_stride == bytes_of(tile->to, tile->cols));
}

/* The same elements as one row, if the tile is gapless. */
INLINE lq_tile flattened(const lq_tile *tile) {
    return is_gapless(tile) ? sub_tile(tile, 0, 1, 0, tile->rows * tile->cols) : *tile;
}

/* Blocks start at a tile's corner, and may be larger than it. */
typedef struct lq_block {
    int64_t height, width;
} lq_block;

enum { MX_BLOCK = 32 };

/* One value per block, or none if `data` is NULL. */
typedef struct lq_grid {
    uint8_t *data;
    int64_t stride; /* bytes between rows of blocks */
    lq_type type;
} lq_grid;

INLINE int64_t factor_bytes(lq_grid grid) { return bytes_of(grid.type, 1); }

/* The same grid from the block at that row and column. */
INLINE lq_grid lq_grid_at(lq_grid grid, int64_t row, int64_t col) {
    if (grid.data) grid.data += row * grid.stride + col * factor_bytes(grid);
    return grid;
}

typedef enum lq_formula {
    FORMULA_ENCODE,      /* float x: x * scale - offset */
    FORMULA_DECODE,      /* quantised x: (x + offset) * scale */
    FORMULA_AMCT_QUANT,  /* `constant` is 2^(b-1) */
    FORMULA_AMCT_DEQUANT /* `scale` holds deq_scale words, and `constant` is the window's area */
} lq_formula;

/* A conversion whose factors are given. An absent scale is 1, and an absent offset is skipped. */
typedef struct lq_conversion {
    lq_formula formula;
    lq_block block;
    lq_grid scale, offset;
    const float *tensor_scale; /* if not NULL, it multiplies each scale first */
    bool square_scale, invert_scale, negate_offset; /* in this order, before the formula */
    bool overflow;                                  /* instead of saturating */
    int64_t constant;
} lq_conversion;

/* How a block's amax becomes its scale. The fields are those of lq_block_quant_options. */
typedef struct lq_scale_rule {
    float largest;
    float scale_floor, min_scale;
    bool pow2_scale;
    const float *amax; /* if not NULL, the tile is part of one block, whose amax this is */
} lq_scale_rule;

typedef struct lq_kernels {
    const char *name;
    void (*convert)(const lq_tile *tile, const lq_conversion *conversion);
    /* Writes f32 scales. */
    void (*block_quant)(const lq_tile *tile, lq_block block, const lq_scale_rule *rule,
                        lq_grid scale);
    /* Writes e8m0 scales for 1 x 32 blocks. */
    void (*mx_quant)(const lq_tile *tile, float dst_type_max, lq_grid scale);
    /* The largest magnitude in x, or NaN. */
    float (*amax)(const lq_tile *tile);
    /* y = encode0(x * scale); returns x's amax. */
    float (*quant_max)(const lq_tile *tile, float scale);
} lq_kernels;

extern const lq_kernels lq_kernels_portable, lq_kernels_avx2, lq_kernels_avx512,
    lq_kernels_avx512_vbmi, lq_kernels_neon;

#endif
