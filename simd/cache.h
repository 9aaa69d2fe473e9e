/* Cache lines and prefetching. An address to prefetch may lie past the end of its tensor, where a
 * pointer would be invalid, so it is an integer. */
#ifndef LQ_SIMD_CACHE_H
#define LQ_SIMD_CACHE_H

#include <stdint.h>

#include "simd/compiler.h"

enum { CACHE_LINE = 64 };

/* How many bytes ahead to prefetch what is likely to be in an outer cache already. */
enum { NEARBY = 1024 };

// NOLINTBEGIN(performance-no-int-to-ptr)

/* For a few lines. `bytes` is a constant. */
INLINE void prefetch(uintptr_t address, int64_t bytes) {
    UNROLLED_FOR (int64_t i = 0; i < bytes; i += CACHE_LINE)
        __builtin_prefetch((const void *)(address + (uintptr_t)i));
}

/* For what is needed later, and mustn't push the current work out of the level-1 cache. */
INLINE void prefetch_to_level_2(uintptr_t address, int64_t bytes) {
    for (int64_t i = 0; i < bytes; i += CACHE_LINE)
        __builtin_prefetch((const void *)(address + (uintptr_t)i), 0, 2);
}

// NOLINTEND(performance-no-int-to-ptr)

#endif
