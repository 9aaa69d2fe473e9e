/* Exact quotients of bf16 mantissas, from which the tables of codecs/scaled.h are built. */
#ifndef LQ_CODECS_LOOKUP_QUOTIENTS_H
#define LQ_CODECS_LOOKUP_QUOTIENTS_H

#include "codecs/vector.h"

enum { BF16_MANTISSAS = 128 };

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

INLINE vi quotients_of(vi mantissas, table_scale scale) {
    vf significands = (vf)(i32_shift_left(mantissas, 16) | i32_splat(power_of_two(0)));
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

/* The mantissa bits that index small_codes: enough to round a subnormal, or all of e2m1. */
INLINE int small_code_bits(lq_type type) {
    return type == LQ_E2M1 ? 2 : format_of(type).mantissa_bits;
}

/* The codes of subnormal results, by binade and truncated mantissa. Two binades of zeros come
 * first, then the one that starts at half the least subnormal. */
INLINE const uint8_t *small_codes(lq_type type) {
    static const uint8_t e4m3[64] = {[16] = 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2,
                                     2,        2, 3, 3, 3, 3, 4, 4, 4, 5, 5, 6, 6, 7, 7, 8};
    static const uint8_t e5m2[64] = {[8] = 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4};
    static const uint8_t e2m1[64] = {[8] = 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4,
                                     4,       5, 5, 6, 6, 7, 7, 7, 7, 7, 7, 7};
    if (type == LQ_E4M3) return e4m3;
    if (type == LQ_E5M2) return e5m2;
    if (type == LQ_E2M1) return e2m1;
    MISSING_CASE(type);
}

#endif
