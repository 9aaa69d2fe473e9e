/* Encoding bf16 as e2m1 under a scale that is a power of two. Dividing by it only subtracts from
 * the exponent, and e2m1 has so few values that the difference, in quarters of a binade, indexes a
 * table. Quotients stay below 16. */
#ifndef LQ_CODECS_LOOKUP_MXFP4_H
#define LQ_CODECS_LOOKUP_MXFP4_H

#include "simd/simd.h"

/* Where subnormals are read, magnitudes are raised by this many binades to keep them positive. */
enum { SUBNORMAL_BINADES = 3 };

/* What to subtract from a doubled magnitude to divide it by the scale. `exponents` has the scale's
 * exponent field, which is at least 3, in 32-bit lanes. A quotient of 1/4, the largest that rounds
 * to 0, comes out one step short of the table's second entry. */
INLINE vi mxfp4_bias(vi exponents) {
    const vi bias = i32_sub(i32_shift_left(exponents, 8), i32_splat(2 * 256 - 1 + 64));
    return bias | i32_shift_left(bias, 16);
}

/* A subnormal's bits rise twice as fast as a normal number's in the first binade below the normal
 * ones, four times in the next, and so on: a minimum of straight lines. Three binades are enough,
 * as the least scale is 2^-127. Magnitudes are below 2^125. */
INLINE vi as_if_normal(vi x) {
    const vi magnitude = x & u16_splat(0x7FFF), binade = u16_splat(128);
    const vi first = i16_adds(magnitude, u16_sub(magnitude, binade)),
             second = i16_adds(first, first);
    const vi third = i16_adds(second, i16_adds(second, binade));
    return u16_add(i16_min(i16_min(magnitude, first), i16_min(second, third)),
                   u16_splat(SUBNORMAL_BINADES * 128));
}

/* Ties go to even: down at 1/4, 1.25, 2.5 and 5, and up at 0.75, 1.75 and 3.5. The bias puts every
 * tie just under its quarter. Those that go up have their top mantissa bit set, which doubling
 * makes the sign of the low byte, and they get the step back here. */
INLINE vi doubled_magnitudes(vi x) {
    const vi doubled = u16_add(x, x);
    return u8_increment_where_greater(doubled, u16_splat(0x8000), doubled);
}

/* Only the signs of x are read. The codes are in the order that pack_nibbles takes. */
INLINE vi encode_mxfp4(shorts x, shorts doubled, shorts biases) {
    static const uint8_t codes[64] = {0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4,
                                      4, 5, 5, 6, 6, 7, 7, 7, 7, 7, 7, 7, 7};
    shorts quarters;
    UNROLLED_FOR (int i = 0; i < 2; i++)
        quarters.v[i] = u16_shift_right(u16_subs(doubled.v[i], biases.v[i]), 6);
    const vi signs = u16_shift_right(pack_signs(x), 4) & u8_splat(8);
    return lookup(codes, 32, pack_unsigned(quarters)) | signs;
}

#endif
