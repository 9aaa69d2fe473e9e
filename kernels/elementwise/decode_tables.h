/* Decoding `count` blocks by table, for METHOD_DECODE or METHOD_WEIGHT_DECODE. Each function returns
 * false, with nothing written, if its tables don't suit the tile. */
#ifndef LQ_KERNELS_ELEMENTWISE_DECODE_TABLES_H
#define LQ_KERNELS_ELEMENTWISE_DECODE_TABLES_H

#include "kernels/elementwise/operands.h"

/* Tables of 16 results, for tiers that can look bytes up. */
#define decode_by_result_tables PER_TIER(lq_decode_by_result_tables)
bool decode_by_result_tables(method how, const lq_tile *tile, const operands *ops, int64_t count);

/* Tables of 256 results, for the tiers that can't. */
#define decode_by_code_tables PER_TIER(lq_decode_by_code_tables)
bool decode_by_code_tables(method how, const lq_tile *tile, const operands *ops, int64_t count);

#endif
