/* From amax to scale, a vector of blocks at a time. Non-negative floats compare as integers here,
 * which puts NaN above infinity. */
#ifndef LQ_KERNELS_SCALES_H
#define LQ_KERNELS_SCALES_H

#include "kernels/operands.h"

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

/* Applies the rule to `count` blocks. */
#define block_scales PER_TIER(lq_block_scales)
scale_traits block_scales(const float *amax, int64_t count, const lq_scale_rule *rule,
                          float *scales);

/* Division without a divide, for regular scales: 1 / s as high + low, in place, so that x / s is
 * fma(x, high, x * low). That is now and then one f32 step off, but a sweep of every 16-bit
 * significand against every scale's shows that it never crosses a tie of nine bits or fewer. So it
 * serves every rounding but hybrid, which reads the low bits.
 *
 * `high` is rounded down, because a negative `low` would turn -0 into +0. A scale of 0 wants just
 * that, and gets +0 and -0. */
#define split_reciprocals PER_TIER(lq_split_reciprocals)
void split_reciprocals(float *scales, float *low, int64_t count);

/* Both MX rules are an addition to amax's bits, whose exponent field is then the e8m0 code. With
 * dst_type_max, the mantissas carry into it if amax's is the larger. */
INLINE uint32_t mx_addend(lq_type type, float dst_type_max) {
    if (dst_type_max == 0)
        return power_of_two(0) - (bits_of(format_of(type).largest) & F32_INFINITY);
    return power_of_two(0) - bits_of(dst_type_max) + F32_MANTISSA;
}

/* Writes the e8m0 codes, and the same as f32 exponent fields, with 1 for blocks of zeros. Returns
 * whether the blocks are regular. */
#define mx_scales PER_TIER(lq_mx_scales)
bool mx_scales(const float *amax, int64_t count, uint32_t addend, uint8_t *codes, float *scales);

/* Turns those fields into multipliers: field 0 gives 2^127, and FF gives NaN. */
#define invert_mx_scales PER_TIER(lq_invert_mx_scales)
void invert_mx_scales(float *scales, int64_t count);

#endif
