#include "kernels/scales.h"

INLINE vi is_irregular(vi amax, vi scale) {
    vi too_large = i32_greater(i32_max(amax, scale), i32_splat(power_of_two(REGULAR_EXPONENT)));
    vi too_small = i32_greater(i32_splat(power_of_two(-REGULAR_EXPONENT)), scale);
    return too_large | (too_small & i32_greater(amax, vi_zero()));
}

scale_traits block_scales(const float *amax, int64_t count, const lq_scale_rule *rule,
                          float *scales) {
    const vf largest = f32_splat(rule->largest);
    const bool is_plain = rule->scale_floor == 0 && rule->min_scale == 0 && !rule->pow2_scale;
    vi irregular = vi_zero(), adjusted = vi_zero();
    for (int64_t i = 0; i <= count; i += LANES) {
        vi most = (vi)f32_load(amax + i),
           quotient = (vi)((vf)most / largest) & i32_splat(F32_MAGNITUDE);
        vi scale = quotient;
        if (!is_plain) {
            vi floored = i32_max(quotient, (vi)f32_splat(rule->scale_floor));
            scale = i32_min(floored, rule->min_scale > 0 ? (vi)f32_splat(1 / rule->min_scale)
                                                         : i32_splat(F32_INFINITY));
            if (rule->pow2_scale)
                scale = i32_add(i32_max(scale, i32_splat(power_of_two(-126))),
                                i32_splat(F32_MANTISSA)) &
                        i32_splat(F32_INFINITY);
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

void split_reciprocals(float *scales, float *low, int64_t count) {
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

bool mx_scales(const float *amax, int64_t count, uint32_t addend, uint8_t *codes, float *scales) {
    vi irregular = vi_zero();
    for (int64_t first = 0; first < count; first += BATCH) {
        floats fields;
        UNROLLED for (int64_t i = 0; i < 4; i++) {
            vi most = (vi)f32_load(amax + first + i * LANES);
            vi is_special = i32_greater(most, i32_splat(F32_INFINITY - 1));
            vi scale = (i32_max(i32_add(most, i32_splat(addend)), vi_zero()) | is_special) &
                       i32_splat(F32_INFINITY);
            irregular |= is_irregular(most, scale);
            fields.v[i] = (vf)i32_shift_right(scale, 7);
            f32_store(scales + first + i * LANES,
                      (vf)vi_select(i32_greater(most, vi_zero()), scale, (vi)f32_splat(1)));
        }
        vi_store(codes + first, gather_from_floats(pack_unsigned(high_shorts(fields))));
    }
    return !vi_any(irregular);
}

void invert_mx_scales(float *scales, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        vi inverse = i32_sub(i32_splat(power_of_two(127)), (vi)f32_load(scales + i));
        f32_store(scales + i, (vf)(inverse | i32_shift_right(inverse, 31)));
    }
}
