/* Exact quotients of 16-bit mantissas, and what else the encoders that look them up share. */
#ifndef LQ_CODECS_LOOKUP_QUOTIENTS_H
#define LQ_CODECS_LOOKUP_QUOTIENTS_H

#include "codecs/vector.h"

enum { BF16_MANTISSAS = 128, F16_MANTISSAS = 1024, BUCKETS = 16 };

/* Whether the two halves of a batch lie in different blocks. */
typedef enum { UNPAIRED, PAIRED, PAIRED_WITH_ONE_TABLE } pairing;

/* What a table does to a mantissa. One of the two is 1. */
typedef struct {
    float multiplier, divisor;
} table_scale;

/* first, first + step and so on, in 32-bit lanes; `step` is a power of two. */
INLINE vi mantissas_from(int first, int step) {
    static const int32_t ramp[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return i32_add(i32_shift_left(vi_load(ramp), __builtin_ctz((unsigned)step)),
                   i32_splat((uint32_t)first));
}

INLINE vi quotients_of(lq_type from, vi mantissas, table_scale scale) {
    vf significands = (vf)(i32_shift_left(mantissas, 23 - format_of(from).mantissa_bits) |
                           i32_splat(power_of_two(0)));
    return (vi)(significands * f32_splat(scale.multiplier) / f32_splat(scale.divisor));
}

/* A quotient's binade, counted from 1/2, and its top `bits` mantissa bits. */
INLINE vi truncated(vi quotients, int bits) {
    return i32_shift_right(i32_sub(quotients, i32_splat(power_of_two(-1))), 23 - bits);
}

/* Makes rounding half up give ties to even, at every precision at once. A number can only be a tie
 * where its lowest set bit is the half step. If the bit above that is 0 the tie must go down, so
 * take the f32 just below; at all other precisions that rounds the same. */
INLINE vi nudged(vi quotients) {
    vi significands = (quotients & i32_splat(F32_MANTISSA)) | i32_splat(1 << 23);
    vi lowest = significands & i32_sub(vi_zero(), significands);
    return i32_add(quotients, i32_greater(i32_splat(1), significands & i32_add(lowest, lowest)));
}

/* Adds a byte of `tables` to each sum, chosen by the four bits of x from `bit` up. The sign bits of
 * x must be set. On NEON a batch lies in one block, so only the first table is read. */
INLINE shorts add_by_bucket(shorts sums, shorts tables, shorts x, int bit) {
#if defined(LQ_NEON)
    const vi buckets = bit <= 4
                           ? u8_shift_right(vuzp1q_u8(x.v[0], x.v[1]), bit)
                           : vuzp1q_u8(u16_shift_right(x.v[0], bit), u16_shift_right(x.v[1], bit));
    const vi bytes = lookup16(tables.v[0], buckets & u8_splat(15));
    return (shorts){{(vi)vaddw_u8((uint16x8_t)sums.v[0], vget_low_u8(bytes)),
                     (vi)vaddw_high_u8((uint16x8_t)sums.v[1], bytes)}};
#else
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        /* The sign makes the index's high byte negative, which looks up 0. */
        const vi bucket = i16_shift_right(x.v[i] & u16_splat(0x8000 | 15 << bit), bit);
        sums.v[i] = u16_add(sums.v[i], lookup16(tables.v[i], bucket));
    }
    return sums;
#endif
}

INLINE shorts shifted_right(shorts x, int bits) {
    return (shorts){{i16_shift_right(x.v[0], bits), i16_shift_right(x.v[1], bits)}};
}

/* `bits` is 4 or 5. NEON does both steps at once. */
INLINE vi shift_and_pack_signed(shorts x, int bits) {
#if defined(LQ_NEON)
    const int16x8_t low = (int16x8_t)x.v[0], high = (int16x8_t)x.v[1];
    return (vi)(bits == 4 ? vqshrn_high_n_s16(vqshrn_n_s16(low, 4), high, 4)
                          : vqshrn_high_n_s16(vqshrn_n_s16(low, 5), high, 5));
#else
    return pack_signed(shifted_right(x, bits));
#endif
}

/* The codes of subnormal results, by binade and truncated mantissa. Two binades of zeros come
 * first, then the one that starts at half the least subnormal. */
INLINE const uint8_t *small_codes(lq_type type) {
    static const uint8_t e4m3[64] = {[16] = 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2,
                                     2,        2, 3, 3, 3, 3, 4, 4, 4, 5, 5, 6, 6, 7, 7, 8};
    static const uint8_t e5m2[64] = {[8] = 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4};
    if (type == LQ_E4M3) return e4m3;
    if (type == LQ_E5M2) return e5m2;
    MISSING_CASE(type);
}

#endif
