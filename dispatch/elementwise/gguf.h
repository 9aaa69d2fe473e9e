/* Decoding GGUF's block types, on the caller's threads. */
#ifndef LQ_DISPATCH_ELEMENTWISE_GGUF_H
#define LQ_DISPATCH_ELEMENTWISE_GGUF_H

#include "dispatch/tasks.h"

/* sub_tile, for an x that may also be of a GGUF type. */
static inline lq_tile sub_stored_tile(const lq_tile *tile, int64_t row, int64_t rows, int64_t col,
                                      int64_t cols) {
    lq_tile part = sub_tile(tile, row, rows, 0, cols);
    part.x += stored_bytes(tile->from, col);
    part.y += bytes_of(tile->to, col);
    return part;
}

void lq_run_gguf_decoding(const lq_runner *runner, lq_tile tile);

#endif
