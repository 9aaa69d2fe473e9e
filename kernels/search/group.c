#include "kernels/search/group.h"

#include "codecs/float_vector.h"
#include "simd/transpose.h"

/* Loads elements [first, first + LANES) of each lane's block, as one vector for each element. */
INLINE void load_square(lq_type type, const lane_source *source, const uint8_t *const *start,
                        int64_t first, vf *to) {
    vi square[LANES];
    UNROLLED for (int lane = 0; lane < LANES; lane++) square[lane] =
        (vi)load_float_vector(type, start[lane] + bytes_of(type, first));
    transpose_units(sizeof(float), square);
    const vi mask = source->mask;
    const vf factor = source->factor;
    UNROLLED for (int i = 0; i < LANES; i++) to[i] = (vf)(square[i] & mask) * factor;
}

INLINE void load_squares(lq_type type, const block_group *group, const lane_source *source,
                         int64_t first, int64_t end, vf *to) {
    for (; first < end && first + LANES <= group->shortest; first += LANES, to += LANES)
        load_square(type, source, source->start, first, to);
    for (; first < end; first += LANES, to += LANES) {
        vi padded[LANES];
        const uint8_t *start[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            const int64_t left = group->length[lane] - first;
            const uint8_t *from = source->start[lane] + bytes_of(type, left > 0 ? first : 0);
            if (left < LANES)
                padded[lane] = vi_load_partial(from, bytes_of(type, max_i64(left, 0)));
            start[lane] = left < LANES ? (const uint8_t *)&padded[lane] : from;
        }
        load_square(type, source, start, 0, to);
    }
}

static void load_source(const block_group *group, const lane_source *source, int64_t first,
                        int64_t end, vf *to) {
    if (source->type == LQ_BF16)
        load_squares(LQ_BF16, group, source, first, end, to);
    else if (source->type == LQ_F16)
        load_squares(LQ_F16, group, source, first, end, to);
    else
        load_squares(LQ_F32, group, source, first, end, to);
}

int64_t load_chunk(block_group *group, int64_t first) {
    const int64_t count = min_i64(group->longest - first, CHUNK);
    if (group->loaded != first) {
        group->loaded = first;
        load_source(group, &group->x_source, first, first + count, group->x);
        if (group->has_importance)
            load_source(group, &group->importance_source, first, first + count, group->importance);
    }
    return (count + 3) & -4;
}
