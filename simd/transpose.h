/* Transposing a square of vectors, whose elements are units of 2, 4 or 8 bytes. */
#ifndef LQ_SIMD_TRANSPOSE_H
#define LQ_SIMD_TRANSPOSE_H

#include "simd/simd.h"

enum { SIXTEENS = VECTOR_BYTES / 16 };

/* Within each 16 bytes, interleaves the first or the second halves of a and b. */
INLINE vi zip_units(int unit, vi a, vi b, bool second) {
#if defined(LQ_NEON)
    const uint16x8_t a16 = (uint16x8_t)a, b16 = (uint16x8_t)b;
    const uint32x4_t a32 = (uint32x4_t)a, b32 = (uint32x4_t)b;
    if (unit == 2) return (vi)(second ? vzip2q_u16(a16, b16) : vzip1q_u16(a16, b16));
    if (unit == 4) return (vi)(second ? vzip2q_u32(a32, b32) : vzip1q_u32(a32, b32));
    return second ? join_second_eights(a, b) : join_first_eights(a, b);
#else
    if (unit == 2) return second ? MM(unpackhi_epi16)(a, b) : MM(unpacklo_epi16)(a, b);
    if (unit == 4) return second ? MM(unpackhi_epi32)(a, b) : MM(unpacklo_epi32)(a, b);
    return second ? MM(unpackhi_epi64)(a, b) : MM(unpacklo_epi64)(a, b);
#endif
}

/* Transposes SIXTEENS vectors, `step` apart, whose elements are 16 bytes. */
INLINE void transpose_sixteens(vi *v, int64_t step) {
#if defined(LQ_AVX512)
    UNROLLED_FOR (int round = 0; round < 2; round++) {
        const vi a = v[0], b = v[step], c = v[2 * step], d = v[3 * step];
        v[0] = _mm512_shuffle_i32x4(a, b, 0x88);
        v[step] = _mm512_shuffle_i32x4(c, d, 0x88);
        v[2 * step] = _mm512_shuffle_i32x4(a, b, 0xDD);
        v[3 * step] = _mm512_shuffle_i32x4(c, d, 0xDD);
    }
#elif defined(LQ_AVX2)
    const vi a = v[0], b = v[step];
    v[0] = _mm256_permute2x128_si256(a, b, 0x20);
    v[step] = _mm256_permute2x128_si256(a, b, 0x31);
#else
    (void)v, (void)step;
#endif
}

/* Transposes within each 16 bytes of 16 / unit vectors. Zipping vector i with the one half-way
 * further on rotates the bits of (row, column) by one place, so log2(side) rounds swap the two. */
INLINE void transpose_in_sixteens(int unit, vi *v) {
    const int64_t side = 16 / unit;
    UNROLLED_FOR (int round = 0; round < __builtin_ctz(16 / unit); round++) {
        vi before[8];
        UNROLLED_FOR (int64_t i = 0; i < side; i++) before[i] = v[i];
        UNROLLED_FOR (int64_t i = 0; i < side; i++)
            v[i] = zip_units(unit, before[i / 2], before[i / 2 + side / 2], i % 2);
    }
}

/* v has VECTOR_BYTES / unit vectors. */
INLINE void transpose_units(int unit, vi *v) {
    const int64_t side = 16 / unit;
    UNROLLED_FOR (int64_t i = 0; i < SIXTEENS; i++) transpose_in_sixteens(unit, v + i * side);
    UNROLLED_FOR (int64_t i = 0; i < side; i++) transpose_sixteens(v + i, side);
}

#endif
