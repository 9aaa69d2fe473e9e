/* Dividing the caller's workspace, and the work, among threads. */
#ifndef LQ_DISPATCH_WORKSPACE_H
#define LQ_DISPATCH_WORKSPACE_H

#include <stdatomic.h>

#include "codecs/scalar.h"
#include "dispatch/backend.h"

enum { LINE_BYTES = 64 };

static inline int64_t multiple_of(int64_t step, int64_t least) {
    return divide_up(least, step) * step;
}

/* The first cache line that starts in a buffer. */
static inline uint8_t *aligned_start(void *data) {
    return (uint8_t *)data + (-(uintptr_t)data & (LINE_BYTES - 1));
}

/* Adds room for `count` items to a size, in whole cache lines, and returns where it starts. A size
 * that overflows stays at INT64_MAX. */
static inline int64_t reserve(int64_t *size, int64_t count, int64_t item_bytes) {
    const int64_t start = *size;
    int64_t bytes;
    if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > INT64_MAX / 2 - start)
        *size = INT64_MAX;
    else
        *size += multiple_of(LINE_BYTES, bytes);
    return start;
}

/* parallel_for names no threads, so there is one task for each slot of the workspace. They take
 * numbered items of work from a queue until it is empty. */
static inline int64_t next_item(atomic_size_t *queue) {
    return (int64_t)atomic_fetch_add_explicit(queue, 1, memory_order_relaxed);
}

/* How many tasks are worth starting for a * b units of work, if each should get at least `least`. */
static inline int64_t tasks_for(const lq_runner *runner, int64_t a, int64_t b, int64_t least) {
    int64_t work;
    if (__builtin_mul_overflow(a, b, &work)) return runner->threads;
    return max_i64(min_i64(work / least, runner->threads), 1);
}

#endif
