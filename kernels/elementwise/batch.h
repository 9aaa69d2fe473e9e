/* What every loop does around a batch: it prefetches the input, stores the output, and steps on. A
 * large output is streamed, which means that it is written past the caches.
 *
 * These functions keep few values live. gcc spills integers to vector registers, and getting them
 * back would compete with the loop's own vector work. */
#ifndef LQ_KERNELS_ELEMENTWISE_BATCH_H
#define LQ_KERNELS_ELEMENTWISE_BATCH_H

#include "kernels/elementwise/operands.h"

/* Which rows a loop is compiled to stream. */
typedef enum { SOME_ROWS, NO_ROWS, ALL_ROWS } streamed_rows;

typedef struct {
    const uint8_t *x;
    uint8_t *y;
    int64_t ahead;
    uintptr_t stream_mask; /* y is streamed if it has none of these bits */
    const lq_tile *tile;
    streamed_rows streamed; /* a constant */
} cursor;

/* A streamed batch is stored here, and copied out 16 bytes at a time. That needs no second set of
 * stores in the vocabulary, and no more alignment than malloc gives. */
typedef struct {
    _Alignas(VECTOR_BYTES) uint8_t bytes[BATCH * sizeof(double)];
} stream_slot;

INLINE cursor start_of_row(const lq_tile *tile, const operands *ops, int64_t row) {
    return (cursor){tile->x + row * tile->x_stride,
                    tile->y + row * tile->y_stride,
                    ops->ahead,
                    tile->stream ? 15 : UINTPTR_MAX,
                    tile,
                    SOME_ROWS};
}

INLINE bool streams(const cursor *at, lq_type to) {
    if (at->streamed != SOME_ROWS) return at->streamed == ALL_ROWS;
    return HAS_STREAMING_STORES && bytes_of(to, BATCH) >= 16 &&
           RARELY(!((uintptr_t)at->y & at->stream_mask));
}

/* The tensor has no gaps, but a piece of several rows may be narrower than it. */
INLINE void fan_ahead(const cursor *at, lq_type from) {
    const lq_tile *tile = at->tile;
    const uintptr_t x = (uintptr_t)at->x;
    if (!tile->fans || (int64_t)(x % FAN_BYTES) >= bytes_of(from, BATCH)) return;
    /* Or gcc lifts what follows out of the loop, and gives it the loop's registers. */
    __asm__("" : "+r"(tile));
    const int64_t row_bytes = bytes_of(tile->from, tile->cols);
    if (tile->rows == 1 || row_bytes == tile->x_stride) {
        fan_ahead_of(x);
    } else {
        const int64_t inside = (at->x - tile->x) % tile->x_stride;
        fan_down_rows(x - inside + at->ahead, inside, row_bytes, tile->x_stride);
    }
}

/* Returns where to store the batch. */
INLINE uint8_t *begin_batch(const cursor *at, lq_type from, lq_type to, stream_slot *slot) {
    prefetch((uintptr_t)at->x + at->ahead, bytes_of(from, BATCH));
    if (streams(at, to)) {
        /* AVX2 is so short of registers that this would slow its loops for small tiles. */
        if (LANES == 16 || (LANES == 8 && at->streamed == ALL_ROWS)) fan_ahead(at, from);
        return slot->bytes;
    }
    /* A loop that writes wide floats, and has little to compute, waits mostly for its output's
     * cache lines. AVX-512 doesn't, as each of its stores fills a line. */
    const bool is_light = format_of(from).bits >= 32 || from == LQ_INT8;
    if (is_light && format_of(to).bits >= 32 && LANES < 16)
        prefetch((uintptr_t)at->y + NEARBY, bytes_of(to, BATCH));
    return at->y;
}

/* Finishes a batch, and moves on by `count` elements. */
INLINE void end_batch(cursor *at, lq_type from, lq_type to, const stream_slot *slot,
                      int64_t count) {
    const int64_t bytes = bytes_of(to, BATCH);
    if (streams(at, to)) {
        UNROLLED_FOR (int64_t i = 0; i < bytes; i += 16)
            stream_16_bytes(at->y + i, slot->bytes + i);
    }
    at->x += bytes_of(from, count);
    at->y += bytes_of(to, count);
}

/* How far to move on from a batch that starts `left` elements before its block's end. If the block
 * isn't a whole number of batches, the last step is short, so that its last two batches overlap. */
INLINE int64_t step_from(int64_t left) {
    if (RARELY((uint64_t)(left - BATCH - 1) < BATCH - 1)) {
        __asm__ volatile(""); /* a conditional move would chain each batch to the one before */
        return left - BATCH;
    }
    return BATCH;
}

#endif
