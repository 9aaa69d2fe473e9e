/* The operations that read the same at every x86 width, SIMDe's included. */
#ifndef LQ_SIMD_X86_COMMON_H
#define LQ_SIMD_X86_COMMON_H

#include "simd/x86/width.h"

typedef struct {
    vf v[4];
} floats;

typedef struct {
    vi v[2];
} shorts;

INLINE vf f32_splat(float value) { return MM(set1_ps)(value); }
INLINE vf f32_load(const void *source) { return (vf)MM_SI(loadu)(source); }
INLINE void f32_store(void *target, vf v) { MM_SI(storeu)(target, (vi)v); }
INLINE vd f64_splat(double value) { return MM(set1_pd)(value); }
INLINE vd f64_load(const void *source) { return (vd)MM_SI(loadu)(source); }
INLINE void f64_store(void *target, vd v) { MM_SI(storeu)(target, (vi)v); }

/* min and max return their second operand if either is NaN. */
INLINE vf f32_min(vf a, vf b) { return MM(min_ps)(a, b); }
INLINE vf f32_clamp(vf x, vf least, vf most) { return MM(min_ps)(most, MM(max_ps)(least, x)); }
INLINE vd f64_clamp(vd x, vd least, vd most) { return MM(min_pd)(most, MM(max_pd)(least, x)); }

INLINE vi vi_zero(void) { return MM_SI(setzero)(); }
INLINE vi vi_load(const void *source) { return MM_SI(loadu)(source); }
INLINE void vi_store(void *target, vi v) { MM_SI(storeu)(target, v); }
INLINE vi vi_in_register(vi v) {
#if !defined(LQ_PORTABLE) && !defined(LQ_SANITIZED)
    __asm__("" : "+v"(v));
#endif
    return v;
}
INLINE vi vi_select(vi mask, vi a, vi b) { return (mask & a) | (~mask & b); }

INLINE vi u8_splat(int value) { return MM(set1_epi8)((int8_t)value); }
INLINE vi u8_add(vi a, vi b) { return MM(add_epi8)(a, b); }
INLINE vi u8_sub(vi a, vi b) { return MM(sub_epi8)(a, b); }
INLINE vi u8_adds(vi a, vi b) { return MM(adds_epu8)(a, b); }
INLINE vi u8_subs(vi a, vi b) { return MM(subs_epu8)(a, b); }
INLINE vi u8_min(vi a, vi b) { return MM(min_epu8)(a, b); }
INLINE vi u8_max(vi a, vi b) { return MM(max_epu8)(a, b); }
INLINE vi u8_average(vi a, vi b) { return MM(avg_epu8)(a, b); } /* rounds up */
INLINE vi u8_shift_right(vi a, int n) { return MM(srli_epi16)(a, n) & u8_splat(0xFF >> n); }
INLINE vi i8_adds(vi a, vi b) { return MM(adds_epi8)(a, b); }
INLINE vi i8_max(vi a, vi b) { return MM(max_epi8)(a, b); }

INLINE vi u16_splat(int value) { return MM(set1_epi16)((int16_t)value); }
INLINE vi u16_add(vi a, vi b) { return MM(add_epi16)(a, b); }
INLINE vi u16_sub(vi a, vi b) { return MM(sub_epi16)(a, b); }
INLINE vi u16_adds(vi a, vi b) { return MM(adds_epu16)(a, b); }
INLINE vi u16_subs(vi a, vi b) { return MM(subs_epu16)(a, b); }
INLINE vi u16_multiply(vi a, vi b) { return MM(mullo_epi16)(a, b); }
INLINE vi u16_shift_left(vi a, int n) { return MM(slli_epi16)(a, n); }
INLINE vi u16_shift_right(vi a, int n) { return MM(srli_epi16)(a, n); }
INLINE vi i16_shift_right(vi a, int n) { return MM(srai_epi16)(a, n); }
INLINE vi u16_max(vi a, vi b) { return MM(max_epu16)(a, b); }
INLINE vi u16_min(vi a, vi b) { return MM(min_epu16)(a, b); }
INLINE vi i16_adds(vi a, vi b) { return MM(adds_epi16)(a, b); }
INLINE vi i16_min(vi a, vi b) { return MM(min_epi16)(a, b); }
INLINE vi i16_max(vi a, vi b) { return MM(max_epi16)(a, b); }

