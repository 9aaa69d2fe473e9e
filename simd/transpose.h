/* Transposing a square of LANES x LANES 32-bit lanes, in registers. */
#ifndef LQ_SIMD_TRANSPOSE_H
#define LQ_SIMD_TRANSPOSE_H

#include "simd/simd.h"

/* Interleaves the 32-bit lanes of a and b within each 16 bytes: their first two, or their last. */
INLINE vi zip_lanes(vi a, vi b, bool last) {
#if defined(LQ_NEON)
    const uint32x4_t x = (uint32x4_t)a, y = (uint32x4_t)b;
    return (vi)(last ? vzip2q_u32(x, y) : vzip1q_u32(x, y));
#else
    return last ? MM(unpackhi_epi32)(a, b) : MM(unpacklo_epi32)(a, b);
#endif
}

/* Of the runs of 16 bytes in a and then b, takes the even or the odd ones. */
INLINE vi unzip_sixteens(vi a, vi b, bool odd) {
#if defined(LQ_AVX512)
    return odd ? _mm512_shuffle_i32x4(a, b, 0xDD) : _mm512_shuffle_i32x4(a, b, 0x88);
#elif defined(LQ_AVX2)
    return odd ? _mm256_permute2x128_si256(a, b, 0x31) : _mm256_permute2x128_si256(a, b, 0x20);
#else
    return odd ? b : a;
#endif
}

INLINE void transpose_lanes(vi v[LANES]) {
    enum { SQUARES = LANES / 4 };
    vi next[LANES];
    /* Zipping row i with row i + 2, twice over, transposes each small square of 4 x 4. */
    UNROLLED for (int round = 0; round < 2; round++) {
        UNROLLED for (int i = 0; i < LANES; i++) {
            const int row = i / 4 * 4 + i % 4 / 2;
            next[i] = zip_lanes(v[row], v[row + 2], i % 2);
        }
        UNROLLED for (int i = 0; i < LANES; i++) v[i] = next[i];
    }
    /* Unzipping neighbours then moves the small squares to their places. */
    UNROLLED for (int round = 0; round < __builtin_ctz(SQUARES); round++) {
        UNROLLED for (int i = 0; i < LANES; i++) {
            const int row = i / 4 * 2 % SQUARES * 4 + i % 4;
            next[i] = unzip_sixteens(v[row], v[(row + 4) % LANES], i >= LANES / 2);
        }
        UNROLLED for (int i = 0; i < LANES; i++) v[i] = next[i];
    }
}

#endif
