/* What a loop needs beside its tile. */
#ifndef LQ_KERNELS_ELEMENTWISE_OPERANDS_H
#define LQ_KERNELS_ELEMENTWISE_OPERANDS_H

#include "codecs/vector.h"
#include "kernels/elementwise/elementwise.h"

/* What a loop computes: a formula, or a quicker way to its bytes. */
typedef enum {
    METHOD_ENCODE = FORMULA_ENCODE,
    METHOD_DECODE = FORMULA_DECODE,
    METHOD_WEIGHT_ENCODE = FORMULA_WEIGHT_ENCODE,
    METHOD_WEIGHT_DECODE = FORMULA_WEIGHT_DECODE,
    METHOD_AMCT_QUANT = FORMULA_AMCT_QUANT,
    METHOD_AMCT_DEQUANT = FORMULA_AMCT_DEQUANT, /* `offset` holds 2^shift */
    METHOD_AMCT_WHOLE_OFFSET, /* AMCT_QUANT, where the offset is a small whole number */
    METHOD_AMCT_SHIFT,        /* AMCT_DEQUANT, where the area is 1 and no shift is 0 */
    METHOD_DECODE_INTEGERS,   /* DECODE to bf16, where every result is +0 or normal */
    METHOD_CAST,              /* ENCODE or DECODE without factors */
    METHOD_ADD,               /* DECODE without a scale */
    METHOD_DIVIDE,            /* x / scale */
    METHOD_RECIPROCAL,        /* x * scale + x * offset, with no NaN; see divide.c */
    METHOD_LIFTED_DIVIDE,     /* x / scale, without subnormals; see divide.c */

    /* The rest are in table_walk.h. These divide by the scale: */
    METHOD_QUOTIENT_TABLES, /* by a table for each block; see quotient_tables.h */
    METHOD_MX_TABLE,        /* by one table for all MX blocks */
    /* These multiply by it: */
    METHOD_RESULT_TABLES, /* by a table for each block; see decode_tables.h */
    METHOD_MX_EXPONENTS   /* by adding the exponents of MX scales */
} method;

/* How often a loop takes new factors. BY_SIXTEEN is for NVFP4's blocks, which are shorter than most
 * batches; it takes no offsets. */
typedef enum { BY_BLOCK, BY_SIXTEEN, BY_ELEMENT, GRANULARITIES } granularity;

/* A piece has at most MOST_BLOCKS blocks. An array of their factors ends in SLACK spare entries, so
 * that whole batches can be read and written. */
enum { MOST_BLOCKS = 256, SLACK = BATCH };

/* Each block's operands for the loops that encode by table. */
typedef struct {
    uint32_t threshold[MOST_BLOCKS + SLACK];    /* f16 up to this needs floating point */
    uint32_t table_offset[MOST_BLOCKS + SLACK]; /* in `tables` */
    uint32_t bias[MOST_BLOCKS + SLACK];         /* what dividing by the scale takes from x's bits */
    uint32_t sign_mask[MOST_BLOCKS + SLACK];    /* 0 if the scale is 0, and codes have no sign */
    const uint8_t *tables;
} quotient_plan;

typedef struct {
    /* The block at (row, col) has entry first + row * row_step + col / width of each array. */
    int64_t first, row_step, width;
    const float *scale, *offset;
    const quotient_plan *plan;
    float *amax;                   /* if not NULL, a table encoder raises this to the amax of x */
    const uint16_t (*results)[16]; /* for decoding by table */
    const uint32_t *exponents;     /* of MX scales, placed as in a bf16, in both halves */
    int64_t ahead;                 /* bytes from the input being read to that being prefetched */
    int64_t constant;              /* as in lq_conversion */
    int limit, nan_code;           /* the codes for overflow and for NaN */
} operands;

/* A loop never sees less than a batch: each block of the tile is at least that wide, or else two
 * blocks make exactly one batch. kernels/elementwise/apply.h takes care of all other tiles. */
typedef void loop(const lq_tile *tile, const operands *ops);

/* The offset that changes nothing, not even -0. */
INLINE float neutral_offset(method how) {
    const bool adds = how == METHOD_DECODE || how == METHOD_DECODE_INTEGERS || how == METHOD_ADD ||
                      how == METHOD_WEIGHT_DECODE;
    return adds ? -0.0F : 0.0F;
}

/* Fills an array's slack, so that no lane reads undefined memory. */
INLINE void fill_slack(float *end, float value) {
    UNROLLED_FOR (int64_t i = 0; i < SLACK; i += LANES) f32_store(end + i, f32_splat(value));
}

#endif