INLINE vi i32_splat(uint32_t value) { return MM(set1_epi32)((int32_t)value); }
INLINE vi i32_add(vi a, vi b) { return MM(add_epi32)(a, b); }
INLINE vi i32_sub(vi a, vi b) { return MM(sub_epi32)(a, b); }
INLINE vi i32_min(vi a, vi b) { return MM(min_epi32)(a, b); }
INLINE vi i32_max(vi a, vi b) { return MM(max_epi32)(a, b); }
INLINE vi i32_shift_left(vi a, int n) { return MM(slli_epi32)(a, n); }
INLINE vi i32_shift_right(vi a, int n) { return MM(srai_epi32)(a, n); }

INLINE vi pack_signed(shorts w) { return MM(packs_epi16)(w.v[0], w.v[1]); }
INLINE vi pack_unsigned(shorts w) { return MM(packus_epi16)(w.v[0], w.v[1]); }
INLINE vi pack_signs(shorts w) { return pack_signed(w); }

/* 32 to 16 bits, saturating. */
INLINE shorts pack_lanes(vi a, vi b, vi c, vi d) {
    return (shorts){{MM(packs_epi32)(a, b), MM(packs_epi32)(c, d)}};
}

INLINE shorts high_shorts(floats f) {
    return pack_lanes(i32_shift_right((vi)f.v[0], 16), i32_shift_right((vi)f.v[1], 16),
                      i32_shift_right((vi)f.v[2], 16), i32_shift_right((vi)f.v[3], 16));
}

INLINE shorts low_shorts(floats f) {
    UNROLLED_FOR (int i = 0; i < 4; i++) f.v[i] = (vf)i32_shift_left((vi)f.v[i], 16);
    return high_shorts(f);
}

/* Through SIMDe these run on big-endian CPUs too, where a lane's high half comes first. */
INLINE shorts interleave(vi low, vi high) {
    vi first = IS_BIG_ENDIAN ? high : low, second = IS_BIG_ENDIAN ? low : high;
    return (shorts){{MM(unpacklo_epi8)(first, second), MM(unpackhi_epi8)(first, second)}};
}

INLINE floats join_shorts(shorts low, shorts high) {
    floats f;
    UNROLLED_FOR (int64_t i = 0; i < 2; i++) {
        vi first = IS_BIG_ENDIAN ? high.v[i] : low.v[i],
           second = IS_BIG_ENDIAN ? low.v[i] : high.v[i];
        f.v[2 * i] = (vf)MM(unpacklo_epi16)(first, second);
        f.v[2 * i + 1] = (vf)MM(unpackhi_epi16)(first, second);
    }
    return f;
}

INLINE floats widen_bf16(shorts w) { return join_shorts((shorts){{vi_zero(), vi_zero()}}, w); }

INLINE vi lookup16(vi table, vi index) { return MM(shuffle_epi8)(table, index); }
INLINE vi join_first_eights(vi a, vi b) { return MM(unpacklo_epi64)(a, b); }
INLINE vi join_second_eights(vi a, vi b) { return MM(unpackhi_epi64)(a, b); }

INLINE vi lookup(const uint8_t *table, int size, vi index) {
#if defined(LQ_VBMI)
    (void)size;
    return _mm512_permutexvar_epi8(index, vi_load(table));
#else
    /* pshufb reads an index's low four bits, and gives 0 for a negative one. So each 16 entries
     * undo those before them, and take effect once the index has reached them. */
    vi result = lookup16(table16(table), index);
    UNROLLED_FOR (int i = 16; i < size; i += 16) {
        vi change = table16(table + i) ^ table16(table + i - 16);
        result ^= lookup16(change, i8_adds(index, u8_splat(-i)));
    }
    return result;
#endif
}

enum { HAS_STREAMING_STORES = true };

/* SSE2 has only the signed maximum, so on the portable tier the top bits must be clear. */
INLINE vi lanes_max(vi a, vi b, bool wide) {
    if (wide) return i32_max(a, b);
    return LANES == 4 ? i16_max(a, b) : u16_max(a, b);
}

/* Levels 0 and 1 of fold_max. */
INLINE vi fold_max_in_16_bytes(int level, vi a, vi b, bool wide) {
    return level == 0 ? lanes_max(MM(unpacklo_epi32)(a, b), MM(unpackhi_epi32)(a, b), wide)
                      : lanes_max(MM(unpacklo_epi64)(a, b), MM(unpackhi_epi64)(a, b), wide);
}

#endif
