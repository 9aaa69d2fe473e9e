/* Takes the place of the compiler's header in the emulated build. AVX2 and FMA are the CPU's own,
 * so multiply-adds stay fused. AVX-512 comes from SIMDe, except for the intrinsics below, which its
 * version 0.7.4 lacks or rounds differently. They follow Intel's descriptions, lane by lane.
 *
 * If the build stops at "target specific option mismatch", add the intrinsic that it names. */
#ifndef TESTS_EMULATED_IMMINTRIN_H
#define TESTS_EMULATED_IMMINTRIN_H

#pragma GCC system_header
#include_next <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <math.h>
#include <string.h>

typedef union {
    __m512i integers;
    __m512 floats;
    __m512d doubles;
    __m256i integer_half[2];
    __m256 float_half[2];
    __m256d double_half[2];
    int8_t i8[64];
    uint8_t u8[64];
    int16_t i16[32];
    uint16_t u16[32];
    int32_t i32[16];
    uint32_t u32[16];
    float f32[16];
    double f64[8];
} plain_vector;

/* The lanes of a vector of any type or width. */
#define PLAIN(vector)                                             \
    ({                                                            \
        const __auto_type plain_source = (vector);                \
        plain_vector plain_lanes = {0};                           \
        memcpy(&plain_lanes, &plain_source, sizeof plain_source); \
        plain_lanes;                                              \
    })

/* Defines plain_NAME, whose result has `value` in each lane i of its member `lanes`. */
#define EACH_LANE(name, parameters, lanes, value)                                             \
    static inline plain_vector plain_##name parameters {                                      \
        plain_vector result;                                                                  \
        for (int i = 0; i < (int)(64 / sizeof *result.lanes); i++) result.lanes[i] = (value); \
        return result;                                                                        \
    }

/* ---- Masks ---- */

#define _kortestz_mask16_u8(a, b) (((a) | (b)) == 0)
#define _kortestz_mask64_u8(a, b) (((a) | (b)) == 0)
#define _mm512_cmplt_epu16_mask(a, b) ((__mmask32)~_mm512_cmpge_epu16_mask(a, b))
#define _mm512_cmpgt_epi16_mask(a, b) ((__mmask32)~_mm512_cmpge_epi16_mask(b, a))
#define _mm512_mask_cmpgt_epu16_mask(mask, a, b) ((mask) & _mm512_cmplt_epu16_mask(b, a))

/* Bytes outside the mask are not read, and may lie in a guard page. */
EACH_LANE(maskz_load_u8, (__mmask64 mask, const uint8_t *source), u8, mask >> i & 1 ? source[i] : 0)
#define _mm512_maskz_loadu_epi8(mask, source) plain_maskz_load_u8(mask, source).integers

/* ---- Moves and shifts ---- */

#undef _mm512_extractf32x8_ps
#define _mm512_extractf32x8_ps(a, half) PLAIN(a).float_half[half]

EACH_LANE(shuffle_i32, (plain_vector a, int order), i32,
          a.i32[i / 4 * 4 + (order >> i % 4 * 2 & 3)])
#undef _mm512_shuffle_epi32
#define _mm512_shuffle_epi32(a, order) plain_shuffle_i32(PLAIN(a), order).integers

EACH_LANE(srai_i32, (plain_vector a, unsigned n), i32, a.i32[i] >> (n < 31 ? n : 31))
#undef _mm512_srai_epi32
#define _mm512_srai_epi32(a, n) plain_srai_i32(PLAIN(a), n).integers

/* ---- Conversions ---- */

EACH_LANE(u8_to_i16, (plain_vector a), i16, a.u8[i])
#define _mm512_cvtepu8_epi16(a) plain_u8_to_i16(PLAIN(a)).integers

EACH_LANE(i8_to_i32, (plain_vector a), i32, a.i8[i])
#define _mm512_cvtepi8_epi32(a) plain_i8_to_i32(PLAIN(a)).integers

EACH_LANE(i32_to_f32, (plain_vector a), f32, (float)a.i32[i])
#define _mm512_cvtepi32_ps(a) plain_i32_to_f32(PLAIN(a)).floats

EACH_LANE(f32_to_i32, (plain_vector a), i32, _mm_cvtss_si32(_mm_set_ss(a.f32[i])))
#define _mm512_cvtps_epi32(a) plain_f32_to_i32(PLAIN(a)).integers

EACH_LANE(f32_to_f64, (plain_vector a), f64, a.f32[i])
#define _mm512_cvtps_pd(a) plain_f32_to_f64(PLAIN(a)).doubles

EACH_LANE(f16_to_f32, (plain_vector a), f32, _cvtsh_ss(a.u16[i]))
#define _mm512_cvtph_ps(a) plain_f16_to_f32(PLAIN(a)).floats

/* The library only ever rounds to nearest here. */
EACH_LANE(f32_to_f16, (plain_vector a), u16, _cvtss_sh(a.f32[i % 16], _MM_FROUND_TO_NEAREST_INT))
#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(a, rounding) plain_f32_to_f16(PLAIN(a)).integer_half[0]

/* SIMDe's don't round at all when given _MM_FROUND_NO_EXC. The library never uses the scaling. */
#undef _mm512_roundscale_ps
#undef _mm512_roundscale_pd
#define PLAIN_ROUND(a, half, round, mode) \
    ((plain_vector){.half = {round(PLAIN(a).half[0], mode), round(PLAIN(a).half[1], mode)}})
#define _mm512_roundscale_ps(a, mode) PLAIN_ROUND(a, float_half, _mm256_round_ps, mode).floats
#define _mm512_roundscale_pd(a, mode) PLAIN_ROUND(a, double_half, _mm256_round_pd, mode).doubles

/* ---- Dot products ---- */

/* SIMDe has this one, but its alias takes the wrong arguments. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16(a, b) simde_mm512_madd_epi16(a, b)

#undef _mm256_dpbusd_avx_epi32
#define _mm256_dpbusd_avx_epi32(sums, a, b) simde_mm256_dpbusd_epi32(sums, a, b)

static inline float plain_flushed(float value) {
    return fabsf(value) < 0x1p-126f ? copysignf(0, value) : value;
}

static inline float plain_bf16_product(float sum, uint32_t a, uint32_t b) {
    const plain_vector factors = {.u32 = {a << 16, b << 16}};
    return plain_flushed(
        fmaf(plain_flushed(factors.f32[0]), plain_flushed(factors.f32[1]), plain_flushed(sum)));
}

/* Two fused steps, the odd element first, each of which flushes subnormals. */
EACH_LANE(dot_bf16, (plain_vector sums, plain_vector a, plain_vector b), f32,
          plain_bf16_product(plain_bf16_product(sums.f32[i], a.u16[2 * i + 1], b.u16[2 * i + 1]),
                             a.u16[2 * i], b.u16[2 * i]))
#undef _mm512_dpbf16_ps
#define _mm512_dpbf16_ps(sums, a, b) plain_dot_bf16(PLAIN(sums), PLAIN(a), PLAIN(b)).floats

#endif
