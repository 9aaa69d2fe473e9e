/* codecs/scaled.h with VBMI, which looks up all 128 mantissas at once. Everything stays in byte
 * lanes, and nothing branches. */
#ifndef LQ_CODECS_X86_VBMI_H
#define LQ_CODECS_X86_VBMI_H

#include "codecs/lookup/quotients.h"

INLINE bool has_quotient_table(lq_type type, lq_rounding rounding) {
    (void)rounding;
    return type == LQ_E4M3 || type == LQ_E5M2 || type == LQ_HIF8;
}

/* Truncated quotients. Hybrid rounding adds a second table, which has the bit of each hif8_half set
 * if the quotient goes up at that precision. */
INLINE int quotient_table_bytes(lq_rounding rounding) {
    return rounding == ROUND_HYBRID ? 2 * BF16_MANTISSAS : BF16_MANTISSAS;
}

INLINE vi hybrid_decisions(vi quotients) {
    const vi fourteen_bits = i32_splat(0x3FFF);
    vi significands = (quotients & i32_splat(F32_MANTISSA)) | i32_splat(1 << 23);
    vi decisions = i32_shift_right(significands, 19) & i32_splat(1);
    UNROLLED_FOR (int bit = 1; bit <= 4; bit++) {
        vi fraction = i32_shift_right(significands, 6 + bit) & fourteen_bits;
        decisions |= ~i32_greater(quotients & fourteen_bits, fraction) & i32_splat(1U << bit);
    }
    return decisions;
}

INLINE void store_low_bytes(uint8_t *target, const vi *lanes) {
    vi_store(target, gather_from_floats(pack_to_bytes(lanes[0], lanes[1], lanes[2], lanes[3])));
}

static inline void build_quotient_table(lq_type type, lq_rounding rounding, table_scale scale,
                                        uint8_t *table) {
    const int bits = format_of(type).mantissa_bits + 1;
    for (int first = 0; first < BF16_MANTISSAS; first += BATCH) {
        vi quotients[4], entries[4];
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            quotients[i] = quotients_of(LQ_BF16, mantissas_from(first + i * LANES, 1), scale);
            if (type != LQ_HIF8) quotients[i] = nudged(quotients[i]);
            entries[i] = truncated(quotients[i], bits);
        }
        store_low_bytes(table + first, entries);
        if (rounding != ROUND_HYBRID) continue;
        UNROLLED_FOR (int i = 0; i < 4; i++) entries[i] = hybrid_decisions(quotients[i]);
        store_low_bytes(table + BF16_MANTISSAS + first, entries);
    }
}

/* The exponent field of x that gives binade 0 of small_codes or of codecs/hif8.h, in every byte. */
INLINE vi quotient_bias(lq_type type, vi exponents) {
    const lq_format format = format_of(type);
    const int offset =
        type == LQ_HIF8 ? 1 - HIF8_BINADE_OF_ONE : -1 - format.bias - format.mantissa_bits;
    return _mm512_mullo_epi32(i32_add(exponents, i32_splat((uint32_t)offset)), u8_splat(1));
}

typedef struct {
    shorts quotients, decisions;
    vi bias, sign_mask;
} scaled_encoder;

INLINE scaled_encoder load_scaled_encoder(lq_rounding rounding, const uint8_t *table, uint32_t bias,
                                          uint32_t sign_mask) {
    return (scaled_encoder){load_shorts(table),
                            load_shorts(table + quotient_table_bytes(rounding) - BF16_MANTISSAS),
                            i32_splat(bias), i32_splat(sign_mask)};
}

INLINE vi lookup_by_half(shorts first, shorts second, bool paired, vi index) {
    return paired ? vi_halves(lookup128(first, index), lookup128(second, index))
                  : lookup128(first, index);
}

/* A result's position counts half steps: 2^(P + 1) for each binade, plus the quotient. Counted from
 * binade P + 2, whose exponent field would be 0, it rounds to a normal code by halving. The binades
 * up to that one are looked up instead, by the position's low seven bits. The binade is
 * below 64. */
INLINE vi minifloat_from_quotient(lq_type type, vi binade, vi quotient) {
    const int p = format_of(type).mantissa_bits, origin = p + 2, per_binade = 2 << p;
    /* These tables are constants, which the compiler lifts out of the loop. */
    vi starts = u8_sub(u8_ramp(), u8_splat(origin));
    starts = u16_shift_left(starts & u8_splat(0xFF / per_binade), p + 1);
    starts |= _mm512_movm_epi8(~UINT64_C(0) << (origin + 0x100 / per_binade));
    shorts small;
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        vi position = u8_add(u8_ramp(), u8_splat(64 * i));
        vi index =
            u8_shift_right(u8_add(position, u8_splat(origin * per_binade)) & u8_splat(0x7F), 1);
        small.v[i] = lookup(small_codes(type), 48, index);
    }
    small.v[0] = _mm512_mask_avg_epu8(small.v[0], ((UINT64_C(1) << per_binade) - 1) << per_binade,
                                      u8_ramp(), vi_zero());

    vi start = _mm512_permutexvar_epi8(binade, starts);
    vi normal = u8_min(u8_average(start, quotient), u8_splat(format_of(type).largest_code));
    __mmask64 is_small = _mm512_cmple_epu8_mask(binade, u8_splat(origin));
    vi position = _mm512_mask_add_epi8(normal, is_small, start, quotient);
    return _mm512_mask2_permutex2var_epi8(small.v[0], position, is_small, small.v[1]);
}

