/* The steps behind codecs/hif8.h, for tiers that can look bytes up. */
#ifndef LQ_CODECS_LOOKUP_HIF8_H
#define LQ_CODECS_LOOKUP_HIF8_H

#include "codecs/hif8_binades.h"
#include "simd/simd.h"

#define HIF8_HALF(first, next, half) half,
#define HIF8_FIRST(first, next, half) first,

INLINE vi hif8_half(vi binade) {
    static const uint8_t halves[64] = {HIF8_BINADES(HIF8_HALF)};
    return lookup(halves, 48, binade);
}

INLINE vi hif8_nearest(vi binade, vi mantissa, vi half) {
    /* x86/vbmi.h leaves its binades unclamped, up to 63. */
    // clang-format off
    static const uint8_t first_codes[64] = {
        HIF8_BINADES(HIF8_FIRST)
        0x6F, 0x6F, 0x6F, 0x6F, 0x6F, 0x6F, 0x6F, 0x6F, 0x6F, 0x6F, 0x6F, 0x6F,
        0x6F, 0x6F, 0x6F, 0x6F, 0x6F, 0x6F, 0x6F, 0x6F, 0x6F, 0x6F, 0x6F};
    // clang-format on
    /* A shift by table: the dropped bits become a 0 and then ones, which tells how many they are.
     * After a carry the kept bits are 0, so it doesn't matter if the index wraps or gives 0. */
    static const uint8_t kept_bits[16] = {0, 0, 1, 0, 2, 1, 3, 0, 4, 2, 5, 1, 6, 3, 7, 0};
    vi rounded = u8_add(mantissa, half), marked = (rounded & ~half) | u8_sub(half, u8_splat(1));
    vi first = lookup(first_codes, 48, u8_increment_where_greater(binade, rounded, u8_splat(15)));
    return first | lookup16(table16(kept_bits), marked);
}

#endif
