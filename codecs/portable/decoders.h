/* Decoders for the portable back end, in byte arithmetic. Each finds a code's bf16 magnitude in
 * eighths of a binade, which is its exponent field and top three mantissa bits. */
#ifndef LQ_CODECS_PORTABLE_DECODERS_H
#define LQ_CODECS_PORTABLE_DECODERS_H

#include "codecs/formats.h"
#include "codecs/hif8_binades.h"
#include "simd/simd.h"

/* `high` is the bf16's high byte before `eighths` is added. A NaN's sum saturates to all ones. */
INLINE shorts assemble_bf16(vi high, vi eighths, vi is_nan) {
    shorts base = interleave(vi_zero(), high | is_nan), steps = interleave(eighths, vi_zero());
    return (shorts){{u16_adds(base.v[0], u16_shift_left(steps.v[0], 4)),
                     u16_adds(base.v[1], u16_shift_left(steps.v[1], 4))}};
}

/* For a magnitude n with P mantissa bits, the eighths above half the least subnormal, or 0 for 0.
 * They rise by 8 from n = 1 to 2, by 4 a step up to 4, and so on: a minimum of straight lines. */
INLINE vi minifloat_eighths(vi n, int p) {
    vi twice = u8_adds(n, n), four_times = u8_adds(twice, twice);
    vi eighths = u8_min(u8_adds(four_times, four_times), u8_adds(four_times, u8_splat(8)));
    if (p >= 2) eighths = u8_min(eighths, u8_adds(twice, u8_splat(16)));
    if (p >= 3) eighths = u8_min(eighths, u8_adds(n, u8_splat(24)));
    return eighths;
}

/* `sign` is 0 or 0x80, and the least subnormal is 2^least. */
INLINE shorts minifloat_to_bf16(vi n, vi sign, int p, int least, vi is_nan) {
    int field = 127 + least - 1; /* an odd one leaves a binade to the eighths */
    vi is_nonzero = above(n, 0);
    vi eighths = u8_adds(minifloat_eighths(n, p), is_nonzero & u8_splat(field % 2 * 8));
    return assemble_bf16((is_nonzero & u8_splat(field / 2)) | sign, eighths, is_nan);
}

/* e5m2 has too many eighths for a byte, so it goes by quarters. */
INLINE shorts e5m2_to_bf16(vi n, vi sign) {
    vi twice = u8_add(n, n);
    vi quarters =
        u8_min(u8_min(u8_adds(twice, twice), u8_adds(twice, u8_splat(4))), u8_add(n, u8_splat(8)));
    /* Infinity's exponent is 112 binades higher than the formula makes it. */
    vi high = u8_add(above(n, 0) & u8_splat(110 / 2), above(n, 0x7B) & u8_splat(112 / 2));
    shorts base = interleave(vi_zero(), high | sign), steps = interleave(quarters, vi_zero());
    return (shorts){{u16_add(base.v[0], u16_shift_left(steps.v[0], 5)),
                     u16_add(base.v[1], u16_shift_left(steps.v[1], 5))}};
}

/* Whatever its fields' widths, a normal code ends in the top bits of 8 * |E| + mantissa. */
INLINE shorts hif8_to_bf16(vi codes) {
    vi n = codes & u8_splat(0x7F), is_long = above(n, 0x1F), is_normal = above(n, 7);
    vi tail = vi_select(is_long, (n & u8_splat(0x0F)) | u8_splat(0x10),
                        (n & u8_splat(7)) | (above(n, 0x0F) & u8_splat(8)));
    tail = doubled_where(above(n, 0x5F), doubled_where(above(n, 0x3F), tail));
    vi is_small = above(n & u8_splat(0x10), 0) & above(n, 0x17);
    /* Normal values count from 2^-15; denormals, whose code is their exponent, from 2^-23. */
    vi eighths =
        u8_add(u8_sub(tail, is_small & u8_add(tail & u8_splat(0x78), tail & u8_splat(0x78))),
               u8_splat(8 * 15));
    eighths = vi_select(is_normal, eighths, u16_shift_left(n & u8_splat(7), 3));
    vi high = u8_add(above(n, 0) & u8_splat(104 / 2), is_normal & u8_splat(8 / 2));
    vi is_infinite = u8_equal(n, u8_splat(HIF8_INFINITY));
    eighths = vi_select(is_infinite, u8_splat(8), eighths);
    high |= (is_infinite & u8_splat(0x7F)) | (codes ^ n);
    vi is_nan = u8_equal(codes, u8_splat(0x80));
    return assemble_bf16(high, eighths | is_nan, is_nan);
}

INLINE shorts decode_to_bf16(lq_type type, vi codes) {
    const vi n = codes & u8_splat(0x7F), nibble_sign = above(codes, 7) & u8_splat(0x80);
    if (type == LQ_E4M3) return minifloat_to_bf16(n, codes ^ n, 3, -9, u8_equal(n, u8_splat(0x7F)));
    if (type == LQ_E5M2) return e5m2_to_bf16(n, codes ^ n);
    if (type == LQ_HIF8) return hif8_to_bf16(codes);
    if (type == LQ_E2M1)
        return minifloat_to_bf16(codes & u8_splat(7), nibble_sign, 1, -1, vi_zero());
    /* Whole numbers up to 8 are the subnormals of a format with three mantissa bits. */
    if (type == LQ_INT4)
        return minifloat_to_bf16(u8_min(codes, u8_sub(u8_splat(16), codes)), nibble_sign, 3, 0,
                                 vi_zero());
    MISSING_CASE(type);
}

#endif