/* The nearest magnitude, saturated. Its place among all 128 is its binade's first place plus a number
 * of steps, which may reach the next binade. The mantissa's four bits choose those from the row of
 * `steps` for that binade's precision. So 20, in binade 2^4 with the mantissa 4, has place 96 + 1.
 *
 * Where a whole binade gets one code, its "row" sets all four bits, which always finds 8 steps. */
INLINE vi nearest_hif8(vi binade, vi quotient) {
    // clang-format off
    static const uint8_t steps[64] = {0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8,
                                      0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4,
                                      0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2,
                                      0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
    static const uint8_t rows[64] = {
        /* 2^-24 */ 15, 15, 48, 48, 48, 48, 48, 48, 48,
        /* 2^-15 */ 32, 32, 32, 32, 32, 32, 32, 32, 16, 16, 16, 16,
        /* 2^-3  */ 0, 0, 0, 0, 0, 0, 0,
        /* 2^4   */ 16, 16, 16, 16, 32, 32, 32, 32, 32, 32, 32, 15};
    static const int8_t first_places[64] = {
        /* 2^-24 */ 0 - 8, 1 - 8, 1, 2, 3, 4, 5, 6, 7,
        /* 2^-15 */ 8, 10, 12, 14, 16, 18, 20, 22, 24, 28, 32, 36,
        /* 2^-3  */ 40, 48, 56, 64, 72, 80, 88,
        /* 2^4   */ 96, 100, 104, 108, 112, 114, 116, 118, 120, 122, 124, 126 - 8};
    // clang-format on
    /* These tables are constants, which the compiler lifts out of the loop. */
    const vi clamped = u8_min(u8_ramp(), u8_splat(HIF8_OVERFLOW_BINADE - 1));
    const vi row_of = lookup(rows, 64, clamped);
    const vi first_of = lookup((const uint8_t *)first_places, 64, clamped);
    const shorts codes = {{hif8_code_of_rank(u8_ramp() | u8_splat(64)) & u8_splat(0x7F),
                           hif8_code_of_rank(u8_ramp() | u8_splat(128))}};

    const vi index = _mm512_permutexvar_epi8(binade, row_of) | (quotient & u8_splat(15));
    return lookup128(codes,
                     u8_add(_mm512_permutexvar_epi8(binade, first_of), lookup(steps, 64, index)));
}

INLINE vi encode_scaled_bf16(lq_type type, lq_rounding rounding, shorts x,
                             const scaled_encoder *first, const scaled_encoder *second,
                             pairing pair, bool may_overflow) {
    /* Without this, gcc loads each vector three times. */
    x = (shorts){{vi_in_register(x.v[0]), vi_in_register(x.v[1])}};
    (void)may_overflow;
    const vi low_bytes = u8_add(u8_ramp(), u8_ramp());
    const vi high_bytes = u8_add(low_bytes, u8_splat(1));
    vi low = lookup128(x, low_bytes), high = lookup128(x, high_bytes);
    vi exponent =
        lookup128((shorts){{u16_add(x.v[0], x.v[0]), u16_add(x.v[1], x.v[1])}}, high_bytes);
    vi bias = pair != UNPAIRED ? vi_halves(first->bias, second->bias) : first->bias;
    vi quotient = lookup_by_half(first->quotients, second->quotients, pair == PAIRED, low);

    if (type == LQ_HIF8) {
        vi binade = u8_subs(u8_increment_where_greater(exponent, quotient, u8_splat(15)), bias);
        if (rounding == ROUND_NEAREST) {
            const vi code = nearest_hif8(binade, quotient);
            /* 0x80 is NaN, not -0. */
            return code | (high & u8_add(code, u8_splat(0x7F)) & u8_splat(0x80));
        }
        const vi half = hif8_half(binade),
                 up = lookup_by_half(first->decisions, second->decisions, pair == PAIRED, low);
        return finish_hif8(binade, steered(quotient, half, up), half, high, saturating_limit(type));
    }
    vi magnitudes = minifloat_from_quotient(type, u8_subs(exponent, bias), quotient);
    vi signs =
        high & (pair == PAIRED ? vi_halves(first->sign_mask, second->sign_mask) : first->sign_mask);
    return magnitudes | signs;
}

#endif
