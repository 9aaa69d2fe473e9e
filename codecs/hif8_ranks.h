/* Rounding to the nearest HiFloat8 code, with ties away from zero.
 *
 * A magnitude's position counts eighths of a binade from 2^-16, so 1.0 is at 128. Its rank is its
 * place among the 128 magnitudes, counted from 64, so 1.0 is at 128 there too. A position is worth
 * one rank where hif8 keeps three mantissa bits, half a rank where it keeps two, and a quarter
 * where it keeps one. Two clamps and two averages draw that line, and a table turns the rank into
 * the code. */
#ifndef LQ_CODECS_HIF8_RANKS_H
#define LQ_CODECS_HIF8_RANKS_H

#include "simd/simd.h"

enum { HIF8_LEAST_POSITION = -56 }; /* of 2^-23, under which all becomes zero */

INLINE vi u8_clamp(vi x, int least, int most) {
    return u8_min(u8_max(x, u8_splat(least)), u8_splat(most));
}

/* `down` is the position rounded down, and `nearest` rounded to nearest. The result is (down +
 * clamp(down) + 2 * clamp(nearest) + 3) / 4. In [1/8, 16) that is `nearest`. Out to [2^-7, 2^8) it
 * is (down + 1) / 2 plus a constant. Beyond that it is (down + 2) / 4 plus a constant, for which
 * the first clamp's bounds are one short of those binades. */
INLINE vi hif8_rank(vi down, vi nearest) {
    return u8_average(u8_average(down, u8_clamp(down, 71, 191)), u8_clamp(nearest, 104, 160));
}

/* Each eight ranks have the same top four bits in their codes. Below 2^-3 the codes also run
 * backwards by binades, which flips some of the other three. A denormal or zero gets bit 7
 * instead. */
INLINE vi hif8_code_of_rank(vi rank) {
    /* The first rank of each eight, XOR its code. */
    static const uint8_t keys[16] = {128 ^ 0x08, 136 ^ 0x10, 144 ^ 0x20, 152 ^ 0x28,
                                     160 ^ 0x40, 168 ^ 0x48, 176 ^ 0x60, 184 ^ 0x68,
                                     64 ^ 0x80,  72 ^ 0x7E,  80 ^ 0x76,  88 ^ 0x5C,
                                     96 ^ 0x54,  104 ^ 0x38, 112 ^ 0x30, 120 ^ 0x18};
    return rank ^ lookup16(table16(keys), u16_shift_right(rank, 3) & u8_splat(15));
}

/* From 16 up, `nearest` has no say. That covers nearly all of a block that is scaled to 32768. */
INLINE bool hif8_are_all_large(vi down) { return !vi_any(u8_subs(u8_splat(160), down)); }

/* Leaving `nearest` out makes the rank 80 too small. It then runs from 0x50 to 0x6E, and the codes are
 * 0x40 to 0x4F and 0x60 to 0x6E, which is the same without bit 4. */
INLINE vi hif8_from_large_positions(vi down, vi signs) {
    const vi rank = u8_average(u8_average(down, u8_min(down, u8_splat(191))), vi_zero());
    return (rank & u8_splat(0x6F)) | (signs & u8_splat(0x80));
}

/* Positions are signed 16-bit numbers, and bit 7 of `signs` counts. `limit` points to the largest
 * code, or is NULL if no value can pass it. */
INLINE vi hif8_from_positions(shorts down, shorts nearest, vi signs, const vi *limit) {
    vi rank = hif8_rank(pack_unsigned(down), pack_unsigned(nearest));
    if (limit) rank = u8_min(rank, u8_add(*limit, u8_splat(184 - 0x68)));
    vi code = hif8_code_of_rank(rank);
    if (RARELY(i8_any_negative(code))) {
        /* A denormal's code is its binade, rounded. `height` is 1 at 2^-23, and 0 below. */
        const vi lift = u16_splat(1 - HIF8_LEAST_POSITION);
        const vi height =
            pack_unsigned((shorts){{u16_add(down.v[0], lift), u16_add(down.v[1], lift)}});
        vi small =
            u8_max(u8_min(height, u8_splat(1)), u8_shift_right(u8_add(height, u8_splat(3)), 3));
        small = u8_select_equal(small, u8_splat(8), u8_splat(0x7E), small);
        code = vi_select(i8_greater(vi_zero(), code), small, code);
        signs &= u8_adds(height, u8_splat(0x7F)); /* 0x80 is NaN, not -0 */
    }
    return code | (signs & u8_splat(0x80));
}

#endif
