/* Choosing the scales of a group of blocks. Each scheme lists a few candidate scales for a block,
 * and the one with the least weighted error replaces the plain rule's. Nothing here is fused, and
 * sums have a fixed order, so every tier makes the same choice.
 *
 * Squared errors could overflow or underflow. So each block is first multiplied by a power of two
 * that brings its plain scale near 1, and the importance by one that brings its largest near 2^64.
 * A block whose error is still not finite, as with a NaN in it, keeps its plain scale.
 *
 * A scale is held as it is stored, in a 32-bit lane: as an f32's bits, or as an 8-bit code. */
#ifndef LQ_KERNELS_SEARCH_CHOOSE_H
#define LQ_KERNELS_SEARCH_CHOOSE_H

#include <float.h>

#include "kernels/elementwise/scales.h"
#include "kernels/search/fit.h"
#include "kernels/search/nearest.h"
#include "kernels/search/search.h"

/* NVFP4 tries this many codes on each side of the plain scale's. That one puts amax near 6, and
 * those above reach the scale that puts it on 4. */
enum { NV_BELOW = 2, NV_ABOVE = 6, MOST_CANDIDATES = 1 + NV_BELOW + NV_ABOVE };

/* The power of two that brings v near 2^exponent, or the closest normal one. */
INLINE vf normaliser(vf v, int exponent) {
    const vi field = i32_sub(i32_splat(2 * 127 + exponent), i32_shift_right(magnitude_of(v), 23));
    return (vf)i32_shift_left(i32_min(i32_max(field, i32_splat(1)), i32_splat(254)), 23);
}

/* The weighted error of the loaded chunk. The reciprocal gives another code than a division would
 * only at a tie, where both are equally wrong. */
INLINE vf chunk_error(lq_scheme scheme, bool may_saturate, const block_group *group, int64_t count,
                      vf divisor, vf reciprocal) {
    vf sums[2] = {f32_splat(0), f32_splat(0)};
    for (int64_t first = 0; first < count; first += 4) {
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            const vf x = group->x[first + i], quotient = x * reciprocal;
            const vf code = scheme == SCHEME_INT4 ? nearest_int4(quotient)
                                                  : nearest_e2m1(quotient, may_saturate);
            const vf miss = code * divisor - x;
            sums[i % 2] += group->importance[first + i] * miss * miss;
        }
    }
    return sums[0] + sums[1];
}

/* Applies block_quant's options to a scale's magnitude. */
INLINE vi within_rule(vf scale, const lq_scale_rule *rule) {
    vi size = i32_max(magnitude_of(scale), magnitude_of(f32_splat(rule->scale_floor)));
    size = i32_min(size, (vi)f32_splat(rule->min_scale > 0 ? 1 / rule->min_scale : FLT_MAX));
    if (rule->pow2_scale) size = power_of_two_above(size);
    return size | ((vi)scale ^ magnitude_of(scale));
}

/* Lists the codes from `below` under the plain one to `above` over it, within [least, most]. */
INLINE int list_neighbours(vi plain, int below, int above, int least, int most, vi *candidates) {
    int count = 0;
    UNROLLED_FOR (int step = -below; step <= above; step++) {
        const vi code = i32_add(plain, i32_splat((uint32_t)step));
        if (step < 0) candidates[count++] = i32_max(code, i32_splat(least));
        if (step > 0) candidates[count++] = i32_min(code, i32_splat(most));
    }
    return count;
}

/* Lists the scales to try beside the plain one, and returns their number. */
INLINE int list_candidates(lq_scheme scheme, const lq_search *search, block_group *group, vi plain,
                           vi *candidates) {
    switch (scheme) {
    case SCHEME_MXFP4: return list_neighbours(plain, 1, 1, 0, 0xFE, candidates);
    case SCHEME_NVFP4: return list_neighbours(plain, NV_BELOW, NV_ABOVE, 1, 0x7E, candidates);
    case SCHEME_INT4: break;
    }
    const vf fitted = fit_scale(group, search->width);
    candidates[0] = within_rule(fitted, &search->rule);
    candidates[1] = within_rule(fitted * 0.5F, &search->rule); /* the power of two below */
    return search->rule.pow2_scale ? 2 : 1;
}

