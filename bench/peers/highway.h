/* C bindings for block quantisation written with Google Highway, which is C++ only. */
#ifndef BENCH_HIGHWAY_H
#define BENCH_HIGHWAY_H

#include <lanequant.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The kernels have no code for partial vectors: cols and block_cols are multiples of this. */
#define HIGHWAY_COLUMN_MULTIPLE 64

typedef struct highway_blocks {
    const uint16_t *x;
    uint8_t *y; /* aligned to 64 bytes */
    float *scales;
    int64_t rows, cols, block_rows, block_cols;
    bool streaming; /* prefetch, and store past the cache */
} highway_blocks;

/* lq_block_quant with default options, and the same bytes. */
typedef void highway_block_quant(const highway_blocks *blocks);

/* The kernel from bf16 or f16 to e4m3 or e5m2 for that back end's instructions, or NULL. */
highway_block_quant *highway_find_block_quant(lq_isa isa, lq_type from, lq_type to);

#ifdef __cplusplus
}
#endif

#endif
