/* The minifloat and integer encoders, at every x86 width and through SIMDe. */
#ifndef LQ_CODECS_X86_ENCODERS_H
#define LQ_CODECS_X86_ENCODERS_H

#include "codecs/formats.h"
#include "codecs/scalar.h"
#include "simd/simd.h"

INLINE vi pack_to_bytes(vi a, vi b, vi c, vi d) { return pack_signed(pack_lanes(a, b, c, d)); }

/* An f32 addition does the rounding. With P mantissa bits, let 2^e be the value's binade, or the
 * least normal one if that is higher. Adding 2^(e + 23 - P) leaves the value, in steps of 2^(e -
 * P), as the sum's low bits n, subnormals included. The code is then n + 2^P * (e - least).
 *
 * The sum's high half is its exponent * 2^7, so one pmaddwd gives the code * 2^(7 - P). What must
 * be subtracted from the exponent is already in the addend's low half, as an even
 * negative number. */
INLINE vi encode_minifloat(lq_type type, floats values, vi limit) {
    const int p = format_of(type).mantissa_bits, least = 1 - format_of(type).bias;
    const uint32_t unbias = (uint32_t)(0x10000 - ((127 + least + 23 - p) << p));
    const vf widening = f32_splat(float_of(power_of_two(23 - p) | unbias));
    vi scaled[4];
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        vi bits = (vi)values.v[i];
        vi binade = i16_max(bits & i32_splat(F32_INFINITY), i32_splat(power_of_two(least)));
        vf sum = f32_fma((vf)binade, widening, (vf)(bits & i32_splat(F32_MAGNITUDE)));
        scaled[i] = MM(madd_epi16)((vi)sum, i32_splat(0x10000 | 1U << (7 - p)));
    }
    shorts w = pack_lanes(scaled[0], scaled[1], scaled[2], scaled[3]);
    vi magnitudes =
        pack_unsigned((shorts){{u16_shift_right(w.v[0], 7 - p), u16_shift_right(w.v[1], 7 - p)}});
    vi signs = pack_to_bytes((vi)values.v[0], (vi)values.v[1], (vi)values.v[2], (vi)values.v[3]) &
               u8_splat(0x80);
    if (format_of(type).bits == 4) signs = u16_shift_right(signs, 4);
    return gather_from_floats(u8_min(magnitudes, limit) | signs);
}

INLINE vi encode_integer(lq_type type, floats values) {
    const float largest = format_of(type).largest;
    vi whole[4];
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        vf value = MM(min_ps)(values.v[i], f32_splat(largest));
#if defined(LQ_PORTABLE)
        /* Only x86 converts too low a value to INT32_MIN. */
        value = MM(max_ps)(value, f32_splat(-largest - 1));
#endif
        whole[i] = MM(cvtps_epi32)(value);
    }
    vi codes = gather_from_floats(pack_to_bytes(whole[0], whole[1], whole[2], whole[3]));
    if (type == LQ_INT4) codes = i8_max(codes, u8_splat(-8)) & u8_splat(0x0F);
    return codes;
}

#endif
