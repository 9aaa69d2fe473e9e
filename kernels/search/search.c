/* The scale search. Each scheme lists a few candidate scales for a block, and the one with the least
 * weighted error replaces the plain rule's. Nothing here is fused, and sums have a fixed order, so
 * every tier makes the same choice.
 *
 * Squared errors could overflow or underflow. So each block is first multiplied by a power of two
 * that brings its plain scale near 1, and the importance by one that brings its largest near 2^64.
 * Where an error is still infinite or NaN, it loses every comparison.
 *
 * A scale is held as it is stored, in a 32-bit lane: as an f32's bits, or as an 8-bit code. */
#include <float.h>

#include "codecs/f16.h"
#include "kernels/search/encode.h"
#include "kernels/search/entries.h"
#include "kernels/search/group.h"

enum { MOST_CANDIDATES = 9, TRIALS = 9 };

INLINE vi magnitude_of(vf v) { return (vi)v & i32_splat(F32_MAGNITUDE); }

/* Non-negative floats order as their bits do. */
INLINE vi is_below(vf a, vf b) { return i32_greater(magnitude_of(b), magnitude_of(a)); }

/* The power of two that brings v near 2^exponent, or the closest normal one. */
INLINE vf normaliser(vf v, int exponent) {
    const vi field = i32_sub(i32_splat(2 * 127 + exponent), i32_shift_right(magnitude_of(v), 23));
    return (vf)i32_shift_left(i32_min(i32_max(field, i32_splat(1)), i32_splat(254)), 23);
}

/* ---- Errors ---- */

/* The value of the code that a quotient gets. For e2m1 the quotient is not negative. Adding and
 * subtracting a large number rounds to the step between floats of that size. */
INLINE vf nearest_code(lq_scheme scheme, vf quotient) {
    if (scheme == SCHEME_INT4)
        return (f32_clamp(quotient, f32_splat(-8), f32_splat(7)) + 0x1.8p23F) - 0x1.8p23F;
    const vi clamped = i32_min((vi)quotient, (vi)f32_splat(format_of(LQ_E2M1).largest));
    const vi binade = i16_max(clamped & i32_splat(F32_INFINITY), i32_splat(power_of_two(0)));
    const vf rounder = (vf)i32_add(binade, i32_splat(22 << 23));
    return ((vf)clamped + rounder) - rounder;
}

/* The weighted error of the loaded chunk. The reciprocal gives another code than a division would
 * only at a tie, where both codes are equally wrong. */
INLINE vf chunk_error(lq_scheme scheme, const block_group *group, int64_t count, vf divisor) {
    const vf reciprocal = 1 / divisor;
    vf sums[2] = {f32_splat(0), f32_splat(0)};
    for (int64_t first = 0; first < count; first += 4) {
        UNROLLED for (int i = 0; i < 4; i++) {
            const vf x = group->x[first + i];
            const vf miss = x - nearest_code(scheme, x * reciprocal) * divisor;
            sums[i % 2] += group->importance[first + i] * miss * miss;
        }
    }
    return sums[0] + sums[1];
}

/* ---- int4's candidates ---- */

/* Each block's element of the largest magnitude. */
static vf find_extreme(block_group *group) {
    const vi sign = (vi)f32_splat(-0.0F);
    vi highest = vi_zero(), lowest = vi_zero();
    for (int64_t first = 0; first < group->longest; first += CHUNK) {
        const int64_t count = load_chunk(group, first);
        for (int64_t i = 0; i < count; i++) {
            highest = i32_max(highest, (vi)group->x[i]);
            lowest = i32_max(lowest, (vi)group->x[i] ^ sign);
        }
    }
    return (vf)vi_select(i32_greater(lowest, highest), lowest | sign, highest);
}

/* With the codes q fixed, the best scale is xq / qq, and it lowers the error by xq^2 / qq. */
typedef struct {
    vf xq, qq; /* weighted sums of x * q and of q * q */
} fit_sums;

