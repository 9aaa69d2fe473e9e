/* Prefetching x. An address may lie past the end of its tensor, so it is no pointer. */
#ifndef LQ_KERNELS_FLAT_PREFETCH_H
#define LQ_KERNELS_FLAT_PREFETCH_H

#include "kernels/operands.h"

// NOLINTBEGIN(performance-no-int-to-ptr)

/* For a pass that only copies, and so outruns the hardware's prefetcher. */
INLINE void prefetch_ahead_of(const uint8_t *source, int64_t bytes) {
    enum { DISTANCE = 1024 };
    for (int64_t i = 0; i < bytes; i += CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)source + DISTANCE + (uintptr_t)i), 0, 3);
}

INLINE void prefetch_to_level_2(uintptr_t address, int64_t bytes) {
    for (int64_t i = 0; i < bytes; i += CACHE_LINE)
        __builtin_prefetch((const void *)(address + (uintptr_t)i), 0, 2);
}

// NOLINTEND(performance-no-int-to-ptr)

#endif
