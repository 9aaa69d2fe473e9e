#include "kernels/search/fit.h"

#include <float.h>

#include "kernels/search/nearest.h"

enum { MOST_TRIALS = 7 };

/* Each trial puts the block's extreme on one of these quotients. Below -8, that clips it. */
typedef struct {
    int count;
    float quotients[MOST_TRIALS];
} trial_list;

/* A wider block has a more distant extreme, and gains from clipping more. */
INLINE const trial_list *trials_for(int64_t width) {
    static const trial_list narrow = {7, {-7.15F, -7.6F, -8, -8.45F, -8.95F, -9.6F, -10.4F}};
    static const trial_list middling = {7, {-7.7F, -8.1F, -8.5F, -9, -9.5F, -10.2F, -11.2F}};
    static const trial_list wide = {6, {-8.4F, -9.4F, -10.4F, -11.5F, -13, -15.5F}};
    return width <= 64 ? &narrow : width <= 256 ? &middling : &wide;
}

/* With the codes q fixed, the best scale is xq / qq, and it lowers the error by xq^2 / qq. */
typedef struct {
    vf xq, qq; /* weighted sums of x * q and of q * q */
} fit_sums;

INLINE void add_to_fit(const block_group *group, int64_t count, vf reciprocal, fit_sums *total) {
    fit_sums sums[2] = {{f32_splat(0), f32_splat(0)}, {f32_splat(0), f32_splat(0)}};
    for (int64_t first = 0; first < count; first += 4) {
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            const vf x = group->x[first + i], q = nearest_int4(x * reciprocal);
            const vf weighted = group->importance[first + i] * q;
            sums[i % 2].xq += weighted * x;
            sums[i % 2].qq += weighted * q;
        }
    }
    total->xq += sums[0].xq + sums[1].xq;
    total->qq += sums[0].qq + sums[1].qq;
}

vf fit_scale(block_group *group, int64_t width) {
    const trial_list *trials = trials_for(width);
    const vf inverse_extreme = 1 / find_extreme(group);
    fit_sums sums[MOST_TRIALS];
    UNROLLED_FOR (int t = 0; t < MOST_TRIALS; t++) sums[t].xq = sums[t].qq = f32_splat(0);
    for (int64_t first = 0; first < group->length; first += CHUNK) {
        const int64_t count = load_chunk(group, first);
        for (int t = 0; t < trials->count; t++)
            add_to_fit(group, count, inverse_extreme * trials->quotients[t], &sums[t]);
    }
    vf best = f32_splat(0), best_gain = f32_splat(0);
    for (int t = 0; t < trials->count; t++) {
        const vf scale = sums[t].xq / sums[t].qq, gain = scale * sums[t].xq;
        const vi is_better = is_below(best_gain, gain) & is_below(gain, f32_splat(FLT_MAX));
        best = (vf)vi_select(is_better, (vi)scale, (vi)best);
        best_gain = (vf)vi_select(is_better, (vi)gain, (vi)best_gain);
    }
    return best / group->x_source.factor;
}
