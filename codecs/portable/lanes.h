/* The words of codecs/lanes.h on SIMDe's 128-bit SSE interface. They keep to what SSE2 can do, and
 * to operations whose SIMDe fallbacks agree on every target. */
#ifndef LQ_CODECS_PORTABLE_LANES_H
#define LQ_CODECS_PORTABLE_LANES_H

#include <simde/x86/sse4.1.h>

typedef simde__m128 vf;
typedef simde__m128d vd;
typedef simde__m128i vi;
enum { LANES = 4 };

#define MM(name) simde_mm_##name
#define MM_SI(name) simde_mm_##name##_si128
#define HAS_LOOKUP 0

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

#include "codecs/x86/common.h"

INLINE vf f32_fma(vf a, vf b, vf c) { return a * b + c; }
INLINE vd f32_first_f64(vf v) { return simde_mm_cvtps_pd(v); }
INLINE vd f32_second_f64(vf v) { return simde_mm_cvtps_pd(simde_mm_movehl_ps(v, v)); }

/* SSE2 can't round, but adding and subtracting a number whose step is 1 gives the nearest integer,
 * with ties to even. That is one too high at most. */
INLINE vf f32_floor(vf x) {
    vf nearest = (x + 0x1.8p23F) - 0x1.8p23F;
    return (vf)((vi)(nearest - (vf)((vi)(nearest > x) & (vi)f32_splat(1))) |
                ((vi)x & (vi)f32_splat(-0.0F)));
}

INLINE vd f64_floor(vd x) {
    vd nearest = (x + 0x1.8p52) - 0x1.8p52;
    return (vd)((vi)(nearest - (vd)((vi)(nearest > x) & (vi)f64_splat(1))) |
                ((vi)x & (vi)f64_splat(-0.0)));
}

/* Likewise, moving up the ties that went down. From 2^23 on, x is an integer already. */
INLINE vf f32_round_away(vf x) {
    vi sign = (vi)x & (vi)f32_splat(-0.0F);
    vf size = (vf)((vi)x ^ sign), shift = (vf)((vi)(size < 0x1p23F) & (vi)f32_splat(0x1p23F));
    vf nearest = (size + shift) - shift;
    return (vf)((vi)(nearest + (vf)((vi)(size - nearest == 0.5F) & (vi)f32_splat(1))) | sign);
}

INLINE vd f64_round_away(vd x) {
    vi sign = (vi)x & (vi)f64_splat(-0.0);
    vd size = (vd)((vi)x ^ sign), shift = (vd)((vi)(size < 0x1p52) & (vi)f64_splat(0x1p52));
    vd nearest = (size + shift) - shift;
    return (vd)((vi)(nearest + (vd)((vi)(size - nearest == 0.5) & (vi)f64_splat(1))) | sign);
}

INLINE void stream_16_bytes(void *target, const void *source) {
    simde_mm_stream_si128(target, vi_load(source));
}

INLINE void finish_streaming(void) { simde_mm_sfence(); }

INLINE vi u8_equal(vi a, vi b) { return simde_mm_cmpeq_epi8(a, b); }
INLINE vi i8_greater(vi a, vi b) { return simde_mm_cmpgt_epi8(a, b); }
INLINE vi i32_greater(vi a, vi b) { return simde_mm_cmpgt_epi32(a, b); }
INLINE bool vi_any(vi v) { return simde_mm_movemask_epi8(u8_equal(v, vi_zero())) != 0xFFFF; }
INLINE vi vi_halves(vi a, vi b) { return vi_select(simde_mm_setr_epi32(-1, -1, 0, 0), a, b); }

INLINE vi u8_select_equal(vi a, vi b, vi x, vi y) { return vi_select(u8_equal(a, b), x, y); }
INLINE vi above(vi a, int limit) { return i8_greater(a, u8_splat(limit)); }
INLINE vi doubled_where(vi mask, vi a) { return u8_add(a, a & mask); }

INLINE vi fold_max(int level, vi a, vi b, bool wide) {
    return fold_max_in_16_bytes(level, a, b, wide);
}

INLINE vi gather_from_words(vi v) { return v; }
INLINE vi spread_for_words(vi v) { return v; }
INLINE vi gather_from_floats(vi v) { return v; }
INLINE vi spread_for_floats(vi v) { return v; }

INLINE vi either_is_nan(vf a, vf b) { return (vi)simde_mm_cmpunord_ps(a, b); }

INLINE bool any_nan(floats f) {
    return simde_mm_movemask_epi8(either_is_nan(f.v[0], f.v[1]) | either_is_nan(f.v[2], f.v[3]));
}

#endif
