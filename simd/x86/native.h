/* The operations that AVX2 and AVX-512 share, and that the portable tier does in its own way. */
#ifndef LQ_SIMD_X86_NATIVE_H
#define LQ_SIMD_X86_NATIVE_H

#include "simd/x86/common.h"

#define HAS_FMA 1
#define HAS_LOOKUP 1

INLINE vf f32_fma(vf a, vf b, vf c) { return MM(fmadd_ps)(a, b, c); }

/* Adding -0 changes no product. AMD's multiply takes three times as long on some subnormals, and
 * its multiply-add doesn't. The constant is hidden, or the compiler would make it a multiply
 * again. */
INLINE vf f32_multiply(vf a, vf b) {
    return f32_fma(a, b, (vf)vi_in_register((vi)f32_splat(-0.0F)));
}

INLINE vf f32_floor(vf x) { return f32_round(x, _MM_FROUND_TO_NEG_INF); }
INLINE vd f64_floor(vd x) { return f64_round(x, _MM_FROUND_TO_NEG_INF); }

/* Adding one half would carry the number just below it up to 1, so add that number instead: a real
 * tie still rounds up to the next integer. */
INLINE vf f32_round_away(vf x) {
    vi sign = (vi)x & (vi)f32_splat(-0.0F);
    return f32_round(x + (vf)(sign | (vi)f32_splat(0x1.fffffep-2F)), _MM_FROUND_TO_ZERO);
}

INLINE vd f64_round_away(vd x) {
    vi sign = (vi)x & (vi)f64_splat(-0.0);
    return f64_round(x + (vd)(sign | (vi)f64_splat(0x1.fffffffffffffp-2)), _MM_FROUND_TO_ZERO);
}

INLINE uint16_t u16_largest(vi v) {
    __m128i parts[sizeof v / 16], most = _mm_setzero_si128();
    memcpy(parts, &v, sizeof v);
    UNROLLED_FOR (size_t i = 0; i < sizeof v / 16; i++) most = _mm_max_epu16(most, parts[i]);
    return (uint16_t)~_mm_cvtsi128_si32(_mm_minpos_epu16(~most));
}

INLINE vi join_nibbles(vi bytes) { return MM(maddubs_epi16)(bytes, u16_splat(0x1001)); }

INLINE void stream_16_bytes(void *target, const void *source) {
    _mm_stream_si128(target, _mm_load_si128(source));
}

INLINE void finish_streaming(void) { _mm_sfence(); }

#endif