/* What x is divided by, for a scale that is not NaN. */
INLINE vf divisor_of(lq_scheme scheme, const lq_search *search, vi scale) {
    if (scheme == SCHEME_INT4) return (vf)scale;
    if (scheme == SCHEME_MXFP4) return (vf)i32_max(i32_shift_left(scale, 23), i32_splat(1 << 22));
    /* Read as a normal e4m3, a subnormal one lies halfway between its value and 2^-6. */
    const vf normal = (vf)i32_add(i32_shift_left(scale, 20), i32_splat(power_of_two(-7)));
    return (vf)i32_min((vi)normal, (vi)(normal + normal - 0x1p-6F)) * search->tensor_scale;
}

/* Whether each code times the divisor decodes as the search reckons it, with no overflow. Only
 * NVFP4's products can lose bits when the divisor is subnormal. */
INLINE vi is_usable(lq_scheme scheme, vf divisor) {
    const float too_small = scheme == SCHEME_NVFP4 ? FLT_MIN - FLT_TRUE_MIN : 0;
    return is_below(f32_splat(too_small), divisor) &
           is_below(divisor, f32_splat(scheme == SCHEME_INT4 ? 0x1p125F : FLT_MAX / 6));
}

/* Returns the best scale of each block. */
INLINE vi best_scales(lq_scheme scheme, const lq_search *search, block_group *group, vi plain) {
    vi scales[MOST_CANDIDATES];
    vf divisors[MOST_CANDIDATES], reciprocals[MOST_CANDIDATES], errors[MOST_CANDIDATES];
    const vf plain_divisor = divisor_of(scheme, search, plain);
    const vf factor = group->x_source.factor = normaliser(plain_divisor, 0);
    const int count = 1 + list_candidates(scheme, search, group, plain, scales + 1);
    scales[0] = plain;
    UNROLLED_FOR (int c = 0; c < count; c++) {
        divisors[c] = divisor_of(scheme, search, scales[c]) * factor;
        reciprocals[c] = 1 / divisors[c];
        errors[c] = f32_splat(0);
    }
    for (int64_t first = 0; first < group->length; first += CHUNK) {
        const int64_t length = load_chunk(group, first);
        /* No element saturates under an NVFP4 scale that is above the plain one. */
        int c = 0;
        for (; c < (scheme == SCHEME_NVFP4 ? 1 + NV_BELOW : count); c++)
            errors[c] += chunk_error(scheme, true, group, length, divisors[c], reciprocals[c]);
        for (; c < count; c++)
            errors[c] += chunk_error(scheme, false, group, length, divisors[c], reciprocals[c]);
    }
    /* A candidate must beat the plain scale by more than rounding or underflow could explain. */
    const vf plain_error = errors[0];
    errors[0] *= 1 - 0x1p-12F;
    /* Neighbours meet in rounds, which is quicker than one long chain. The earlier wins a tie. */
    UNROLLED_FOR (int round = 0; round < 4; round++) {
        UNROLLED_FOR (int c = 0; c < MOST_CANDIDATES; c++) {
            const int rival = c + (1 << round);
            if (c % (2 << round) || rival >= count) continue;
            scales[c] = vi_select(is_below(errors[rival], errors[c]), scales[rival], scales[c]);
            errors[c] = (vf)i32_min(magnitude_of(errors[rival]), magnitude_of(errors[c]));
        }
    }
    const vi best = scales[0];
    const vi is_trusted =
        is_below(f32_splat(0x1p-100F), plain_error) & is_below(plain_error, f32_splat(FLT_MAX)) &
        is_usable(scheme, plain_divisor) & is_usable(scheme, divisor_of(scheme, search, best));
    return vi_select(is_trusted, best, plain);
}

#endif
