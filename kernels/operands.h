/* What a loop needs beside its tile. */
#ifndef LQ_KERNELS_OPERANDS_H
#define LQ_KERNELS_OPERANDS_H

#include "codecs/vector.h"
#include "kernels/table.h"

typedef enum {
    METHOD_ENCODE = FORMULA_ENCODE,
    METHOD_DECODE = FORMULA_DECODE,
    METHOD_AMCT_QUANT = FORMULA_AMCT_QUANT,
    METHOD_AMCT_DEQUANT = FORMULA_AMCT_DEQUANT, /* `offset` holds 2^shift */
    METHOD_DIVIDE,                              /* x / scale */
    METHOD_RECIPROCAL,      /* x * scale + x * offset, with no NaN; see split_reciprocals */
    METHOD_QUOTIENT_TABLES, /* x / scale, by a table for each block; see quotient_tables.h */
    METHOD_MX_TABLE, /* the same for MX blocks, whose scales are powers of two and share a table */
    METHOD_RESULT_TABLES, /* x * scale, by a table for each block; see decode_tables.h */
    METHOD_MX_EXPONENTS   /* x * scale for MX blocks, by adding exponents */
} method;

/* How often a loop takes new factors. BY_SIXTEEN is for NVFP4's blocks, which are shorter than most
 * batches; it takes no offsets. */
typedef enum { BY_BLOCK, BY_SIXTEEN, BY_ELEMENT, GRANULARITIES } granularity;

/* Arrays of factors end in SLACK spare entries, so that whole batches can be read and written. */
enum { MOST_BLOCKS = 256, SLACK = BATCH };
enum { CACHE_LINE = 64 };

typedef struct {
    uint32_t table_offset[MOST_BLOCKS + SLACK], bias[MOST_BLOCKS + SLACK],
        sign_mask[MOST_BLOCKS + SLACK];
    const uint8_t *tables;
} quotient_plan;

typedef struct {
    /* The block at (row, col) has entry first + row * row_step + col / width of each array. */
    int64_t first, row_step, width;
    const float *scale, *offset;
    const quotient_plan *plan;
    float *amax; /* if not NULL, a table encoder raises this to the amax of x */
    const uint16_t (*results)[16];
    const uint32_t *exponents; /* of MX scales, placed as in a bf16, in both halves */
    int64_t ahead;             /* bytes from the input being read to that being prefetched */
    int64_t constant;
    int limit, nan_code;
} operands;

/* Every block of the tile, or else every pair of half-batch blocks, covers a batch or more. */
typedef void loop(const lq_tile *tile, const operands *ops);

/* The offset that changes nothing, not even -0. */
INLINE float neutral_offset(method how) { return how == METHOD_DECODE ? -0.0F : 0.0F; }

/* Fills an array's slack, so that no lane reads undefined memory. */
INLINE void fill_slack(float *end, float value) {
    UNROLLED for (int64_t i = 0; i < SLACK; i += LANES) f32_store(end + i, f32_splat(value));
}

#endif
