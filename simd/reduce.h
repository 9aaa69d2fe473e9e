/* Sums and maxima across vectors and across lanes. */
#ifndef LQ_SIMD_REDUCE_H
#define LQ_SIMD_REDUCE_H

#include "simd/transpose.h"

typedef enum reduction { I32_SUM, F32_SUM, U8_MAX, I16_MAX, I32_MAX, F32_MAX } reduction;

/* If either is NaN, the result is NaN at least where b is. */
INLINE vf f32_max(vf a, vf b) {
#if defined(LQ_NEON)
    return vmaxq_f32(a, b);
#else
    return MM(max_ps)(a, b);
#endif
}

/* The larger magnitude, or anything if either is NaN. */
INLINE vf f32_larger_magnitude(vf a, vf b) {
#if defined(LQ_AVX512) && !defined(LQ_SANITIZED)
    enum { LARGER_MAGNITUDE = 3, CLEAR_SIGN = 8 };
    return _mm512_range_ps(a, b, LARGER_MAGNITUDE | CLEAR_SIGN);
#else
    return f32_max((vf)((vi)a & i32_splat(0x7FFFFFFF)), (vf)((vi)b & i32_splat(0x7FFFFFFF)));
#endif
}

INLINE vi combine(reduction how, vi a, vi b) {
    switch (how) {
    case I32_SUM: return i32_add(a, b);
    case F32_SUM: return (vi)((vf)a + (vf)b);
    case U8_MAX: return u8_max(a, b);
    case I16_MAX: return i16_max(a, b);
    case I32_MAX: return i32_max(a, b);
    case F32_MAX: break;
    }
    return (vi)f32_max((vf)a, (vf)b);
}

/* Combines `count` vectors, a power of two, by laying the second half on the first until one is
 * left. It overwrites them. */
INLINE vi reduce_vectors(reduction how, vi *vectors, int64_t count) {
    UNROLLED_FOR (int level = 1; level <= __builtin_ctzll((uint64_t)count); level++) {
        UNROLLED_FOR (int64_t i = 0; i < count / 2; i++) {
            if (i < count >> level)
                vectors[i] = combine(how, vectors[i], vectors[i + (count >> level)]);
        }
    }
    return vectors[0];
}

/* Goes on in the same way with the 32-bit lanes of one vector, so that the order of a sum doesn't
 * depend on the vectors' width. Every lane gets the result. */
INLINE vi reduce_lanes(reduction how, vi v) {
#if defined(LQ_AVX512)
    v = combine(how, v, _mm512_shuffle_i32x4(v, v, 0x4E));
    v = combine(how, v, _mm512_shuffle_i32x4(v, v, 0xB1));
#elif defined(LQ_AVX2)
    v = combine(how, v, _mm256_permute2x128_si256(v, v, 1));
#endif
#if defined(LQ_NEON)
    v = combine(how, v, vextq_u8(v, v, 8));
    return combine(how, v, (vi)vrev64q_u32((uint32x4_t)v));
#else
    v = combine(how, v, MM(shuffle_epi32)(v, 0x4E));
    return combine(how, v, MM(shuffle_epi32)(v, 0xB1));
#endif
}

/* Halves the lanes that belong to each vector that a and b stand for, to make room for both. */
INLINE vi fold_two(reduction how, int level, vi a, vi b) {
#if defined(LQ_NEON)
    if (how == I32_SUM) return (vi)vpaddq_s32((int32x4_t)a, (int32x4_t)b);
#elif defined(LQ_AVX512)
    if (level >= 2)
        return combine(how, _mm512_shuffle_i32x4(a, b, 0x88), _mm512_shuffle_i32x4(a, b, 0xDD));
#elif defined(LQ_AVX2)
    if (level >= 2) return combine(how, vi_halves(a, b), _mm256_permute2x128_si256(a, b, 0x21));
#endif
    return combine(how, zip_units(4 << level, a, b, false), zip_units(4 << level, a, b, true));
}

/* Folds `count` vectors into one, and overwrites them. Each stands for `width` vectors already. */
INLINE vi fold_vectors(reduction how, vi *vectors, int count, int width) {
    UNROLLED_FOR (int level = 0; level < __builtin_ctz(count); level++) {
        UNROLLED_FOR (int64_t i = 0; i < count / 2; i++) {
            if (i < count / 2 >> level)
                vectors[i] =
                    fold_two(how, __builtin_ctz(width) + level, vectors[2 * i], vectors[2 * i + 1]);
        }
    }
    return vectors[0];
}

/* Lane i of the result combines the 32-bit lanes of vectors[i], in no fixed order. */
INLINE vi reduce_each(reduction how, vi *vectors) { return fold_vectors(how, vectors, LANES, 1); }

#endif
