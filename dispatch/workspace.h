/* Dividing the caller's workspace, and the work, among threads. */
#ifndef LQ_DISPATCH_WORKSPACE_H
#define LQ_DISPATCH_WORKSPACE_H

#include <stdatomic.h>

#include "codecs/scalar.h"
#include "dispatch/backend.h"
#include "simd/cache.h"

/* The first cache line that starts in a buffer. */
static inline uint8_t *aligned_start(void *data) {
    return (uint8_t *)data + (-(uintptr_t)data & (CACHE_LINE - 1));
}

/* Adds room for `count` items to a size, in whole cache lines, and returns where it starts. A size
 * that overflows stays at INT64_MAX. */
static inline int64_t reserve(int64_t *size, int64_t count, int64_t item_bytes) {
    const int64_t start = *size;
    int64_t bytes;
    if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > INT64_MAX / 2 - start)
        *size = INT64_MAX;
    else
        *size += round_up(bytes, CACHE_LINE);
    return start;
}

/* parallel_for doesn't tell a task which thread it is on, so we start one task for each slot of the
 * workspace. Those tasks take numbered items of work from a queue. This returns the first taken. */
static inline int64_t take_items(atomic_size_t *queue, int64_t count) {
    return (int64_t)atomic_fetch_add_explicit(queue, (size_t)count, memory_order_relaxed);
}

/* How many tasks to start for a * b units of work, if each should get at least `least`. */
static inline int64_t tasks_for(const lq_runner *runner, int64_t a, int64_t b, int64_t least) {
    int64_t work;
    if (__builtin_mul_overflow(a, b, &work)) return runner->threads;
    return max_i64(min_i64(work / least, runner->threads), 1);
}

#endif
