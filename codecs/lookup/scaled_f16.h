/* Encoding scaled f16 as e4m3 or e5m2, by the method of buckets.h: subtract the scale's bits, and
 * add a correction for the bucket. Results are at least 64 f16 steps apart, so a bucket has 64
 * mantissas.
 *
 * The scale is amax / largest or a power of two, in [2^-60, 2^60], and x holds no NaN. A batch with
 * a subnormal input or result is left to floating point. */
#ifndef LQ_CODECS_LOOKUP_SCALED_F16_H
#define LQ_CODECS_LOOKUP_SCALED_F16_H

#include "codecs/lookup/quotients.h"

/* Subtracting mantissas overestimates a quotient by up to 0.172 of a binade, which is 176 steps.
 * This keeps every correction within a byte. */
enum { F16_CORRECTION_OFFSET = 192 };

INLINE int dropped_f16_bits(lq_type type) { return 10 - format_of(type).mantissa_bits; }

/* `divisor` is the scale's significand. The table has BUCKETS bytes. */
static inline void build_f16_table(lq_type type, float divisor, uint8_t *table) {
    enum { PER_BUCKET = F16_MANTISSAS / BUCKETS };
    const int p = format_of(type).mantissa_bits, dropped = dropped_f16_bits(type);
    /* What f16_bias takes from a mantissa, where results count their binades from 1/2. */
    const int taken = (int)(bits_of(divisor) >> 13 & 0x3FF) - F16_MANTISSAS - (1 << (dropped - 1)) +
                      F16_CORRECTION_OFFSET;
    int32_t corrections[BUCKETS];
    for (int first = 0; first < BUCKETS; first += LANES) {
        vi most = vi_zero();
        for (int i = 0; i < PER_BUCKET; i++) {
            const vi mantissas = mantissas_from(PER_BUCKET * first + i, PER_BUCKET);
            const vi quotients = nudged(quotients_of(LQ_F16, mantissas, (table_scale){1, divisor}));
            const vi rounded =
                i32_shift_right(i32_add(truncated(quotients, p + 1), i32_splat(1)), 1);
            most = i32_max(most, i32_sub(i32_shift_left(rounded, dropped),
                                         i32_sub(mantissas, i32_splat((uint32_t)taken))));
        }
        vi_store(corrections + first, most);
    }
    for (int i = 0; i < BUCKETS; i++) table[i] = (uint8_t)corrections[i];
}

/* The x that each scale takes to the least normal result, as the bits of an f16 without limits. */
INLINE vi least_normal_f16(lq_type type, vi scales) {
    const int exponent_field = 1 - format_of(type).bias - 127 + 15;
    return i32_add(i32_shift_right(scales, 13),
                   i32_splat((uint32_t)(exponent_field * F16_MANTISSAS)));
}

INLINE vi in_both_halves(vi lanes) {
    return (lanes & i32_splat(0xFFFF)) | i32_shift_left(lanes, 16);
}

/* What to subtract from an f16 whose sign bit has been set. */
INLINE vi f16_bias(lq_type type, vi scales) {
    const int half = 1 << (dropped_f16_bits(type) - 1);
    return in_both_halves(
        i32_add(least_normal_f16(type, scales),
                i32_splat((uint32_t)(0x8000 - F16_MANTISSAS - half + F16_CORRECTION_OFFSET))));
}

/* The largest magnitude that is subnormal, or may have a subnormal result. */
INLINE vi f16_threshold(lq_type type, vi scales) {
    return in_both_halves(
        i32_min(i32_max(least_normal_f16(type, scales), i32_splat(0x3FF)), i32_splat(0x7FFF)));
}

typedef struct {
    vi corrections, bias, threshold, sign_mask;
} f16_encoder;

/* Returns false, and no codes, if some magnitude is above 0 but not above the threshold. */
INLINE bool encode_scaled_f16(lq_type type, shorts x, const f16_encoder *block, vi *codes) {
    shorts negative, less_one, sums;
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        negative.v[i] = x.v[i] | u16_splat(0x8000);
        less_one.v[i] = u16_add(negative.v[i], u16_splat(0x7FFF)); /* the magnitude - 1 */
        sums.v[i] = u16_sub(negative.v[i], block->bias);
    }
    if (RARELY(vi_any(u16_subs(block->threshold, u16_min(less_one.v[0], less_one.v[1])))))
        return false;
    sums = add_by_bucket(sums, (shorts){{block->corrections, block->corrections}}, negative, 6);
    /* Only for a zero is `less_one` the smaller, and -1 packs to 0. */
    UNROLLED_FOR (int i = 0; i < 2; i++)
        sums.v[i] = i16_min(i16_shift_right(sums.v[i], dropped_f16_bits(type)), less_one.v[i]);
    *codes = gather_from_shorts(pack_unsigned(sums) | (pack_signs(x) & block->sign_mask));
    return true;
}

#endif
