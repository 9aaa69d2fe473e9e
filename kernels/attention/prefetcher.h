/* Prefetching the next block of the cache. The kernels take a block a head at a time, but memory is
 * nearly twice as fast in the order of its addresses. So they move this cursor along as they work. */
#ifndef LQ_KERNELS_ATTENTION_PREFETCHER_H
#define LQ_KERNELS_ATTENTION_PREFETCHER_H

#include "simd/cache.h"

/* It goes through runs of equal length, and then stays in the last. */
typedef struct lq_prefetcher {
    uintptr_t at, end;
    uintptr_t run_bytes;
    const uintptr_t *run, *last_run; /* where they start */
    int64_t share;                   /* the bytes that a step with many queries should cover */
} lq_prefetcher;

/* `bytes` is at most a cache line. */
INLINE void look_at_line(lq_prefetcher *ahead, int64_t bytes) {
    prefetch(ahead->at, 1);
    ahead->at += (uintptr_t)bytes;
    if (RARELY(ahead->at >= ahead->end)) {
        prefetch(ahead->end - 1, 1);
        ahead->run += ahead->run != ahead->last_run;
        ahead->at = *ahead->run;
        ahead->end = ahead->at + ahead->run_bytes;
    }
}

INLINE void look_ahead(lq_prefetcher *ahead, int64_t bytes) {
    for (; bytes > CACHE_LINE; bytes -= CACHE_LINE) look_at_line(ahead, CACHE_LINE);
    if (bytes > 0) look_at_line(ahead, bytes);
}

#endif
