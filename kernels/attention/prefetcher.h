/* Prefetching the next block of the cache. The kernels take a block a head at a time, but memory is
 * nearly twice as fast in the order of its addresses. So they move this cursor along as they work. */
#ifndef LQ_KERNELS_ATTENTION_PREFETCHER_H
#define LQ_KERNELS_ATTENTION_PREFETCHER_H

#include "codecs/scalar.h"
#include "simd/cache.h"

enum { PACE_BITS = 10 };

/* It goes through runs of equal length. */
typedef struct lq_prefetcher {
    uintptr_t at, end;
    uintptr_t start;
    const int64_t *run, *last_run; /* their offsets from `start` */
    int64_t run_bytes;
    int64_t spacing; /* if not 0, each line of a run starts a fan, whose lines are this far apart */
    /* These three are in bytes times 2^PACE_BITS. A pace is how far to move on for each element of a
     * head's rows: in each of the decoder's passes, and for each query that multiplies it. */
    int64_t due, decoding_pace, product_pace;
} lq_prefetcher;

INLINE void start_run(lq_prefetcher *ahead, const int64_t *run) {
    const uintptr_t first = ahead->start + (uintptr_t)*run;
    ahead->run = run;
    ahead->at = first & -(uintptr_t)CACHE_LINE;
    ahead->end = first + (uintptr_t)ahead->run_bytes;
}

/* Finishes a run a line at a time, and returns how far that moved it on. */
INLINE int64_t finish_run(lq_prefetcher *ahead, uintptr_t at) {
    const int64_t bytes = max_i64((int64_t)(ahead->end - at), 0);
    for (; at < ahead->end; at += CACHE_LINE) prefetch(at, 1);
    if (ahead->run == ahead->last_run) return INT64_MAX / 2; /* nothing more will be due */
    start_run(ahead, ahead->run + 1);
    return min_i64(bytes, ahead->run_bytes) << PACE_BITS;
}

/* Moves on by a pace times a number of elements. */
INLINE void look_ahead(lq_prefetcher *ahead, int64_t share) {
    enum { STRIDE = 4 * CACHE_LINE };
    int64_t due = ahead->due + share;
    uintptr_t at = ahead->at;
    while (due > 0) {
        if (HAS_FANS && ahead->spacing && at < ahead->end) {
            prefetch_fan(at, ahead->spacing);
            at += CACHE_LINE;
            due -= FAN_BYTES << PACE_BITS;
        } else if (__builtin_expect(at + STRIDE < ahead->end, 1)) {
            prefetch(at, STRIDE);
            at += STRIDE;
            due -= STRIDE << PACE_BITS;
        } else {
            due -= finish_run(ahead, at);
            at = ahead->at;
        }
    }
    ahead->at = at;
    ahead->due = due;
}

#endif
