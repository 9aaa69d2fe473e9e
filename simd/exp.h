/* The exponential and tanh, with the same bytes on every tier that has HAS_FMA. */
#ifndef LQ_SIMD_EXP_H
#define LQ_SIMD_EXP_H

#include "simd/lanes.h"
#include "simd/reduce.h"

enum { MOST_EXPONENTIALS = 8 };

/* For `count` vectors x, which are at most 0 or NaN, finds e^x = power * (1 + rest * sum), where
 * `sum` is the polynomial in `rest`. Each step is taken for all of them before the next, as a CPU
 * doesn't look far enough ahead to overlap such long chains.
 *
 * Adding 1.5 * 2^23 rounds x / ln 2 to an integer in the last bits, and with a further 127 those are
 * the power's exponent field. For x = -1, x / ln 2 is -1.44, so the field is 126, the power is 1/2 and
 * the rest is -0.44. At x = -88 the field is 0, and so is the power. */
INLINE void split_exponentials(int count, const vf *x, int terms, const float *polynomial,
                               vf *power, vf *rest, vf *sum) {
    const vf log2_e = f32_splat(0x1.715476p0F), rounder = f32_splat(0x1.8p23F + 127);
    UNROLLED_FOR (int i = 0; i < count; i++) rest[i] = f32_max(f32_splat(-88), x[i]);
    UNROLLED_FOR (int i = 0; i < count; i++) power[i] = f32_fma(rest[i], log2_e, rounder);
    UNROLLED_FOR (int i = 0; i < count; i++) {
        rest[i] = f32_fma(rest[i], log2_e, rounder - power[i]);
        power[i] = (vf)i32_shift_left((vi)power[i], 23);
        sum[i] = f32_splat(polynomial[0]);
        COMPUTE_NOW(rest[i]);
    }
    UNROLLED_FOR (int term = 1; term < terms; term++) {
        UNROLLED_FOR (int i = 0; i < count; i++) {
            sum[i] = f32_fma(sum[i], rest[i], f32_splat(polynomial[term]));
            COMPUTE_NOW(sum[i]);
        }
    }
}

/* Replaces each x <= 0 by e^x, within 2^-18 of its size until it underflows. That is exactly 1 at 0,
 * and 0 at -infinity. */
INLINE void f32_exps(int count, vf *x) {
    static const float minimax[] = {0.009582856F, 0.055906467F, 0.24024099F, 0.6931242F};
    vf power[MOST_EXPONENTIALS], rest[MOST_EXPONENTIALS];
    split_exponentials(count, x, 4, minimax, power, rest, x);
    UNROLLED_FOR (int i = 0; i < count; i++) x[i] = f32_fma(x[i], rest[i], f32_splat(1)) * power[i];
}

/* e^x - 1 for x <= 0, within 2^-20 of its size even near 0. */
INLINE vf f32_expm1(vf x) {
    static const float minimax[] = {0.0013333542F, 0.00966625F, 0.055505004F, 0.24022351F,
                                    0.6931471F};
    vf power, rest, sum;
    split_exponentials(1, &x, 5, minimax, &power, &rest, &sum);
    return f32_fma(sum * rest, power, power - 1.0F);
}

/* tanh |x| = -m / (2 + m), with m = e^(-2 |x|) - 1, which can't overflow. */
INLINE vf f32_tanh(vf x) {
    const vi sign = i32_splat(0x80000000);
    const vf m = f32_expm1((vf)((vi)(x + x) | sign));
    return (vf)((vi)(m / (-2.0F - m)) ^ ((vi)x & sign));
}

#endif
