/* Choosing the tables of codecs/scaled.h and codecs/lookup/scaled_f16.h for each block. */
#ifndef LQ_KERNELS_ELEMENTWISE_QUOTIENT_TABLES_H
#define LQ_KERNELS_ELEMENTWISE_QUOTIENT_TABLES_H

#include "kernels/elementwise/table_cache.h"

/* The tables and loop for a tile, or NULL where there are none. */
typedef struct {
    const uint8_t *tables;
    loop *run;
    table_lease lease; /* which the caller ends */
} table_set;

/* Finds the tables for scales of amax / largest. If `largest` is 0, the scales are powers of two,
 * and one table serves them all. */
#define find_tables PER_TIER(lq_find_tables)
table_set find_tables(method how, const lq_tile *tile, int64_t width, float largest);

/* False for f16 blocks so small that many of their batches would hold a subnormal. */
#define f16_tables_pay PER_TIER(lq_f16_tables_pay)
bool f16_tables_pay(const float *amax, int64_t count);

/* Encodes regular blocks. A block's key is its amax, or its scale if that is a power of two. */
#define encode_by_tables PER_TIER(lq_encode_by_tables)
void encode_by_tables(const lq_tile *tile, operands *ops, int64_t count, const table_set *set,
                      const float *keys);

/* Encodes x times one scale, and finds x's amax on the way. It returns false if no table suits, or
 * if that amax turns out too large for one. The caller must then do the tile in floating point. */
#define multiply_by_table PER_TIER(lq_multiply_by_table)
bool multiply_by_table(const lq_tile *tile, const operands *shared_ops, float *amax);

#endif
