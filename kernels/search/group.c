#include "kernels/search/group.h"

#include "codecs/float_vector.h"
#include "simd/lanes.h"
#include "simd/transpose.h"

/* Loads LANES elements from each of LANES blocks, as one vector for each element. */
INLINE void load_square(lq_type type, const lane_source *source, const uint8_t *from,
                        int64_t stride, vf *to) {
    vi square[LANES];
    UNROLLED_FOR (int64_t lane = 0; lane < LANES; lane++)
        square[lane] = (vi)load_float_vector(type, from + lane * stride);
    transpose_units(sizeof(float), square);
    const vi mask = source->mask;
    const vf factor = source->factor;
    UNROLLED_FOR (int i = 0; i < LANES; i++) to[i] = (vf)(square[i] & mask) * factor;
}

INLINE void load_squares(lq_type type, const lane_source *source, int64_t lanes, int64_t first,
                         int64_t count, vf *to) {
    for (int64_t i = 0; i < count; i += LANES) {
        const uint8_t *from = source->start + bytes_of(type, first + i);
        int64_t stride = source->stride;
        vi padded[LANES];
        if (lanes < LANES || count - i < LANES) {
            const int64_t bytes = bytes_of(type, min_i64(count - i, LANES));
            for (int lane = 0; lane < LANES; lane++) {
                const uint8_t *block = from + min_i64(lane, lanes - 1) * stride;
                padded[lane] =
                    bytes < VECTOR_BYTES ? vi_load_partial(block, bytes) : vi_load(block);
            }
            from = (const uint8_t *)padded;
            stride = VECTOR_BYTES;
        }
        load_square(type, source, from, stride, to + i);
    }
}

/* Blocks in the same columns have the same importance, which needs no transposing. */
static void load_shared(const lane_source *source, int64_t first, int64_t count, vf *to) {
    const uint8_t *from = source->start + bytes_of(LQ_F32, first);
    const vf factor = source->factor;
    UNROLLED_FOR (int64_t i = 0; i < count; i++)
        to[i] = f32_load_splat(from + bytes_of(LQ_F32, i)) * factor;
    for (int64_t i = count; i % 4; i++) to[i] = f32_splat(0);
}

static void load_source(const lane_source *source, int64_t lanes, int64_t first, int64_t count,
                        vf *to) {
    if (source->type == LQ_BF16)
        load_squares(LQ_BF16, source, lanes, first, count, to);
    else if (source->type == LQ_F16)
        load_squares(LQ_F16, source, lanes, first, count, to);
    else
        load_squares(LQ_F32, source, lanes, first, count, to);
}

int64_t load_chunk(block_group *group, int64_t first) {
    const int64_t count = min_i64(group->length - first, CHUNK);
    const lane_source *importance = &group->importance_source;
    if (group->loaded != first) {
        group->loaded = first;
        load_source(&group->x_source, group->lanes, first, count, group->x);
        if (importance->start && importance->stride)
            load_source(importance, group->lanes, first, count, group->importance);
        else if (importance->start)
            load_shared(importance, first, count, group->importance);
    }
    return (count + 3) & -4;
}

/* The last bit of a magnitude gives way to its sign, so that one maximum finds both. */
INLINE vi extreme_key(vf x) {
    return ((vi)x & i32_splat(F32_MAGNITUDE - 1)) | (i32_shift_right((vi)x, 31) & i32_splat(1));
}

INLINE vi largest_keys(lq_type type, const block_group *group) {
    const int64_t last = group->length - LANES;
    vi keys[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        const uint8_t *x =
            group->x_source.start + min_i64(lane, group->lanes - 1) * group->x_source.stride;
        vi padded;
        if (last < 0) padded = vi_load_partial(x, bytes_of(type, group->length));
        vi most = extreme_key(load_float_vector(type, last < 0 ? (const uint8_t *)&padded
                                                               : x + bytes_of(type, last)));
        for (int64_t i = 0; i < last; i += LANES)
            most = i32_max(most, extreme_key(load_float_vector(type, x + bytes_of(type, i))));
        keys[lane] = most;
    }
    return fold_all_max(keys, true);
}

vf find_extreme(const block_group *group) {
    const lq_type type = group->x_source.type;
    const vi keys = type == LQ_BF16  ? largest_keys(LQ_BF16, group)
                    : type == LQ_F16 ? largest_keys(LQ_F16, group)
                                     : largest_keys(LQ_F32, group);
    return (vf)((keys & ~i32_splat(1)) | i32_shift_left(keys, 31)) * group->x_source.factor;
}