INLINE void add_to_fit(const block_group *group, int64_t count, vf reciprocal, fit_sums *total) {
    fit_sums sums[2] = {{f32_splat(0), f32_splat(0)}, {f32_splat(0), f32_splat(0)}};
    for (int64_t first = 0; first < count; first += 4) {
        UNROLLED for (int i = 0; i < 4; i++) {
            const vf x = group->x[first + i], q = nearest_code(SCHEME_INT4, x * reciprocal);
            const vf weighted = group->importance[first + i] * q;
            sums[i % 2].xq += weighted * x;
            sums[i % 2].qq += weighted * q;
        }
    }
    total->xq += sums[0].xq + sums[1].xq;
    total->qq += sums[0].qq + sums[1].qq;
}

/* Each trial puts the block's extreme on one of these quotients, and clips it if that is below -8.
 * A wider block has a more distant extreme, and gains from clipping more. */
INLINE const float *trials_for(int64_t width) {
    static const float trials[][TRIALS] = {
        {-7, -7.4F, -7.75F, -8.1F, -8.5F, -8.9F, -9.4F, -10, -10.8F},
        {-7.3F, -7.7F, -8.1F, -8.5F, -8.9F, -9.4F, -10, -10.7F, -11.6F},
        {-7.9F, -8.5F, -9.1F, -9.8F, -10.6F, -11.5F, -12.7F, -14.3F, -17}};
    return trials[(width > 64) + (width > 256)];
}

/* Takes codes from each trial, fits a scale to them by least squares, and returns the best. That
 * finds better scales than twice as many trials without the fit. 0 if no element matters. */
static vf fit_scale(block_group *group, int64_t width) {
    const float *trials = trials_for(width);
    const vf inverse_extreme = 1 / find_extreme(group);
    fit_sums sums[TRIALS];
    UNROLLED for (int t = 0; t < TRIALS; t++) sums[t].xq = sums[t].qq = f32_splat(0);
    for (int64_t first = 0; first < group->longest; first += CHUNK) {
        const int64_t count = load_chunk(group, first);
        for (int t = 0; t < TRIALS; t++)
            add_to_fit(group, count, inverse_extreme * trials[t], &sums[t]);
    }
    vf best = f32_splat(0), best_gain = f32_splat(0);
    for (int t = 0; t < TRIALS; t++) {
        const vf scale = sums[t].xq / sums[t].qq, gain = scale * sums[t].xq;
        const vi is_better = is_below(best_gain, gain) & is_below(gain, f32_splat(FLT_MAX));
        best = (vf)vi_select(is_better, (vi)scale, (vi)best);
        best_gain = (vf)vi_select(is_better, (vi)gain, (vi)best_gain);
    }
    return best / group->x_source.factor;
}

/* Applies block_quant's options to a scale's magnitude. */
INLINE vi within_rule(vf scale, const lq_scale_rule *rule) {
    vi size = i32_max(magnitude_of(scale), magnitude_of(f32_splat(rule->scale_floor)));
    size = i32_min(size, (vi)f32_splat(rule->min_scale > 0 ? 1 / rule->min_scale : FLT_MAX));
    if (rule->pow2_scale)
        size = i32_add(i32_max(size, i32_splat(power_of_two(-126))), i32_splat(F32_MANTISSA)) &
               i32_splat(F32_INFINITY);
    return size | ((vi)scale ^ magnitude_of(scale));
}

/* ---- The schemes ---- */

/* Lists the codes from `below` under the plain one to `above` over it, within [least, most]. */
INLINE int list_neighbours(vi plain, int below, int above, int least, int most, vi *candidates) {
    int count = 0;
    UNROLLED for (int step = -below; step <= above; step++) {
        const vi code = i32_add(plain, i32_splat((uint32_t)step));
        if (step) candidates[count++] = i32_min(i32_max(code, i32_splat(least)), i32_splat(most));
    }
    return count;
}

