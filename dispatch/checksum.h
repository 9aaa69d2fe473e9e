/* The checksum that keeps the damaged header of a packed buffer from being believed. */
#ifndef LQ_DISPATCH_CHECKSUM_H
#define LQ_DISPATCH_CHECKSUM_H

#include <stdint.h>
#include <string.h>

/* FNV-1a, but eight bytes at a time. `bytes` is a multiple of 8. */
static inline uint64_t checksum_of(const void *data, size_t bytes) {
    uint64_t sum = UINT64_C(0xCBF29CE484222325);
    for (size_t at = 0; at < bytes; at += sizeof sum) {
        uint64_t bits;
        memcpy(&bits, (const uint8_t *)data + at, sizeof bits);
        sum = (sum ^ bits) * UINT64_C(0x100000001B3);
    }
    return sum;
}

#endif
