/* The operations of simd/simd.h that are particular to AVX2. */
#ifndef LQ_SIMD_X86_AVX2_H
#define LQ_SIMD_X86_AVX2_H

#include "simd/x86/native.h"

INLINE vd f32_first_f64(vf v) { return _mm256_cvtps_pd(_mm256_castps256_ps128(v)); }
INLINE vd f32_second_f64(vf v) { return _mm256_cvtps_pd(_mm256_extractf128_ps(v, 1)); }

INLINE bool vi_any(vi v) { return !_mm256_testz_si256(v, v); }
INLINE bool i8_any_negative(vi v) { return _mm256_movemask_epi8(v); }
INLINE vi vi_halves(vi a, vi b) { return _mm256_blend_epi32(a, b, 0xF0); }
INLINE vi i32_greater(vi a, vi b) { return _mm256_cmpgt_epi32(a, b); }
INLINE vi i8_greater(vi a, vi b) { return _mm256_cmpgt_epi8(a, b); }
INLINE bool i8_any_greater(vi a, vi b) { return _mm256_movemask_epi8(_mm256_cmpgt_epi8(a, b)); }

INLINE vi u8_equal(vi a, vi b) { return _mm256_cmpeq_epi8(a, b); }
INLINE bool u8_either_equal(vi a, vi b, vi c, vi d) {
    return _mm256_movemask_epi8(u8_equal(a, b) | u8_equal(c, d));
}
INLINE vi u8_select_equal(vi a, vi b, vi x, vi y) {
    return _mm256_blendv_epi8(y, x, u8_equal(a, b));
}
INLINE vi u8_increment_where_greater(vi x, vi a, vi b) {
    return u8_sub(x, _mm256_cmpgt_epi8(a, b));
}

INLINE vi fold_max(int level, vi a, vi b, bool wide) {
    if (level < 2) return fold_max_in_16_bytes(level, a, b, wide);
    return lanes_max(_mm256_blend_epi32(a, b, 0xF0), _mm256_permute2x128_si256(a, b, 0x21), wide);
}

INLINE vi gather_from_shorts(vi v) { return _mm256_permute4x64_epi64(v, 0xD8); }
INLINE vi spread_for_shorts(vi v) { return gather_from_shorts(v); }

INLINE vi gather_from_floats(vi v) {
    return _mm256_permutevar8x32_epi32(v, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

INLINE vi spread_for_floats(vi v) {
    return _mm256_permutevar8x32_epi32(v, _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
}

INLINE vi either_is_nan(vf a, vf b) { return (vi)_mm256_cmp_ps(a, b, _CMP_UNORD_Q); }

INLINE bool any_nan(floats f) {
    return _mm256_movemask_epi8(either_is_nan(f.v[0], f.v[1]) | either_is_nan(f.v[2], f.v[3]));
}

/* A broadcasting load takes no shuffle unit, so this is one operation where extending takes two. */
INLINE vf load_bf16(const void *source) {
    const vi to_high_halves = _mm256_setr_epi16(-1, 0x100, -1, 0x302, -1, 0x504, -1, 0x706, -1,
                                                0x908, -1, 0xB0A, -1, 0xD0C, -1, 0xF0E);
    return (vf)_mm256_shuffle_epi8(table16(source), to_high_halves);
}

/* Rounds to nearest even into each lane's high half. */
INLINE vi round_to_bf16(vi bits) {
    vi is_odd = _mm256_srli_epi32(bits, 16) & i32_splat(1);
    return i32_add(i32_add(bits, i32_splat(0x7FFF)), is_odd);
}

INLINE vi high_halves_in_order(vi a, vi b) {
    return gather_from_shorts(
        _mm256_packus_epi32(_mm256_srli_epi32(a, 16), _mm256_srli_epi32(b, 16)));
}

INLINE shorts high_shorts_in_order(floats f) {
    return (shorts){{high_halves_in_order((vi)f.v[0], (vi)f.v[1]),
                     high_halves_in_order((vi)f.v[2], (vi)f.v[3])}};
}

INLINE vi load_int8_lanes(const void *source) {
    return _mm256_cvtepi8_epi32(_mm_loadl_epi64(source));
}

INLINE vf load_signed_nibbles(const void *source) {
    uint32_t nibbles;
    memcpy(&nibbles, source, sizeof nibbles);
    const vi at_top =
        _mm256_sllv_epi32(i32_splat(nibbles), _mm256_setr_epi32(28, 24, 20, 16, 12, 8, 4, 0));
    return _mm256_cvtepi32_ps(i32_shift_right(at_top, 28));
}

/* 16-bit lanes that hold at most 255. */
INLINE half_vi narrow_to_half(vi v) {
    return _mm_packus_epi16(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1));
}

#endif
