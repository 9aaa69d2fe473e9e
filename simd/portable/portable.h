/* The operations of simd/simd.h on SIMDe's 128-bit SSE interface. They keep to what SSE2 can do,
 * and to operations whose SIMDe fallbacks agree on every target. */
#ifndef LQ_SIMD_PORTABLE_PORTABLE_H
#define LQ_SIMD_PORTABLE_PORTABLE_H

#include "simd/x86/common.h"

#define HAS_FMA 0
#define HAS_LOOKUP 0

INLINE vf f32_fma(vf a, vf b, vf c) { return a * b + c; }
INLINE vf f32_multiply(vf a, vf b) { return a * b; }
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
INLINE bool i8_any_negative(vi v) { return simde_mm_movemask_epi8(v); }
INLINE vi vi_halves(vi a, vi b) { return vi_select(simde_mm_setr_epi32(-1, -1, 0, 0), a, b); }

INLINE vi u8_select_equal(vi a, vi b, vi x, vi y) { return vi_select(u8_equal(a, b), x, y); }
INLINE bool u8_either_equal(vi a, vi b, vi c, vi d) {
    return vi_any(u8_equal(a, b) | u8_equal(c, d));
}
INLINE bool i8_any_greater(vi a, vi b) { return vi_any(i8_greater(a, b)); }
INLINE vi u8_increment_where_greater(vi x, vi a, vi b) { return u8_sub(x, i8_greater(a, b)); }

INLINE vi above(vi a, int limit) { return i8_greater(a, u8_splat(limit)); }
INLINE vi doubled_where(vi mask, vi a) { return u8_add(a, a & mask); }

INLINE vi join_nibbles(vi bytes) {
    const vi joined = IS_BIG_ENDIAN ? u16_shift_right(bytes, 8) | u16_shift_left(bytes, 4)
                                    : bytes | u16_shift_right(bytes, 4);
    return joined & u16_splat(0xFF);
}

INLINE uint16_t u16_largest(vi v) {
    return (uint16_t)~simde_mm_extract_epi16(simde_mm_minpos_epu16(~v), 0);
}

INLINE vi fold_max(int level, vi a, vi b, bool wide) {
    return fold_max_in_16_bytes(level, a, b, wide);
}

INLINE shorts high_shorts_in_order(floats f) { return high_shorts(f); }
INLINE vi gather_from_shorts(vi v) { return v; }
INLINE vi spread_for_shorts(vi v) { return v; }
INLINE vi gather_from_floats(vi v) { return v; }
INLINE vi spread_for_floats(vi v) { return v; }

INLINE vi either_is_nan(vf a, vf b) { return (vi)simde_mm_cmpunord_ps(a, b); }

INLINE bool any_nan(floats f) {
    return simde_mm_movemask_epi8(either_is_nan(f.v[0], f.v[1]) | either_is_nan(f.v[2], f.v[3]));
}

#endif
