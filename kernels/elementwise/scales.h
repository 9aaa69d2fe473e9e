/* From amax to scale, a vector of blocks at a time. Non-negative floats compare as integers here,
 * which puts NaN above infinity. */
#ifndef LQ_KERNELS_ELEMENTWISE_SCALES_H
#define LQ_KERNELS_ELEMENTWISE_SCALES_H

#include "kernels/elementwise/operands.h"

/* Blocks are regular if no step of the fast paths can overflow or underflow: amax is at most 2^60,
 * and the scale lies in [2^-60, 2^60] unless the block holds only zeros. */
enum { REGULAR_EXPONENT = 60 };

typedef struct {
    bool regular;
    bool proportional; /* each scale is amax / largest, unless amax is 0 */
} scale_traits;

INLINE bool is_regular_scale(float scale) {
    return bits_of(scale) >= power_of_two(-REGULAR_EXPONENT) &&
           bits_of(scale) <= power_of_two(REGULAR_EXPONENT);
}

INLINE vi is_irregular(vi amax, vi scale) {
    vi too_large = i32_greater(i32_max(amax, scale), i32_splat(power_of_two(REGULAR_EXPONENT)));
    vi too_small = i32_greater(i32_splat(power_of_two(-REGULAR_EXPONENT)), scale);
    return too_large | (too_small & i32_greater(amax, vi_zero()));
}

/* The least normal power of two that is no less than each scale. */
INLINE vi power_of_two_above(vi scale) {
    return i32_add(i32_max(scale, i32_splat(power_of_two(-126))), i32_splat(F32_MANTISSA)) &
           i32_splat(F32_INFINITY);
}

/* Applies the rule to `count` blocks. */
#define block_scales PER_TIER(lq_block_scales)
scale_traits block_scales(const float *amax, int64_t count, const lq_scale_rule *rule,
                          float *scales);

#endif