/* Lists the scales to try beside the plain one, and returns their number. */
INLINE int list_candidates(lq_scheme scheme, const lq_search *search, block_group *group, vi plain,
                           vi *candidates) {
    switch (scheme) {
    case SCHEME_MXFP4: return list_neighbours(plain, 1, 1, 0, 0xFE, candidates);
    case SCHEME_NVFP4: return list_neighbours(plain, 2, 6, 1, 0x7E, candidates);
    case SCHEME_INT4: break;
    }
    const vf fitted = fit_scale(group, search->width);
    candidates[0] = within_rule(fitted, &search->rule);
    candidates[1] = within_rule(fitted * 0.5F, &search->rule); /* the power of two below */
    return search->rule.pow2_scale ? 2 : 1;
}

/* What x is divided by. */
INLINE vf divisor_of(lq_scheme scheme, const lq_search *search, vi scale) {
    if (scheme == SCHEME_INT4) return (vf)scale;
    const bool is_mx = scheme == SCHEME_MXFP4;
    const vi nan = i32_greater(scale, i32_splat(is_mx ? 0xFE : 0x7E));
    if (is_mx) return (vf)(i32_max(i32_shift_left(scale, 23), i32_splat(1 << 22)) | nan);
    /* An e4m3 code is the top of an f16 that is 256 times smaller. */
    const vf value = widen_f16_magnitudes(i32_shift_left(scale, 7)) * 256;
    return (vf)((vi)(value * search->tensor_scale) | nan);
}

/* Whether each code times the divisor decodes as the search reckons it, with no overflow. Only
 * NVFP4's products can lose bits when the divisor is subnormal. */
INLINE vi is_usable(lq_scheme scheme, vf divisor) {
    const float too_small = scheme == SCHEME_NVFP4 ? FLT_MIN - FLT_TRUE_MIN : 0;
    return is_below(f32_splat(too_small), divisor) &
           is_below(divisor, f32_splat(scheme == SCHEME_INT4 ? 0x1p125F : FLT_MAX / 6));
}

/* Returns the best scale of each block. */
INLINE vi search_group(lq_scheme scheme, const lq_search *search, block_group *group, vi plain) {
    vi scales[MOST_CANDIDATES] = {plain};
    vf divisors[MOST_CANDIDATES], errors[MOST_CANDIDATES];
    const vf factor = group->x_source.factor = normaliser(divisor_of(scheme, search, plain), 0);
    const int count = 1 + list_candidates(scheme, search, group, plain, scales + 1);
    for (int c = 0; c < count; c++) {
        divisors[c] = divisor_of(scheme, search, scales[c]);
        errors[c] = f32_splat(0);
    }
    for (int64_t first = 0; first < group->longest; first += CHUNK) {
        const int64_t length = load_chunk(group, first);
        for (int c = 0; c < count; c++)
            errors[c] += chunk_error(scheme, group, length, divisors[c] * factor);
    }
    /* A candidate must beat the plain scale by more than rounding or underflow could explain. */
    const vf to_beat = errors[0] * (1 - 0x1p-12F);
    vf least_error =
        (vf)((vi)to_beat & is_usable(scheme, divisors[0]) &
             is_below(f32_splat(0x1p-100F), to_beat) & is_below(to_beat, f32_splat(FLT_MAX)));
    vi best = plain;
    for (int c = 1; c < count; c++) {
        const vi is_better = is_below(errors[c], least_error) & is_usable(scheme, divisors[c]);
        best = vi_select(is_better, scales[c], best);
        least_error = (vf)vi_select(is_better, (vi)errors[c], (vi)least_error);
    }
    return best;
}

/* ---- Walking the blocks ---- */

/* A block of a piece. Rows may have been joined, so the tile's own column is counted apart. */
typedef struct {
    int64_t row, block, col, tile_col;
} place;

/* Points the group at the next `count` blocks, and lists where their scales are. Spare lanes repeat
 * the first block. */
