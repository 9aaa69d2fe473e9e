/* The operations of simd/simd.h that are particular to AVX-512, with or without VBMI. */
#ifndef LQ_SIMD_X86_AVX512_H
#define LQ_SIMD_X86_AVX512_H

#include "simd/x86/native.h"

INLINE vd f32_first_f64(vf v) { return _mm512_cvtps_pd(_mm512_castps512_ps256(v)); }
INLINE vd f32_second_f64(vf v) { return _mm512_cvtps_pd(_mm512_extractf32x8_ps(v, 1)); }

INLINE vi vi_load_partial(const void *source, int64_t bytes) {
    return _mm512_maskz_loadu_epi8((UINT64_C(1) << bytes) - 1, source);
}

INLINE bool vi_any(vi v) { return _mm512_test_epi32_mask(v, v); }
INLINE bool i8_any_negative(vi v) { return _mm512_movepi8_mask(v); }
INLINE vi vi_halves(vi a, vi b) { return _mm512_mask_mov_epi32(a, 0xFF00, b); }
INLINE vi i32_greater(vi a, vi b) { return _mm512_movm_epi32(_mm512_cmpgt_epi32_mask(a, b)); }
INLINE vi i8_greater(vi a, vi b) { return _mm512_movm_epi8(_mm512_cmpgt_epi8_mask(a, b)); }
INLINE bool i8_any_greater(vi a, vi b) { return _mm512_cmpgt_epi8_mask(a, b); }

INLINE vi u8_equal(vi a, vi b) { return _mm512_movm_epi8(_mm512_cmpeq_epi8_mask(a, b)); }

INLINE bool u8_either_equal(vi a, vi b, vi c, vi d) {
    return !_kortestz_mask64_u8(_mm512_cmpeq_epi8_mask(a, b), _mm512_cmpeq_epi8_mask(c, d));
}

INLINE vi u8_select_equal(vi a, vi b, vi x, vi y) {
    return _mm512_mask_mov_epi8(y, _mm512_cmpeq_epi8_mask(a, b), x);
}

INLINE vi u8_increment_where_greater(vi x, vi a, vi b) {
    return _mm512_mask_add_epi8(x, _mm512_cmpgt_epi8_mask(a, b), x, u8_splat(1));
}

INLINE vi fold_max(int level, vi a, vi b, bool wide) {
    if (level < 2) return fold_max_in_16_bytes(level, a, b, wide);
    return lanes_max(_mm512_shuffle_i32x4(a, b, 0x88), _mm512_shuffle_i32x4(a, b, 0xDD), wide);
}

INLINE vi gather_from_shorts(vi v) {
    return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), v);
}

INLINE vi spread_for_shorts(vi v) {
    return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7), v);
}

INLINE vi gather_from_floats(vi v) {
    const vi transpose = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return _mm512_permutexvar_epi32(transpose, v);
}

INLINE vi spread_for_floats(vi v) { return gather_from_floats(v); }

INLINE vi either_is_nan(vf a, vf b) {
    return _mm512_movm_epi32(_mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q));
}

INLINE bool any_nan(floats f) {
    return !_kortestz_mask16_u8(_mm512_cmp_ps_mask(f.v[0], f.v[1], _CMP_UNORD_Q),
                                _mm512_cmp_ps_mask(f.v[2], f.v[3], _CMP_UNORD_Q));
}

/* 0, 1, 2 and so on in 16-bit lanes. */
INLINE vi u16_ramp(void) {
    static const uint16_t ramp[32] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                      11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                      22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
    return vi_load(ramp);
}

INLINE vi u8_ramp(void) {
    return u16_add(u16_multiply(u16_ramp(), u16_splat(0x0202)), u16_splat(0x0100));
}

#if defined(LQ_VBMI)
/* By the index's low seven bits. */
INLINE vi lookup128(shorts table, vi index) {
    return _mm512_permutex2var_epi8(table.v[0], index, table.v[1]);
}
#endif

INLINE vf load_bf16(const void *source) {
    vi values = _mm512_castsi256_si512(load_half(source));
    return (vf)_mm512_maskz_permutexvar_epi16(0xAAAAAAAA, u16_shift_right(u16_ramp(), 1), values);
}

/* Rounds to nearest even into each lane's high half. */
INLINE vi round_to_bf16(vi bits) {
    __mmask16 is_odd = _mm512_test_epi32_mask(bits, i32_splat(0x10000));
    return _mm512_mask_add_epi32(i32_add(bits, i32_splat(0x7FFF)), is_odd, bits, i32_splat(0x8000));
}

INLINE vi high_halves_in_order(vi a, vi b) {
    return _mm512_permutex2var_epi16(a, u16_shift_left(u16_ramp(), 1) | u16_splat(1), b);
}

INLINE shorts high_shorts_in_order(floats f) {
    return (shorts){{high_halves_in_order((vi)f.v[0], (vi)f.v[1]),
                     high_halves_in_order((vi)f.v[2], (vi)f.v[3])}};
}

INLINE vi load_int8_lanes(const void *source) {
    return _mm512_cvtepi8_epi32(_mm_loadu_si128(source));
}

INLINE vf load_signed_nibbles(const uint8_t *source) {
    uint32_t first, second;
    memcpy(&first, source, sizeof first);
    memcpy(&second, source + sizeof first, sizeof second);
    const vi shifts = _mm512_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28, 0, 4, 8, 12, 16, 20, 24, 28);
    const vf values = _mm512_setr_ps(0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1);
    return _mm512_permutexvar_ps(
        _mm512_srlv_epi32(vi_halves(i32_splat(first), i32_splat(second)), shifts), values);
}

/* 16-bit lanes that hold at most 255. */
INLINE half_vi narrow_to_half(vi v) { return _mm512_cvtepi16_epi8(v); }

#endif
