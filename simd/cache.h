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

/* An Ice Lake core reads memory a third faster from eight pages at once than in the order of its
 * addresses. So on Intel's CPUs, long loops prefetch in fans: a line from each of eight places. */
enum { FAN_LINES = 8, FAN_BYTES = FAN_LINES * CACHE_LINE };

#if defined(LQ_AVX2) || defined(LQ_AVX512)
#define HAS_FANS 1
#else
#define HAS_FANS 0
#endif

INLINE void prefetch_fan(uintptr_t first, int64_t spacing) {
    UNROLLED_FOR (int64_t i = 0; i < FAN_LINES; i++) prefetch(first + (uintptr_t)(i * spacing), 1);
}

/* Fetches all of a series of rows, if it is called for each FAN_BYTES that their reader passes. While
 * that crosses row 0, this fetches the first eighth of row 8, the second of row 7, and so on down to
 * the last of row 1. The reader is `inside` bytes into its row. */
INLINE void fan_down_rows(uintptr_t row, uintptr_t inside, int64_t row_bytes, int64_t stride) {
    const int64_t spacing = stride - (int64_t)((uint64_t)row_bytes / FAN_LINES);
    prefetch_fan(row + inside / FAN_LINES + (uintptr_t)(row_bytes + spacing), spacing);
}

/* The same for one long stream, whose rows are its pages. */
INLINE void fan_ahead_of(uintptr_t reader) {
    enum { PAGE = 4096 };
    fan_down_rows(reader - reader % PAGE, reader % PAGE, PAGE, PAGE);
}

#endif
