/* simd/dot.h for NEON. With I8MM, smmla multiplies two rows by two outputs, eight bytes deep. With
 * dotprod, sdot takes its four activations from a lane. Plain NEON widens as it multiplies. */
#ifndef LQ_SIMD_NEON_DOT_H
#define LQ_SIMD_NEON_DOT_H

#include "simd/lanes.h"

#if defined(LQ_I8MM)
enum { DOT_DEPTH = 8, DOT_ROWS = 2, DOT_IS_UNSIGNED = false };
#else
enum { DOT_DEPTH = 4, DOT_ROWS = 1, DOT_IS_UNSIGNED = false };
#endif

enum { DOT_VALUE_BYTES = 1, DOT_SMALL_VALUE_BYTES = 1, DOT_HELD_ROWS = 4 };

/* Only plain NEON uses the second: its sums lie across two vectors until they are totalled. */
typedef struct {
    int32x4_t first, second;
} dot_sums;

#if defined(LQ_DOTPROD)
enum { DOT_STRIP_ROWS = 8 };
INLINE bool adds_in_16_bits(bool small) { return (void)small, false; }
#else
enum { DOT_STRIP_ROWS = 4 };
INLINE bool adds_in_16_bits(bool small) { return small; }
#endif

INLINE int dot_value_bytes(bool small) { return (void)small, 1; }
INLINE int dot_value_at(bool small, int place) { return (void)small, place; }

INLINE uint32_t dot_excess(bool small, int bias, int first, int second) {
    return (void)small, (void)bias, (void)first, (void)second, 0;
}

INLINE dot_sums dot_start(const uint8_t *excess) {
    return (void)excess, (dot_sums){vdupq_n_s32(0), vdupq_n_s32(0)};
}

INLINE dot_sums dot_go_on(dot_sums sums, const uint8_t *excess) { return (void)excess, sums; }

#if defined(LQ_I8MM)
INLINE dot_sums dot(bool small, dot_sums sums, vi w, const uint8_t *const *rows, int64_t first) {
    (void)small;
    const uint64x2_t a = (uint64x2_t)vi_load(rows[0] + first / 16 * 16);
    const uint64x2_t b = (uint64x2_t)vi_load(rows[1] + first / 16 * 16);
    const uint64x2_t values = first % 16 ? vzip2q_u64(a, b) : vzip1q_u64(a, b);
    sums.first = vmmlaq_s32(sums.first, (int8x16_t)values, (int8x16_t)w);
    return sums;
}

INLINE vi dot_total(bool small, const dot_sums *parts, int row, int half) {
    (void)small;
    const uint64x2_t a = (uint64x2_t)parts[2 * half].first;
    const uint64x2_t b = (uint64x2_t)parts[2 * half + 1].first;
    return (vi)(row ? vzip2q_u64(a, b) : vzip1q_u64(a, b));
}

#elif defined(LQ_DOTPROD)
INLINE dot_sums dot(bool small, dot_sums sums, vi w, const uint8_t *const *rows, int64_t first) {
    (void)small;
    const int8x16_t values = (int8x16_t)vi_load(rows[0] + first / 16 * 16), weights = (int8x16_t)w;
    int32x4_t sum = sums.first;
    switch (first / 4 % 4) { /* the lane must be a literal */
    case 0: sum = vdotq_laneq_s32(sum, weights, values, 0); break;
    case 1: sum = vdotq_laneq_s32(sum, weights, values, 1); break;
    case 2: sum = vdotq_laneq_s32(sum, weights, values, 2); break;
    case 3: sum = vdotq_laneq_s32(sum, weights, values, 3); break;
    }
    COMPUTE_NOW(sum);
    return (dot_sums){sum, sums.second};
}

INLINE dot_sums dot_along(bool small, dot_sums sums, vi w, const uint8_t *values) {
    (void)small;
    sums.first = vdotq_s32(sums.first, (int8x16_t)w, (int8x16_t)vi_load(values));
    return sums;
}

INLINE vi dot_total(bool small, const dot_sums *parts, int row, int half) {
    return (void)small, (void)row, (vi)parts[half].first;
}

#else
/* Two products of int8 can overflow 16 bits, so those are widened again at once. */
INLINE dot_sums add_products(bool small, dot_sums sums, int8x16_t a, int8x16_t b) {
    if (small)
        return (dot_sums){
            (int32x4_t)vmlal_s8((int16x8_t)sums.first, vget_low_s8(a), vget_low_s8(b)),
            (int32x4_t)vmlal_high_s8((int16x8_t)sums.second, a, b)};
    return (dot_sums){vpadalq_s16(sums.first, vmull_s8(vget_low_s8(a), vget_low_s8(b))),
                      vpadalq_s16(sums.second, vmull_high_s8(a, b))};
}

INLINE dot_sums dot(bool small, dot_sums sums, vi w, const uint8_t *const *rows, int64_t first) {
    return add_products(small, sums, (int8x16_t)w, (int8x16_t)i32_load_splat(rows[0] + first));
}

INLINE dot_sums dot_along(bool small, dot_sums sums, vi w, const uint8_t *values) {
    return add_products(small, sums, (int8x16_t)w, (int8x16_t)vi_load(values));
}

INLINE vi dot_total(bool small, const dot_sums *parts, int row, int half) {
    (void)row;
    const dot_sums sums = parts[half];
    if (small) return (vi)vpaddlq_s16(vpaddq_s16((int16x8_t)sums.first, (int16x8_t)sums.second));
    return (vi)vpaddq_s32(sums.first, sums.second);
}
#endif

#endif
