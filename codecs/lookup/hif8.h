/* The tables behind codecs/hif8.h, for back ends that can look bytes up. */
#ifndef LQ_CODECS_LOOKUP_HIF8_H
#define LQ_CODECS_LOOKUP_HIF8_H

#include "codecs/lanes.h"

INLINE vi hif8_half(vi binade) {
    static const uint8_t halves[64] = {
        0, 16,                      // zero, 2^-23
        8, 8,  8, 8, 8, 8, 8,       // denormals
        4, 4,  4, 4, 4, 4, 4, 4,    // from 2^-15
        2, 2,  2, 2,                // from 2^-7
        1, 1,  1, 1, 1, 1, 1,       // from 2^-3
        2, 2,  2, 2,                // from 2^4
        4, 4,  4, 4, 4, 4, 4, 4, 4, // from 2^8
    };
    return lookup(halves, 48, binade);
}

INLINE vi hif8_magnitude(vi binade, vi mantissa, vi half) {
    static const uint8_t first_codes[64] = {
        0x00, 0x00,                                     // zero, 2^-23
        0x01, 0x02, 0x03, 0x04, 0x05, 0x06, 0x07,       // denormals
        0x7E, 0x7C, 0x7A, 0x78, 0x76, 0x74, 0x72, 0x70, // from 2^-15
        0x5C, 0x58, 0x54, 0x50,                         // from 2^-7
        0x38, 0x30, 0x18, 0x08, 0x10, 0x20, 0x28,       // from 2^-3
        0x40, 0x44, 0x48, 0x4C,                         // from 2^4
        0x60, 0x62, 0x64, 0x66, 0x68, 0x6A, 0x6C, 0x6E, // from 2^8
        0x6F, 0x6F,                                     // overflow, and a carry out of it
    };
    /* A shift by table: the dropped bits become 0 and then ones, which tells how many they are.
     * After a carry the kept bits are 0, so it doesn't matter whether the index wraps or gives 0.
     */
    static const uint8_t kept_bits[16] = {0, 0, 1, 0, 2, 1, 3, 0, 4, 2, 5, 1, 6, 3, 7, 0};
    vi marked = (mantissa & ~half) | u8_sub(half, u8_splat(1));
    return lookup(first_codes, 48, binade) | lookup16(table16(kept_bits), marked);
}

#endif
