/* The exponential and tanh, with the same bytes on every tier that has HAS_FMA. */
#ifndef LQ_SIMD_EXP_H
#define LQ_SIMD_EXP_H

#include "simd/reduce.h"

/* e^x = power * 2^rest, with `rest` within a half of 0. */
typedef struct {
    vf power, rest;
} split_exponent;

/* x is at most 0, or NaN. Adding 1.5 * 2^23 rounds x / ln 2 to an integer in the last bits, and
 * with a further 127 those are the power's exponent field. At x = -88 that field is 0, and so is
 * the power. */
INLINE split_exponent split_for_exp(vf x) {
    const vf log2_e = f32_splat(0x1.715476p0F), rounder = f32_splat(0x1.8p23F + 127);
    x = f32_max(f32_splat(-88), x);
    const vf rounded = f32_fma(x, log2_e, rounder);
    return (split_exponent){(vf)i32_shift_left((vi)rounded, 23),
                            f32_fma(x, log2_e, rounder - rounded)};
}

/* e^x for x <= 0, within 2^-18 of its size until it underflows. It is exactly 1 at 0, and 0 at
 * -infinity. The coefficients are a minimax fit of 2^rest. */
INLINE vf f32_exp(vf x) {
    const split_exponent e = split_for_exp(x);
    vf sum = f32_fma(e.rest, f32_splat(0.009582856F), f32_splat(0.055906467F));
    sum = f32_fma(sum, e.rest, f32_splat(0.24024099F));
    sum = f32_fma(sum, e.rest, f32_splat(0.6931242F));
    return f32_fma(sum, e.rest, f32_splat(1)) * e.power;
}

/* e^x - 1 for x <= 0, within 2^-20 of its size even near 0. */
INLINE vf f32_expm1(vf x) {
    const split_exponent e = split_for_exp(x);
    vf sum = f32_fma(e.rest, f32_splat(0.0013333542F), f32_splat(0.00966625F));
    sum = f32_fma(sum, e.rest, f32_splat(0.055505004F));
    sum = f32_fma(sum, e.rest, f32_splat(0.24022351F));
    sum = f32_fma(sum, e.rest, f32_splat(0.6931471F));
    return f32_fma(sum * e.rest, e.power, e.power - 1.0F);
}

/* tanh |x| = -m / (2 + m), with m = e^(-2 |x|) - 1, which can't overflow. */
INLINE vf f32_tanh(vf x) {
    const vi sign = i32_splat(0x80000000);
    const vf m = f32_expm1((vf)((vi)(x + x) | sign));
    return (vf)((vi)(m / (-2.0F - m)) ^ ((vi)x & sign));
}

#endif
