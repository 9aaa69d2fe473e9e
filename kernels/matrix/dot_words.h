/* Integer dot products, in the best instructions that this object's flags allow:
 *
 *   INTEGER_BYTES        the width that int8 and int4 are unpacked to
 *   WEIGHT_BIAS          what is added to weights, to make them unsigned
 *   LONGEST_RUN          how many columns a lane can sum without overflow
 *   dot(sums, w, a)      adds the products within each word of w and a to that word's sum
 *   dot_total(sums)      the sums as 32-bit lanes */
#ifndef LQ_KERNELS_MATRIX_DOT_WORDS_H
#define LQ_KERNELS_MATRIX_DOT_WORDS_H

#include "codecs/vector.h"
#include "kernels/matrix/table.h"

#if defined(LQ_NEON) && !defined(__ARM_FEATURE_DOTPROD)
enum { INTEGER_BYTES = 1, WEIGHT_BIAS = 0, LONGEST_RUN = 1 << 14 };

/* Two products can overflow 16 bits, so each pair widens into a lane of its own. */
typedef struct {
    int32x4_t first, second;
} dot_sums;

INLINE dot_sums dot_zero(void) { return (dot_sums){vdupq_n_s32(0), vdupq_n_s32(0)}; }
INLINE vi dot_total(dot_sums sums) { return (vi)vpaddq_s32(sums.first, sums.second); }

INLINE dot_sums dot(dot_sums sums, vi w, vi a) {
    int8x16_t x = (int8x16_t)w, y = (int8x16_t)a;
    return (dot_sums){vpadalq_s16(sums.first, vmull_s8(vget_low_s8(x), vget_low_s8(y))),
                      vpadalq_s16(sums.second, vmull_high_s8(x, y))};
}

#else
/* Sums have the type that the instruction works on; otherwise gcc copies them at every step. */
#if defined(DOT_INT4)
typedef int16_t dot_sums __attribute__((vector_size(VECTOR_BYTES)));
#else
typedef int32_t dot_sums __attribute__((vector_size(VECTOR_BYTES)));
#endif

INLINE dot_sums dot_zero(void) { return (dot_sums){0}; }

#if defined(LQ_NEON)
enum { INTEGER_BYTES = 1, WEIGHT_BIAS = 0, LONGEST_RUN = 1 << 14 };

INLINE dot_sums dot(dot_sums sums, vi w, vi a) {
    return vdotq_s32(sums, (int8x16_t)a, (int8x16_t)w);
}
INLINE vi dot_total(dot_sums sums) { return (vi)sums; }

#elif defined(DOT_VNNI)
enum { INTEGER_BYTES = 1, WEIGHT_BIAS = 128, LONGEST_RUN = 1 << 14 };

#if defined(LQ_AVX512)
INLINE dot_sums dot(dot_sums sums, vi w, vi a) {
    return (dot_sums)_mm512_dpbusd_epi32((vi)sums, w, a);
}
#else
INLINE dot_sums dot(dot_sums sums, vi w, vi a) {
    return (dot_sums)_mm256_dpbusd_avx_epi32((vi)sums, w, a);
}
#endif
INLINE vi dot_total(dot_sums sums) { return (vi)sums; }

#elif defined(DOT_INT4)
/* A pair of products is at most 2 * 15 * 8, so 16 bits hold the sum of 128 pairs. */
enum { INTEGER_BYTES = 1, WEIGHT_BIAS = 8, LONGEST_RUN = 512 };

INLINE dot_sums dot(dot_sums sums, vi w, vi a) { return sums + (dot_sums)MM(maddubs_epi16)(w, a); }
INLINE vi dot_total(dot_sums sums) { return MM(madd_epi16)((vi)sums, u16_splat(1)); }

#else
/* pmaddubsw would saturate on int8. */
enum { INTEGER_BYTES = 2, WEIGHT_BIAS = 0, LONGEST_RUN = 1 << 14 };

INLINE dot_sums dot(dot_sums sums, vi w, vi a) { return sums + (dot_sums)MM(madd_epi16)(w, a); }
INLINE vi dot_total(dot_sums sums) { return (vi)sums; }
#endif
#endif

/* dot() with the same word of weights in every lane. */
INLINE dot_sums dot_by_word(dot_sums sums, const uint8_t *w, vi a) {
#if defined(__ARM_FEATURE_DOTPROD) && defined(LQ_NEON)
    /* From intrinsics, gcc first copies the word to every lane. */
    __asm__("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums) : "w"(a), "w"(load_f32(w)));
    return sums;
#else
    uint32_t word;
    memcpy(&word, w, sizeof word);
    return dot(sums, i32_splat(word), a);
#endif
}

INLINE vf i32_to_f32(vi integers) {
    typedef int32_t lanes __attribute__((vector_size(VECTOR_BYTES)));
    return __builtin_convertvector((lanes)integers, vf);
}

/* A batch of int8 or int4 codes, one in each byte, as values plus `bias`. They keep their order,
 * and fill INTEGER_BYTES vectors. */
INLINE shorts to_integers(lq_type codec, vi bytes, int bias) {
    if (codec == LQ_INT8) {
        bytes ^= u8_splat(bias);
    } else {
#if HAS_LOOKUP
        static const int8_t values[16] = {0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1};
        bytes = lookup16(u8_add(table16(values), u8_splat(bias)), bytes);
#else
        bytes = u8_add(bytes ^ u8_splat(8), u8_splat(bias - 8));
#endif
    }
#if !defined(LQ_NEON)
    if (INTEGER_BYTES == 2) {
        shorts high = interleave(vi_zero(), spread_for_shorts(bytes));
        return (shorts){{i16_shift_right(high.v[0], 8), i16_shift_right(high.v[1], 8)}};
    }
#endif
    return (shorts){{bytes, bytes}};
}

#endif
