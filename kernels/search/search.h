/* The kernels that choose scales for 4-bit weights: NVFP4's plain rule, and the scale search. They
 * trust their arguments, and expect the default floating-point mode. */
#ifndef LQ_KERNELS_SEARCH_SEARCH_H
#define LQ_KERNELS_SEARCH_SEARCH_H

#include "kernels/elementwise/elementwise.h"

enum { NV_BLOCK = 16 };

/* The least g that is taken from a tensor. Times e4m3's least value, it is the least normal f32. */
#define LEAST_TENSOR_SCALE 0x1p-117F

/* A scheme is a type of codes together with a type of scales. */
typedef enum lq_scheme {
    SCHEME_INT4,  /* int4 with f32 */
    SCHEME_MXFP4, /* e2m1 with e8m0 */
    SCHEME_NVFP4  /* e2m1 with e4m3, times the tensor's scale */
} lq_scheme;

typedef struct lq_search {
    lq_scheme scheme;
    int64_t width;             /* of a block, which is one row high */
    const uint8_t *importance; /* an f32 for each column of the tile, or NULL for ones */
    float largest_importance;  /* no less than any of them */
    lq_scale_rule rule;        /* int4's limits on a scale's magnitude */
    float tensor_scale;        /* NVFP4's g, and 1 for the others */
} lq_search;

typedef struct lq_search_kernels {
    const char *name;
    /* Writes e4m3 scales for 1 x 16 blocks, and e2m1 codes unless a search will follow. */
    void (*nv_quant)(const lq_tile *tile, float tensor_scale, lq_grid scale, bool with_codes);
    /* `scale` holds the plain rule's scales. This replaces those that it can improve, and writes
     * the codes again. Its choice for a block depends neither on the tier nor on the tile. */
    void (*search)(const lq_tile *tile, const lq_search *search, lq_grid scale);
} lq_search_kernels;

extern const lq_search_kernels lq_search_portable, lq_search_avx2, lq_search_avx512, lq_search_neon;

#endif
