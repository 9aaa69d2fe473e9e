/* The HiFloat8 encoders. Rounding to nearest goes through codecs/hif8_ranks.h.
 *
 * Hybrid rounding needs to know the step between codes. It splits a value into its binade, as an
 * index of HIF8_BINADES, and its top four mantissa bits. Each tier provides:
 *
 *   hif8_half(binade)                      half a step there
 *   hif8_nearest(binade, mantissa, half)   the magnitude's code, with ties away from zero */
#ifndef LQ_CODECS_HIF8_H
#define LQ_CODECS_HIF8_H

#include "codecs/formats.h"
#include "codecs/hif8_ranks.h"

#if HAS_LOOKUP
#include "codecs/lookup/hif8.h"
#else
#include "codecs/portable/hif8.h"
#endif

/* Bit 7 of `signs` counts. */
INLINE vi finish_hif8(vi binade, vi mantissa, vi half, vi signs, vi limit) {
    vi code = hif8_nearest(binade, mantissa, half);
    code = u8_select_equal(code, u8_splat(HIF8_INFINITY), limit, code);
    vi unless_zero = u8_add(code, u8_splat(0x7F)); /* 0x80 is NaN, not -0 */
    return code | (signs & unless_zero & u8_splat(0x80));
}

/* Makes rounding to nearest go the way of `up`, by putting its bit in the place of half a step. If
 * that clears the implicit one, the mantissa turns negative: it is in the binade below. */
INLINE vi steered(vi mantissa, vi half, vi up) {
    return u8_sub(vi_select(half, up, mantissa | u8_splat(16)), u8_splat(16));
}

/* Whether hybrid rounding goes up, as a mask, outside [1/8, 16). It compares the fraction of a step
 * with the threshold, both moved to the top of 16 bits. */
INLINE vi hybrid_goes_up(lq_rounding rounding, floats values, vi half) {
    shorts high = high_shorts(values), low = low_shorts(values), shortfall;
    /* Multiplying by 4, 2 or 1 shifts the kept mantissa bits out. Where the implicit one decides,
     * it is shifted in instead. */
    vi is_least = u8_equal(half, u8_splat(16));
    vi factor = u8_select_equal(half, u8_splat(2), u8_splat(4),
                                u8_subs(u8_splat(3), u8_shift_right(half, 2)));
    shorts factors = interleave(factor, vi_zero()), are_least = interleave(is_least, is_least);
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        vi mantissa = u16_shift_left(high.v[i], 9) | u16_shift_right(low.v[i], 7);
        vi with_one = u16_shift_right(mantissa, 1) | u16_splat(0x8000);
        vi fraction = u16_multiply(mantissa, factors.v[i]) | (with_one & are_least.v[i]);
        vi threshold = u16_shift_left(low.v[i], 2);
        if (rounding != ROUND_HYBRID) { /* a quarter or three, by the source's last mantissa bit */
            vi last_bit = rounding == ROUND_HYBRID_F16 ? threshold : u16_shift_left(high.v[i], 15);
            threshold = last_bit | u16_splat(0x4000);
        }
        shortfall.v[i] = u16_subs(threshold, fraction);
    }
    return u8_equal(pack_signed(shortfall), vi_zero());
}

INLINE vi encode_hybrid_hif8(lq_rounding rounding, floats values, vi limit) {
    shorts high = high_shorts(values), exponents, mantissas;
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        exponents.v[i] = u16_shift_right(u16_add(high.v[i], high.v[i]), 8);
        mantissas.v[i] = u16_shift_right(high.v[i], 3) & u16_splat(0x0F);
    }
    vi binade = u8_subs(pack_unsigned(exponents), u8_splat(127 - HIF8_BINADE_OF_ONE));
    binade = u8_min(binade, u8_splat(HIF8_OVERFLOW_BINADE));
    vi mantissa = pack_unsigned(mantissas), half = hif8_half(binade);
    /* Hybrid rounds to nearest in [1/8, 16), and from 40960 up, where that always goes up. */
    vi up = u8_select_equal(half, u8_splat(1), mantissa, hybrid_goes_up(rounding, values, half));
    up |= mantissa & u8_equal(binade, u8_splat(HIF8_OVERFLOW_BINADE - 1));
    mantissa = steered(mantissa, half, up);
    return gather_from_floats(finish_hif8(binade, mantissa, half, pack_signs(high), limit));
}

INLINE vi encode_hif8(lq_rounding rounding, floats values, vi limit) {
    if (rounding != ROUND_NEAREST) return encode_hybrid_hif8(rounding, values, limit);
    shorts high = high_shorts(values), down, nearest;
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        const vi magnitude = u16_sub(high.v[i] & u16_splat(0x7FFF), u16_splat((127 - 16) << 7));
        down.v[i] = i16_shift_right(magnitude, 4);
        nearest.v[i] = i16_shift_right(u16_add(magnitude, u16_splat(8)), 4);
    }
    return gather_from_floats(hif8_from_positions(down, nearest, pack_signs(high), &limit));
}

#endif