INLINE void start_group(const piece *p, int64_t tile_cols, const lq_search *search, lq_grid grid,
                        int64_t count, place *next, block_group *group, uint8_t **scales) {
    const int64_t size = bytes_of(p->tile.from, 1), scale_size = factor_bytes(grid);
    const place first = *next;
    place at = first;
    int64_t shortest = INT64_MAX, longest = 0;
    for (int lane = 0; lane < LANES; lane++) {
        if (RARELY(lane >= count)) at = first;
        const int64_t length = min_i64(p->block.width, p->tile.cols - at.col);
        group->length[lane] = length;
        shortest = min_i64(shortest, length);
        longest = max_i64(longest, length);
        group->x_source.start[lane] = p->tile.x + at.row * p->tile.x_stride + at.col * size;
        if (search->importance)
            group->importance_source.start[lane] = search->importance + at.tile_col * sizeof(float);
        scales[lane] = grid.data + at.row * grid.stride + at.block * scale_size;

        at = (place){at.row, at.block + 1, at.col + length, at.tile_col + length};
        if (RARELY(at.tile_col == tile_cols)) at.tile_col = 0;
        if (RARELY(at.col == p->tile.cols)) at = (place){at.row + 1, 0, 0, at.tile_col};
    }
    *next = at;
    group->shortest = shortest;
    group->longest = longest;
    group->loaded = -1;
}

/* Betters the scales of a piece in the grid, and lists their divisors. */
INLINE void search_piece(lq_scheme scheme, const piece *p, int64_t tile_cols,
                         const lq_search *search, lq_grid grid, block_group *group,
                         float *divisors) {
    place next = {.tile_col = p->col % tile_cols};
    for (int64_t first = 0; first < block_count(p); first += LANES) {
        uint8_t *stored[LANES];
        uint32_t scales[LANES];
        start_group(p, tile_cols, search, grid, block_count(p) - first, &next, group, stored);
        for (int lane = 0; lane < LANES; lane++) {
            if (scheme == SCHEME_INT4)
                memcpy(&scales[lane], stored[lane], sizeof(float));
            else
                scales[lane] = *stored[lane];
        }
        const vi best = search_group(scheme, search, group, vi_load(scales));
        f32_store(divisors + first, divisor_of(scheme, search, best));
        vi_store(scales, best);
        for (int lane = 0; lane < LANES; lane++) {
            if (scheme == SCHEME_INT4)
                memcpy(stored[lane], &scales[lane], sizeof(float));
            else
                *stored[lane] = (uint8_t)scales[lane];
        }
    }
}

void PER_TIER(lq_search_tile)(const lq_tile *tile, const lq_search *search, lq_grid scale) {
    _Alignas(CACHE_LINE) float divisors[MOST_BLOCKS + SLACK];
    block_group group;
    const vi all = ~vi_zero();
    /* e2m1 is symmetric, so its search needs no signs. */
    group.x_source = (lane_source){.type = tile->from,
                                   .mask = tile->to == LQ_E2M1 ? i32_splat(F32_MAGNITUDE) : all};
    group.importance_source =
        (lane_source){.type = LQ_F32,
                      .mask = all,
                      .factor = normaliser(f32_splat(search->largest_importance), 64)};
    group.has_importance = search->importance;
    if (!group.has_importance)
        for (int i = 0; i < CHUNK; i++) group.importance[i] = f32_splat(0x1p64F);

    piece p = plan_pieces(tile, (lq_block){1, search->width}, scale, scale, INT64_MAX, MOST_BLOCKS);
    while (next_piece(&p)) {
        const lq_grid grid = lq_grid_at(scale, p.block_row, p.block_col);
        switch (search->scheme) {
        case SCHEME_INT4:
            search_piece(SCHEME_INT4, &p, tile->cols, search, grid, &group, divisors);
            break;
        case SCHEME_MXFP4:
            search_piece(SCHEME_MXFP4, &p, tile->cols, search, grid, &group, divisors);
            break;
        case SCHEME_NVFP4:
            search_piece(SCHEME_NVFP4, &p, tile->cols, search, grid, &group, divisors);
            break;
        }
        fill_slack(divisors + block_count(&p), 1);
        encode_quotients(&p, divisors);
    }
}
