/* The vector types at each x86 width, and what else depends on the width alone. The portable tier
 * is SIMDe's imitation of the narrowest. MM(name) gives an intrinsic its prefix, and MM_SI(name)
 * its suffix too. */
#ifndef LQ_SIMD_X86_WIDTH_H
#define LQ_SIMD_X86_WIDTH_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "simd/compiler.h"

#if defined(LQ_PORTABLE)
#include <simde/x86/sse4.1.h>
#else
#include <immintrin.h>
#endif

#if defined(LQ_PORTABLE)
typedef simde__m128 vf;
typedef simde__m128d vd;
typedef simde__m128i vi;
enum { LANES = 4 };

#define MM(name) simde_mm_##name
#define MM_SI(name) simde_mm_##name##_si128

/* On Arm, SIMDe's macros for these need a literal count, and clang doesn't take a parameter.
 * Its forms with the count in a vector do the same. */
#if defined(SIMDE_ARM_NEON_A32V7_NATIVE) && defined(__clang__)
#undef simde_mm_slli_epi16
#undef simde_mm_srli_epi16
#undef simde_mm_slli_epi32
#define simde_mm_slli_epi16(a, n) simde_mm_sll_epi16(a, simde_mm_set1_epi64x(n))
#define simde_mm_srli_epi16(a, n) simde_mm_srl_epi16(a, simde_mm_set1_epi64x(n))
#define simde_mm_slli_epi32(a, n) simde_mm_sll_epi32(a, simde_mm_set1_epi64x(n))
#endif

INLINE vi table16(const void *source) { return simde_mm_loadu_si128(source); }

#elif defined(LQ_AVX2)
typedef __m256 vf;
typedef __m256d vd;
typedef __m256i vi;
typedef __m128i half_vi;
enum { LANES = 8 };

#define MM(name) _mm256_##name
#define MM_SI(name) _mm256_##name##_si256
#define f32_round(x, direction) _mm256_round_ps(x, (direction) | _MM_FROUND_NO_EXC)
#define f64_round(x, direction) _mm256_round_pd(x, (direction) | _MM_FROUND_NO_EXC)

INLINE half_vi load_half(const void *source) { return _mm_loadu_si128(source); }
INLINE void store_half(void *target, half_vi v) { _mm_storeu_si128(target, v); }
INLINE vi table16(const void *source) { return _mm256_broadcastsi128_si256(load_half(source)); }

#else
typedef __m512 vf;
typedef __m512d vd;
typedef __m512i vi;
typedef __m256i half_vi;
enum { LANES = 16 };

#define MM(name) _mm512_##name
#define MM_SI(name) _mm512_##name##_si512
#define f32_round(x, direction) _mm512_roundscale_ps(x, (direction) | _MM_FROUND_NO_EXC)
#define f64_round(x, direction) _mm512_roundscale_pd(x, (direction) | _MM_FROUND_NO_EXC)

INLINE half_vi load_half(const void *source) { return _mm256_loadu_si256(source); }
INLINE void store_half(void *target, half_vi v) { _mm256_storeu_si256(target, v); }
INLINE vi table16(const void *source) { return _mm512_broadcast_i32x4(_mm_loadu_si128(source)); }
#endif

#endif
