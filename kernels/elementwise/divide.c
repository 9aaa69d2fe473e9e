#include "kernels/elementwise/divide.h"

#include "codecs/subnormals.h"
#include "kernels/elementwise/apply.h"
#include "kernels/elementwise/scales.h"

/* Division without a divide, for regular scales: 1 / s as high + low, in place, so that x / s is
 * fma(x, high, x * low). That is now and then one f32 step off, but a sweep of every 16-bit
 * significand against every scale's shows that it never crosses a tie of nine bits or fewer. So it
 * serves every rounding but hybrid, which reads the low bits.
 *
 * `high` is rounded down, because a negative `low` would turn -0 into +0. A scale of 0 wants just
 * that, and gets +0 and -0. */
static void split_reciprocals(float *scales, float *low, int64_t count) {
    const vf one = f32_splat(1);
    for (int64_t i = 0; i <= count; i += LANES) {
        vf scale = f32_load(scales + i), nearest = one / scale;
        vf below = (vf)i32_add((vi)nearest, i32_shift_right((vi)f32_fma(nearest, -scale, one), 31));
        vf rest = f32_fma(below, -scale, one) / scale;
        vi is_nonzero = i32_greater((vi)scale, vi_zero());
        vi_store(scales + i, (vi)below & is_nonzero);
        vi_store(low + i, vi_select(is_nonzero, (vi)rest, (vi)f32_splat(-0.0F)));
    }
}

static loop *loop_for_width(method how, const lq_tile *tile, int64_t width) {
    return suits_block_loops(width) ? find_block_loop(how, tile) : NULL;
}

void divide_regular(const lq_tile *tile, operands *ops, int64_t count, float *scales) {
    _Alignas(CACHE_LINE) float low[MOST_BLOCKS + SLACK];
    loop *run = loop_for_width(METHOD_RECIPROCAL, tile, ops->width);
    if (!run) {
        apply(METHOD_DIVIDE, tile, ops);
        return;
    }
    split_reciprocals(scales, low, count);
    ops->offset = low;
    apply_loop(run, tile, ops);
    ops->offset = NULL;
}

/* Subnormals are slow, so a tiny block and its scale are both multiplied by 2^LIFT, which leaves
 * each quotient as it was. This power also has a shortcut: a bf16 below 2^-125, if it is read as
 * f16, has been multiplied by just that. */
enum { LIFT = 109 };

/* Lifts the tiny scales in place, and gives each block its operand for METHOD_LIFTED_DIVIDE.
 * Returns whether the shortcut applies to every block, and leaves it regular. */
static bool lift_scales(const float *amax, int64_t count, float *scales, float *lifts) {
    vi unlike_f16 = vi_zero();
    for (int64_t i = 0; i <= count; i += LANES) {
        const vi most = vi_load(amax + i), scale = vi_load(scales + i);
        const vi is_tiny = i32_greater(i32_splat(power_of_two(-REGULAR_EXPONENT)), scale) &
                           i32_greater(i32_splat(power_of_two(0)), most);
        const vf lift = (vf)(is_tiny & i32_splat(LIFT << 23));
        f32_store(lifts + i, lift);
        f32_store(scales + i, lifted((vf)scale, lift));
        unlike_f16 |= i32_greater(most, i32_splat(power_of_two(-125) - 1)) | (most & ~is_tiny) |
                      is_irregular(most, vi_load(scales + i));
    }
    return !vi_any(unlike_f16);
}

void divide_irregular(const lq_tile *tile, operands *ops, const float *amax, int64_t count,
                      float *scales) {
    _Alignas(CACHE_LINE) float lifts[MOST_BLOCKS + SLACK];
    loop *run = loop_for_width(METHOD_LIFTED_DIVIDE, tile, ops->width);
    if (!run) {
        apply(METHOD_DIVIDE, tile, ops);
        return;
    }
    lq_tile as_f16 = *tile;
    as_f16.from = LQ_F16;
    const bool has_shortcut = lift_scales(amax, count, scales, lifts);
    if (has_shortcut && tile->from == LQ_BF16 && find_block_loop(METHOD_RECIPROCAL, &as_f16)) {
        divide_regular(&as_f16, ops, count, scales);
        return;
    }
    ops->offset = lifts;
    apply_loop(run, tile, ops);
    ops->offset = NULL;
}
