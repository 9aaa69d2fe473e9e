/* f16 in integer arithmetic, which every tier has. */
#ifndef LQ_CODECS_F16_H
#define LQ_CODECS_F16_H

#include "codecs/scalar.h"
#include "simd/simd.h"

/* f16 magnitudes, one per 32-bit lane, as f32. A subnormal is read with the least normal exponent,
 * and the implicit one is then subtracted; nothing touches an f32 subnormal, which can be slow. */
INLINE vf widen_f16_magnitudes(vi magnitudes) {
    const vi least_normal = i32_splat(power_of_two(-14)), rebias = i32_splat(power_of_two(-15));
    vi shifted = i32_shift_left(magnitudes, 13);
    vi is_subnormal = i32_greater(i32_splat(0x0400), magnitudes);
    vi is_special = i32_greater(magnitudes, i32_splat(0x7BFF));
    vi bits = i32_add(i32_add(shifted, rebias), is_subnormal & i32_splat(1 << 23));
    return (vf)(bits | (is_special & i32_splat(F32_INFINITY))) - (vf)(is_subnormal & least_normal);
}

#endif
