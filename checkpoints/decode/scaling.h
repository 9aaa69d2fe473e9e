/* The first step of decoding: from codes to values, by the library's kernels. */
#ifndef LANEQUANT_SCALING_H
#define LANEQUANT_SCALING_H

#include "checkpoints/decode/band.h"

/* What a weight with `groups` needs. Start from zero. */
typedef struct group_tables {
    const encoding *of;
    lq_buffer groups;  /* the weight's own */
    lq_buffer columns; /* a few rows' scales or offsets, transposed */
    lq_buffer spread;  /* those rows' scales, and then their offsets, for each code */
} group_tables;

void group_tables_free(group_tables *tables);

/* Decodes a tile that the band holds into y, which has the tile's shape. */
bool scale_codes(const band *b, group_tables *tables, const lq_context *context, tile part,
                 const lq_tensor *y, problem *why);

#endif
