/* The elementwise kernels that each tier provides. They trust their arguments, and expect the
 * default floating-point mode. */
#ifndef LQ_KERNELS_ELEMENTWISE_ELEMENTWISE_H
#define LQ_KERNELS_ELEMENTWISE_ELEMENTWISE_H

#include "kernels/tile.h"

typedef enum lq_formula {
    FORMULA_ENCODE,        /* float x: x * scale - offset */
    FORMULA_DECODE,        /* quantised x: (x + offset) * scale */
    FORMULA_WEIGHT_ENCODE, /* encode0((x - offset) / scale) */
    FORMULA_WEIGHT_DECODE, /* (x * scale + offset) * the f32 whose bits are `constant` */
    FORMULA_AMCT_QUANT,    /* `constant` is 2^(b-1) */
    FORMULA_AMCT_DEQUANT   /* `scale` holds deq_scale words, and `constant` is the window's area */
} lq_formula;

/* A conversion whose factors are given. An absent scale is 1, and an absent offset is skipped. */
typedef struct lq_conversion {
    lq_formula formula;
    lq_block block;
    lq_grid scale, offset;
    const float *tensor_scale; /* if not NULL, it multiplies each scale and offset first */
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
    void (*decode_gguf)(const lq_tile *tile);
    /* The largest magnitude in x, or NaN. */
    float (*amax)(const lq_tile *tile);
    /* y = encode0(x * scale); returns x's amax. */
    float (*quant_max)(const lq_tile *tile, float scale);
} lq_kernels;

extern const lq_kernels lq_kernels_portable, lq_kernels_avx2, lq_kernels_avx512,
    lq_kernels_avx512_vbmi, lq_kernels_neon;

#endif
