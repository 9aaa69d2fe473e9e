/* The arithmetic that the search judges scales by. It gives the same bits on every tier. */
#ifndef LQ_KERNELS_SEARCH_NEAREST_H
#define LQ_KERNELS_SEARCH_NEAREST_H

#include "codecs/scalar.h"
#include "simd/simd.h"

INLINE vi magnitude_of(vf v) { return (vi)v & i32_splat(F32_MAGNITUDE); }

/* Whether |a| < |b|. Magnitudes order as their bits do, which puts NaN above infinity. */
INLINE vi is_below(vf a, vf b) { return i32_greater(magnitude_of(b), magnitude_of(a)); }

/* The value of the int4 code for a quotient. Adding a float whose step is 1 rounds it. */
INLINE vf nearest_int4(vf quotient) {
    const float rounder = 0x1.8p23F;
    return (f32_clamp(quotient, f32_splat(-8), f32_splat(7)) + rounder) - rounder;
}

/* The same for e2m1, whose quotient is not negative. The rounder has the exponent of 2^22 times the
 * quotient, or of 2^22 if that is more, so its step is e2m1's. It is at least four steps above a
 * power of two, so the difference has that step too. */
INLINE vf nearest_e2m1(vf quotient, bool may_saturate) {
    if (may_saturate) quotient = (vf)i32_min((vi)quotient, (vi)f32_splat(6));
    const vf rounder =
        (vf)i32_add(i16_max((vi)quotient, (vi)f32_splat(1)), i32_splat((22 << 23) + 4));
    return (quotient - rounder) + rounder;
}

#endif
