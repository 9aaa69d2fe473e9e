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
enum { CORRECTION_OFFSET = 64 };

INLINE bool has_quotient_table(lq_type type, lq_rounding rounding) {
    return type == LQ_E4M3 || type == LQ_E5M2 || (type == LQ_HIF8 && rounding == ROUND_NEAREST);
}

/* Corrections that give the result rounded to nearest, then those that give it rounded down. */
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
    const int p = format_of(type).mantissa_bits;
    (void)rounding;
    int32_t corrections[2 * BUCKETS];
    for (int first = 0; first < BUCKETS; first += LANES) {
        vi nearest = vi_zero(), down = vi_zero();
        for (int i = 0; i < 8; i++) {
            vi mantissas = mantissas_from(8 * first + i, 8),
               quotients = quotients_of(LQ_BF16, mantissas, scale);
            if (type != LQ_HIF8) quotients = nudged(quotients);
            vi rounded = i32_shift_right(i32_add(truncated(quotients, p + 1), i32_splat(1)), 1);
            nearest = i32_max(nearest, needed_correction(mantissas, rounded, p));
            down = i32_max(down, needed_correction(mantissas, truncated(quotients, p), p));
        }
        vi_store(corrections + first, nearest);
        vi_store(corrections + BUCKETS + first, down);
    }
    for (int i = 0; i < 2 * BUCKETS; i++) table[i] = (uint8_t)corrections[i];
}

/* What to subtract from a bf16 whose sign bit has been set, in both halves of each lane. */
INLINE vi quotient_bias(lq_type type, vi exponents) {
    const int least = type == LQ_HIF8 ? -15 : 1 - format_of(type).bias; /* normal exponent */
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

/* The bf16 bits of the results' magnitudes, with the format's own exponent bias and as if it had no
 * subnormals. Only the mantissa bits that the format keeps are right. */
INLINE shorts corrected(shorts x, shorts tables, const scaled_encoder *first,
                        const scaled_encoder *second) {
    const shorts negative = {{x.v[0] | u16_splat(0x8000), x.v[1] | u16_splat(0x8000)}};
    const shorts differences = {
        {u16_sub(negative.v[0], first->bias), u16_sub(negative.v[1], second->bias)}};
    return add_by_bucket(differences, tables, negative, 3);
}

INLINE shorts rounded_down(shorts x, const scaled_encoder *first, const scaled_encoder *second) {
    const shorts tables = {{table16(first->table + BUCKETS), table16(second->table + BUCKETS)}};
    return corrected(x, tables, first, second);
}

INLINE shorts rounded_to_nearest(shorts x, const scaled_encoder *first,
                                 const scaled_encoder *second) {
    return corrected(x, (shorts){{first->corrections, second->corrections}}, first, second);
}

INLINE vi encode_scaled_hif8(shorts x, const scaled_encoder *first, const scaled_encoder *second,
                             bool may_overflow) {
    const shorts down = shifted_right(rounded_down(x, first, second), 4);
    const vi signs = pack_signs(x), limit = saturating_limit(LQ_HIF8);
    if (!may_overflow && __builtin_expect(hif8_are_all_large(pack_unsigned(down)), true))
        return hif8_from_large_positions(pack_unsigned(down), signs);
    return hif8_from_positions(down, shifted_right(rounded_to_nearest(x, first, second), 4), signs,
                               may_overflow ? &limit : NULL);
}

INLINE vi encode_scaled_bf16(lq_type type, lq_rounding rounding, shorts x,
                             const scaled_encoder *first, const scaled_encoder *second,
                             pairing pair, bool may_overflow) {
    const int p = format_of(type).mantissa_bits;
    (void)rounding;
    if (type == LQ_HIF8)
        return gather_from_shorts(encode_scaled_hif8(x, first, second, may_overflow));

    const vi normal = shift_and_pack_signed(rounded_to_nearest(x, first, second), 7 - p);
    vi magnitudes = i8_max(normal, vi_zero());
    /* Subnormal results lie in [-p * 2^p, 2^p), which the addition moves to the top of int8. For
     * normal ones, small_codes gives no more than the least normal code. */
    if (RARELY(i8_any_greater(u8_add(normal, u8_splat(128 - (1 << p))),
                              u8_splat(127 - ((p + 1) << p))))) {
        const vi index =
            i8_adds(shift_and_pack_signed(rounded_down(x, first, second), 7 - p), u8_splat(p << p));
        magnitudes =
            i8_max(normal, lookup(small_codes(type) + (2 << p), type == LQ_E5M2 ? 16 : 32, index));
    }
    const vi sign_mask = pair == PAIRED
                             ? pack_signs((shorts){{first->sign_mask, second->sign_mask}})
                             : first->sign_mask;
    if (may_overflow) magnitudes = u8_min(magnitudes, saturating_limit(type));
    return gather_from_shorts(magnitudes | (pack_signs(x) & sign_mask));
}

#endif
