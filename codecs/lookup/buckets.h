/* codecs/scaled.h with 16-entry tables.
 *
 * A float's bits are nearly its logarithm, so dividing is nearly subtracting bits. What is left is
 * a small correction. Results with at most three mantissa bits are over 8 bf16 steps apart, so
 * among 8 neighbouring mantissas the result changes at most once, and one correction can make the
 * sum carry at just that point. */
#ifndef LQ_CODECS_LOOKUP_BUCKETS_H
#define LQ_CODECS_LOOKUP_BUCKETS_H

#include "codecs/lookup/quotients.h"

/* Corrections run from about -45 to 155; the offset fits them in a byte. */
enum { BUCKETS = 16, CORRECTION_OFFSET = 64 };

INLINE bool has_quotient_table(lq_type type) { return format_of(type).family == FAMILY_MINIFLOAT; }

/* Corrections that give the rounded result, then those that give an index of small_codes. */
INLINE int quotient_table_bytes(lq_rounding rounding) {
    (void)rounding;
    return 2 * BUCKETS;
}

/* The least correction with which each mantissa reaches its result of `bits` mantissa bits. */
INLINE vi needed_correction(vi mantissas, vi results, int bits) {
    return i32_sub(i32_shift_left(results, 7 - bits),
                   i32_sub(mantissas, i32_splat(CORRECTION_OFFSET)));
}

static inline void build_quotient_table(lq_type type, lq_rounding rounding, table_scale scale,
                                        uint8_t *table) {
    const int p = format_of(type).mantissa_bits, small_bits = small_code_bits(type);
    (void)rounding;
    int32_t corrections[2 * BUCKETS];
    for (int first = 0; first < BUCKETS; first += LANES) {
        vi normal = vi_zero(), small = vi_zero();
        for (int i = 0; i < 8; i++) {
            vi mantissas = mantissas_from(8 * first + i, 8),
               quotients = nudged(quotients_of(mantissas, scale));
            vi rounded = i32_shift_right(i32_add(truncated(quotients, p + 1), i32_splat(1)), 1);
            normal = i32_max(normal, needed_correction(mantissas, rounded, p));
            small = i32_max(
                small, needed_correction(mantissas, truncated(quotients, small_bits), small_bits));
        }
        vi_store(corrections + first, normal);
        vi_store(corrections + BUCKETS + first, small);
    }
    for (int i = 0; i < 2 * BUCKETS; i++) table[i] = (uint8_t)corrections[i];
}

/* What to subtract from a bf16 whose sign bit has been set, in both halves of each lane. */
INLINE vi quotient_bias(lq_type type, vi exponents) {
    const int least = 1 - format_of(type).bias;
    vi bias = i32_add(i32_shift_left(exponents, 7),
                      i32_splat((uint32_t)(0x8000 + least * 128 + CORRECTION_OFFSET)));
    return bias | i32_shift_left(bias, 16);
}

typedef struct {
    const uint8_t *table;
    vi corrections, bias, sign_mask;
} scaled_encoder;

INLINE scaled_encoder load_scaled_encoder(lq_rounding rounding, const uint8_t *table, uint32_t bias,
                                          uint32_t sign_mask) {
    (void)rounding;
    return (scaled_encoder){table, table16(table), i32_splat(bias), i32_splat(sign_mask)};
}

/* The results' exponent fields and `bits` mantissa bits, as if there were no subnormals, saturated
 * to int8. A batch is within one block on NEON. */
INLINE vi corrected(shorts x, vi first_table, vi second_table, vi first_bias, vi second_bias,
                    int bits) {
#if defined(LQ_NEON)
    vi corrections =
        lookup16(first_table, vshrq_n_u8(vuzp1q_u8(x.v[0], x.v[1]) & u8_splat(0x7F), 3));
    vi first = u16_sub(x.v[0] | u16_splat(0x8000), first_bias),
       second = u16_sub(x.v[1] | u16_splat(0x8000), second_bias);
    int16x8_t low = (int16x8_t)vaddw_u8((uint16x8_t)first, vget_low_u8(corrections));
    int16x8_t high = (int16x8_t)vaddw_high_u8((uint16x8_t)second, corrections);
    (void)second_table;
    return (vi)(bits == 3 ? vqshrn_high_n_s16(vqshrn_n_s16(low, 4), high, 4)
                          : vqshrn_high_n_s16(vqshrn_n_s16(low, 5), high, 5));
#else
    const shorts tables = {{first_table, second_table}}, biases = {{first_bias, second_bias}};
    UNROLLED for (int i = 0; i < 2; i++) {
        /* With the sign set, the index's high byte is negative and looks up 0. */
        vi negative = x.v[i] | u16_splat(0x8000);
        vi correction = lookup16(tables.v[i], i16_shift_right(negative & u16_splat(0x8078), 3));
        x.v[i] = i16_shift_right(u16_add(u16_sub(negative, biases.v[i]), correction), 7 - bits);
    }
    return pack_signed(x);
#endif
}

INLINE vi encode_small(lq_type type, shorts x, const scaled_encoder *first,
                       const scaled_encoder *second) {
    const int p = format_of(type).mantissa_bits, bits = small_code_bits(type);
    vi index = corrected(x, table16(first->table + BUCKETS), table16(second->table + BUCKETS),
                         first->bias, second->bias, bits);
    return lookup(small_codes(type) + (2 << bits), type == LQ_E5M2 ? 16 : 32,
                  i8_adds(index, u8_splat(p << bits)));
}

INLINE vi encode_scaled_bf16(lq_type type, lq_rounding rounding, shorts x,
                             const scaled_encoder *first, const scaled_encoder *second,
                             pairing pair) {
    const int p = format_of(type).mantissa_bits;
    const vi sign_mask = pair == PAIRED
                             ? pack_signs((shorts){{first->sign_mask, second->sign_mask}})
                             : first->sign_mask;
    (void)rounding;
    if (type == LQ_E2M1) {
        vi signs = u16_shift_right(pack_signs(x) & sign_mask, 4);
        return gather_from_shorts(encode_small(type, x, first, second) | signs);
    }
    vi normal = corrected(x, first->corrections, second->corrections, first->bias, second->bias, p);
    vi magnitudes = i8_max(normal, vi_zero());
    /* Subnormal results lie in [-p * 2^p, 2^p), which the addition moves to the top of int8. For
     * normal ones, encode_small gives no more than the least normal code. */
    if (RARELY(i8_any_greater(u8_add(normal, u8_splat(128 - (1 << p))),
                              u8_splat(127 - ((p + 1) << p)))))
        magnitudes = i8_max(normal, encode_small(type, x, first, second));
    return gather_from_shorts(u8_min(magnitudes, saturating_limit(type)) |
                              (pack_signs(x) & sign_mask));
}

#endif
