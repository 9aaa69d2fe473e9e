/* The values that a block's codes can take under each candidate scale, and rounding to them. */
#ifndef LQ_KERNELS_FEEDBACK_GRIDS_H
#define LQ_KERNELS_FEEDBACK_GRIDS_H

#include "kernels/feedback/feedback.h"
#include "kernels/search/nearest.h"
#include "simd/lanes.h"

typedef enum { INT4, NVFP4, MXFP4, Q4_K, Q6_K } scheme;

INLINE bool is_k_quant(scheme s) { return s == Q4_K || s == Q6_K; }

INLINE int candidate_count(scheme s) {
    return s == Q4_K ? 36 : s == NVFP4 ? 12 : s == MXFP4 ? 4 : 16;
}

/* A code stands for code * step - minimum. Only the K-quants have a minimum. */
typedef struct {
    vf step, minimum, reciprocal;
    vf stored, stored_minimum; /* the scale, or a K-quant's sub-factors */
} grid;

/* What the candidates of a block are made from. */
typedef struct {
    vf least, most; /* of its targets and 0 */
    vf d, dmin;     /* a K-quant's, of the 256 columns around it */
} block_range;

INLINE vf select_floats(vi mask, vf a, vf b) { return (vf)vi_select(mask, (vi)a, (vi)b); }

INLINE vf reciprocal_or_zero(vf v) { return (vf)((vi)(1 / v) & is_below(f32_splat(0x1p-127F), v)); }

/* Adding a float whose step is 1 rounds to a whole number: 12582912 + 2.6 gives 12582915. */
INLINE vf nearest_integer(vf v, float least, float most) {
    return (f32_clamp(v, f32_splat(least), f32_splat(most)) + 0x1.8p23F) - 0x1.8p23F;
}

/* Rounds to the nearest value of a float type, and saturates. It adds a number whose step is the
 * type's step at v: for e2m1 and 2.6, 2^22 times the binade 2, whose step is 1. Nothing is left of
 * the fraction, and taking the number away again gives 3. */
INLINE vf nearest_float(vf v, int mantissa_bits, float least_normal, float largest) {
    const vi size = i32_min(magnitude_of(v), (vi)f32_splat(largest));
    const vi binade = i32_max(size & i32_splat(F32_INFINITY), (vi)f32_splat(least_normal));
    const vf rounder = (vf)i32_add(binade, i32_splat((uint32_t)(23 - mantissa_bits) << 23));
    return (vf)((vi)(((vf)size + rounder) - rounder) | ((vi)v & i32_splat(0x80000000)));
}

INLINE vf nearest_f16(vf v) { return nearest_float(v, 10, 0x1p-14F, 65504); }

/* The code for a target, as its value. */
INLINE vf nearest_code(scheme s, const grid *g, vf target) {
    if (is_k_quant(s))
        return nearest_integer((target + g->minimum) * g->reciprocal, 0, s == Q4_K ? 15 : 63);
    if (s == INT4) return nearest_integer(target * g->reciprocal, -8, 7);
    return nearest_float(target * g->reciprocal, 1, 1, 6);
}

INLINE vf value_of_code(scheme s, const grid *g, vf code) {
    return is_k_quant(s) ? code * g->step - g->minimum : code * g->step;
}

/* Each candidate puts the block's extreme on one of these quotients. Those beyond -8 clip it. Wider
 * codes than int4 have `more` values on each side of 0. */
INLINE vf integer_step(int index, const block_range *r, float more) {
    static const float quotients[] = {-8.0F, -6.8F, -7.1F,  -7.4F,  -7.7F, -8.3F, -8.6F, -8.9F,
                                      -9.2F, -9.5F, -9.85F, -10.2F, 6.6F,  7.0F,  7.4F,  7.8F};
    const float quotient = quotients[index] + (quotients[index] < 0 ? -more : more);
    return select_floats(is_below(r->least, r->most), r->most, r->least) / quotient;
}

INLINE vf int4_scale(int index, const block_range *r, lq_type type) {
    const vf scale = integer_step(index, r, 0);
    if (type == LQ_F16) return nearest_f16(scale);
    return type == LQ_BF16 ? nearest_float(scale, 7, 0x1p-126F, 0x1p100F) : scale;
}

/* The e4m3 value `steps` codes from the plain rule's. A subnormal e4m3, read as if it were normal,
 * lies halfway between its value and 2^-6. In that reading, each code adds 2^20 to an f32's bits.
 * So 7 * 2^-9, the largest subnormal, reads as 1.875 * 2^-7, and one code up is 2^-6. */
INLINE vf nvfp4_scale(int steps, vf amax, float tensor_scale) {
    const vf quotient = (vf)i32_max((vi)(amax / 6 / tensor_scale), (vi)f32_splat(0x1p-9F));
    const vf plain = nearest_float(quotient, 3, 0x1p-6F, 448);
    vi read = i32_add(i32_max((vi)plain, (vi)((plain + 0x1p-6F) * 0.5F)),
                      i32_splat((uint32_t)steps << 20));
    read = i32_min(i32_max(read, (vi)f32_splat(0x1.2p-7F)), (vi)f32_splat(448));
    return (vf)i32_min(read, (vi)((vf)read + (vf)read - 0x1p-6F));
}

INLINE vf mxfp4_scale(int steps, vf amax) {
    const vi exponent = i32_add(i32_shift_right((vi)amax, 23), i32_splat((uint32_t)(steps - 2)));
    return (vf)i32_shift_left(i32_min(i32_max(exponent, i32_splat(1)), i32_splat(252)), 23);
}

/* Moves each end of the range inwards by some part of a step. */
INLINE grid q4_k_grid(int index, const block_range *r) {
    static const float inwards[] = {0.02F, -0.5F, -0.24F, 0.28F, 0.54F, 0.8F};
    const vf step = (r->most - r->least) / 15;
    const vf low = r->least + step * inwards[index / 6], high = r->most - step * inwards[index % 6];
    grid g = {.stored_minimum = nearest_integer(-low * reciprocal_or_zero(r->dmin), 0, 63)};
    g.minimum = r->dmin * g.stored_minimum;
    g.stored = nearest_integer((high + g.minimum) / 15 * reciprocal_or_zero(r->d), 0, 63);
    g.step = r->d * g.stored;
    return g;
}

INLINE grid q6_k_grid(int index, const block_range *r) {
    const vf sub_scale = integer_step(index, r, 24) * reciprocal_or_zero(r->d);
    grid g = {.stored = nearest_integer(sub_scale, -128, 127)};
    g.step = r->d * g.stored;
    g.minimum = g.step * 32;
    return g;
}

/* The first candidate is the plain rule's, or near it, as it wins a tie. */
INLINE grid candidate(scheme s, int index, const block_range *r, const lq_feedback *job) {
    const vf amax = (vf)i32_max(magnitude_of(r->least), magnitude_of(r->most));
    grid g = {0};
    if (s == Q4_K) g = q4_k_grid(index, r);
    if (s == Q6_K) g = q6_k_grid(index, r);
    if (s == INT4) g.step = g.stored = int4_scale(index, r, job->scale.type);
    if (s == MXFP4) g.step = g.stored = mxfp4_scale(index < 2 ? index : index - 4, amax);
    if (s == NVFP4) {
        g.stored = nvfp4_scale(index < 8 ? index : index - 12, amax, job->tensor_scale);
        g.step = g.stored * job->tensor_scale;
    }
    g.reciprocal = reciprocal_or_zero(g.step);
    return g;
}

#endif
