/* ggml keeps each block's scales beside its codes, and lanequant takes the two as separate tensors.
 * These functions move the bytes from either form to the other. */
#ifndef GGML_LANEQUANT_BLOCKS_H
#define GGML_LANEQUANT_BLOCKS_H

#include <ggml.h>
#include <lanequant.h>

typedef struct block_format {
    enum ggml_type type;
    lq_type codes, scales;
    int scale_width; /* elements for each scale; 0 if ggml has none, and each row's is then 1 */
} block_format;

/* The formats that both sides have; NULL past the last one, or for another type. */
const block_format *block_format_at(int index);
const block_format *block_format_of(enum ggml_type type);

/* Both take `rows` whole rows of `cols` elements. */
void split_blocks(const block_format *format, const void *blocks, void *codes, void *scales,
                  int64_t rows, int64_t cols);
void join_blocks(const block_format *format, const void *codes, const void *scales, void *blocks,
                 int64_t rows, int64_t cols);

/* Whether both sides read these scales as the same numbers. They differ only on bytes that no
 * quantiser writes: lanequant has NaNs and negative e4m3 scales where ggml has ordinary ones. */
bool scales_mean_the_same(const block_format *format, const void *scales, int64_t count);

#endif
