#include "kernels/elementwise/scales.h"

scale_traits block_scales(const float *amax, int64_t count, const lq_scale_rule *rule,
                          float *scales) {
    const vf largest = f32_splat(rule->largest);
    const bool is_plain = rule->scale_floor == 0 && rule->min_scale == 0 && !rule->pow2_scale;
    vi irregular = vi_zero(), adjusted = vi_zero();
    for (int64_t i = 0; i <= count; i += LANES) {
        const vi most = vi_load(amax + i);
        const vi quotient = (vi)((vf)most / largest) & i32_splat(F32_MAGNITUDE);
        vi scale = quotient;
        if (!is_plain) {
            vi floored = i32_max(quotient, (vi)f32_splat(rule->scale_floor));
            scale = i32_min(floored, rule->min_scale > 0 ? (vi)f32_splat(1 / rule->min_scale)
                                                         : i32_splat(F32_INFINITY));
            if (rule->pow2_scale) scale = power_of_two_above(scale);
            scale = vi_select(i32_greater(i32_splat(F32_INFINITY), floored), scale, floored);
            adjusted |= (scale ^ quotient) & i32_greater(most, vi_zero());
            /* Even over zeros, a subnormal scale may have no reciprocal. */
            irregular |= scale & i32_greater(i32_splat(power_of_two(-126)), scale);
        }
        irregular |= is_irregular(most, scale);
        f32_store(scales + i, (vf)scale);
    }
    return (scale_traits){!vi_any(irregular), !vi_any(adjusted)};
}
