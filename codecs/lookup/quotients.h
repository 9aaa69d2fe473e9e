/* Encoding scaled bf16 with no floating point per element.
 *
 * A bf16 has only 128 mantissas, so a scale's significand gives only 128 different quotients, each
 * in (1/2, 2). They are computed once, exactly, and cut down to what rounding needs. An element is
 * then a look-up by its mantissa, plus its exponent, minus the scale's.
 *
 * x86/vbmi.h keeps all 128 entries and lookup/buckets.h packs them into 16. Each provides:
 *
 *   has_quotient_table(codec), quotient_table_bytes(codec)
 *   build_quotient_table(codec, scale, table)
 *   quotient_bias(codec, exponents)   from the scales' exponent fields, in 32-bit lanes
 *   scaled_encoder load_scaled_encoder(codec, table, bias, sign_mask)
 *   encode_scaled_bf16(codec, x, first, second, paired)   a batch, saturating; if `paired`, its
 *                                                         second half has its own scale
 *
 * x holds no NaN, and scales lie in [2^-60, 2^60], which sends every subnormal x to zero. Results
 * stay below 2^32. */
#ifndef LQ_CODECS_LOOKUP_QUOTIENTS_H
#define LQ_CODECS_LOOKUP_QUOTIENTS_H

#include "codecs/vector.h"

enum { BF16_MANTISSAS = 128 };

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
INLINE int small_code_bits(lq_codec codec) {
    return codec == CODEC_E2M1 ? 2 : format_of(codec).mantissa_bits;
}

/* The codes of subnormal results, by binade and truncated mantissa. Two binades of zeros come
 * first, then the one that starts at half the least subnormal. */
INLINE const uint8_t *small_codes(lq_codec codec) {
    static const uint8_t e4m3[64] = {[16] = 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2,
                                     2,        2, 3, 3, 3, 3, 4, 4, 4, 5, 5, 6, 6, 7, 7, 8};
    static const uint8_t e5m2[64] = {[8] = 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4};
    static const uint8_t e2m1[64] = {[8] = 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4,
                                     4,       5, 5, 6, 6, 7, 7, 7, 7, 7, 7, 7};
    return codec == CODEC_E4M3 ? e4m3 : codec == CODEC_E5M2 ? e5m2 : e2m1;
}

#if defined(LQ_VBMI)
#include "codecs/x86/vbmi.h"
#else
#include "codecs/lookup/buckets.h"
#endif

#endif
