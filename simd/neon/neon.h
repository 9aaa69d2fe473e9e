/* The operations of simd/simd.h on little-endian AArch64. Shifts use operators, because the
 * intrinsics take only literal counts. */
#ifndef LQ_SIMD_NEON_NEON_H
#define LQ_SIMD_NEON_NEON_H

#include <arm_neon.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "simd/compiler.h"

typedef float32x4_t vf;
typedef float64x2_t vd;
typedef uint8x16_t vi;
enum { LANES = 4 };

#define HAS_FMA 1
#define HAS_LOOKUP 1

typedef struct {
    vf v[4];
} floats;

typedef struct {
    vi v[2];
} shorts;

INLINE vi vi_zero(void) { return vdupq_n_u8(0); }
INLINE vi vi_load(const void *source) { return vld1q_u8(source); }
INLINE void vi_store(void *target, vi v) { vst1q_u8(target, v); }
INLINE vi vi_in_register(vi v) { return v; }
INLINE vi vi_select(vi mask, vi a, vi b) { return vbslq_u8(mask, a, b); }
INLINE vi vi_halves(vi a, vi b) { return vcombine_u8(vget_low_u8(a), vget_high_u8(b)); }

/* One pairwise maximum is quicker than a reduction across the vector. */
INLINE bool vi_any(vi v) {
    return vgetq_lane_u64((uint64x2_t)vpmaxq_u32((uint32x4_t)v, (uint32x4_t)v), 0);
}

INLINE vf f32_splat(float value) { return vdupq_n_f32(value); }
INLINE vf f32_load(const void *source) { return (vf)vi_load(source); }
INLINE void f32_store(void *target, vf v) { vi_store(target, (vi)v); }
INLINE vf f32_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
INLINE vf f32_multiply(vf a, vf b) { return a * b; }
INLINE vf f32_min(vf a, vf b) { return vminq_f32(a, b); }
INLINE vf f32_clamp(vf x, vf least, vf most) { return vminq_f32(vmaxq_f32(x, least), most); }
INLINE vf f32_floor(vf x) { return vrndmq_f32(x); }
INLINE vf f32_round_away(vf x) { return vrndaq_f32(x); }
INLINE vd f32_first_f64(vf v) { return vcvt_f64_f32(vget_low_f32(v)); }
INLINE vd f32_second_f64(vf v) { return vcvt_high_f64_f32(v); }

INLINE vd f64_splat(double value) { return vdupq_n_f64(value); }
INLINE vd f64_load(const void *source) { return (vd)vi_load(source); }
INLINE void f64_store(void *target, vd v) { vi_store(target, (vi)v); }
INLINE vd f64_clamp(vd x, vd least, vd most) { return vminq_f64(vmaxq_f64(x, least), most); }
INLINE vd f64_floor(vd x) { return vrndmq_f64(x); }
INLINE vd f64_round_away(vd x) { return vrndaq_f64(x); }

INLINE vi u8_splat(int value) { return vdupq_n_u8((uint8_t)value); }
INLINE vi u8_add(vi a, vi b) { return vaddq_u8(a, b); }
INLINE vi u8_sub(vi a, vi b) { return vsubq_u8(a, b); }
INLINE vi u8_adds(vi a, vi b) { return vqaddq_u8(a, b); }
INLINE vi u8_subs(vi a, vi b) { return vqsubq_u8(a, b); }
INLINE vi u8_min(vi a, vi b) { return vminq_u8(a, b); }
INLINE vi u8_max(vi a, vi b) { return vmaxq_u8(a, b); }
INLINE vi u8_average(vi a, vi b) { return vrhaddq_u8(a, b); }
INLINE vi u8_shift_right(vi a, int n) { return a >> (uint8_t)n; }
INLINE vi u8_equal(vi a, vi b) { return vceqq_u8(a, b); }
INLINE bool u8_either_equal(vi a, vi b, vi c, vi d) {
    return vi_any(u8_equal(a, b) | u8_equal(c, d));
}
INLINE vi u8_select_equal(vi a, vi b, vi x, vi y) { return vi_select(u8_equal(a, b), x, y); }
INLINE vi i8_adds(vi a, vi b) { return (vi)vqaddq_s8((int8x16_t)a, (int8x16_t)b); }
INLINE vi i8_max(vi a, vi b) { return (vi)vmaxq_s8((int8x16_t)a, (int8x16_t)b); }
INLINE vi i8_greater(vi a, vi b) { return vcgtq_s8((int8x16_t)a, (int8x16_t)b); }
INLINE bool i8_any_negative(vi v) {
    return vgetq_lane_u64((uint64x2_t)vpmaxq_u8(v, v), 0) & 0x8080808080808080;
}
INLINE bool i8_any_greater(vi a, vi b) { return vi_any(i8_greater(a, b)); }
INLINE vi u8_increment_where_greater(vi x, vi a, vi b) { return u8_sub(x, i8_greater(a, b)); }

INLINE vi u16_splat(int value) { return (vi)vdupq_n_u16((uint16_t)value); }
INLINE vi u16_add(vi a, vi b) { return (vi)vaddq_u16((uint16x8_t)a, (uint16x8_t)b); }
INLINE vi u16_sub(vi a, vi b) { return (vi)vsubq_u16((uint16x8_t)a, (uint16x8_t)b); }
INLINE vi u16_adds(vi a, vi b) { return (vi)vqaddq_u16((uint16x8_t)a, (uint16x8_t)b); }
INLINE vi u16_subs(vi a, vi b) { return (vi)vqsubq_u16((uint16x8_t)a, (uint16x8_t)b); }
INLINE vi u16_multiply(vi a, vi b) { return (vi)vmulq_u16((uint16x8_t)a, (uint16x8_t)b); }
INLINE vi u16_shift_left(vi a, int n) { return (vi)((uint16x8_t)a << (uint16_t)n); }
INLINE vi u16_shift_right(vi a, int n) { return (vi)((uint16x8_t)a >> (uint16_t)n); }

INLINE vi u16_max(vi a, vi b) { return (vi)vmaxq_u16((uint16x8_t)a, (uint16x8_t)b); }
INLINE uint16_t u16_largest(vi v) { return vmaxvq_u16((uint16x8_t)v); }
INLINE vi u16_min(vi a, vi b) { return (vi)vminq_u16((uint16x8_t)a, (uint16x8_t)b); }
INLINE vi i16_adds(vi a, vi b) { return (vi)vqaddq_s16((int16x8_t)a, (int16x8_t)b); }
INLINE vi i16_shift_right(vi a, int n) { return (vi)((int16x8_t)a >> (int16_t)n); }
INLINE vi i16_min(vi a, vi b) { return (vi)vminq_s16((int16x8_t)a, (int16x8_t)b); }
INLINE vi i16_max(vi a, vi b) { return (vi)vmaxq_s16((int16x8_t)a, (int16x8_t)b); }

INLINE vi i32_splat(uint32_t value) { return (vi)vdupq_n_u32(value); }
INLINE vi i32_add(vi a, vi b) { return (vi)vaddq_u32((uint32x4_t)a, (uint32x4_t)b); }
INLINE vi i32_sub(vi a, vi b) { return (vi)vsubq_u32((uint32x4_t)a, (uint32x4_t)b); }
INLINE vi i32_min(vi a, vi b) { return (vi)vminq_s32((int32x4_t)a, (int32x4_t)b); }
INLINE vi i32_max(vi a, vi b) { return (vi)vmaxq_s32((int32x4_t)a, (int32x4_t)b); }
INLINE vi i32_greater(vi a, vi b) { return (vi)vcgtq_s32((int32x4_t)a, (int32x4_t)b); }
INLINE vi i32_shift_left(vi a, int n) { return (vi)((uint32x4_t)a << n); }
INLINE vi i32_shift_right(vi a, int n) { return (vi)((int32x4_t)a >> n); }

INLINE vi lanes_max(vi a, vi b, bool wide) { return wide ? i32_max(a, b) : u16_max(a, b); }

INLINE vi fold_max(int level, vi a, vi b, bool wide) {
    (void)level;
    return wide ? (vi)vpmaxq_u32((uint32x4_t)a, (uint32x4_t)b)
                : (vi)vpmaxq_u16((uint16x8_t)a, (uint16x8_t)b);
}

INLINE shorts high_shorts(floats f) {
    return (shorts){{(vi)vuzp2q_u16((uint16x8_t)f.v[0], (uint16x8_t)f.v[1]),
                     (vi)vuzp2q_u16((uint16x8_t)f.v[2], (uint16x8_t)f.v[3])}};
}

INLINE shorts low_shorts(floats f) {
    return (shorts){{(vi)vuzp1q_u16((uint16x8_t)f.v[0], (uint16x8_t)f.v[1]),
                     (vi)vuzp1q_u16((uint16x8_t)f.v[2], (uint16x8_t)f.v[3])}};
}

/* zip runs on every vector pipe, where a widening shift runs on half of them. */
INLINE floats widen_bf16(shorts w) {
    const uint16x8_t zero = vdupq_n_u16(0), first = (uint16x8_t)w.v[0], second = (uint16x8_t)w.v[1];
    return (floats){{(vf)vzip1q_u16(zero, first), (vf)vzip2q_u16(zero, first),
                     (vf)vzip1q_u16(zero, second), (vf)vzip2q_u16(zero, second)}};
}

INLINE vi pack_signed(shorts w) {
    return (vi)vqmovn_high_s16(vqmovn_s16((int16x8_t)w.v[0]), (int16x8_t)w.v[1]);
}

INLINE vi pack_unsigned(shorts w) {
    return vqmovun_high_s16(vqmovun_s16((int16x8_t)w.v[0]), (int16x8_t)w.v[1]);
}

INLINE vi join_nibbles(vi bytes) {
    return (vi)vsraq_n_u16((uint16x8_t)bytes, (uint16x8_t)bytes, 4) & u16_splat(0xFF);
}

INLINE vi pack_signs(shorts w) { return vuzp2q_u8(w.v[0], w.v[1]); }

INLINE shorts interleave(vi low, vi high) {
    return (shorts){{vzip1q_u8(low, high), vzip2q_u8(low, high)}};
}

INLINE shorts high_shorts_in_order(floats f) { return high_shorts(f); }
INLINE vi gather_from_shorts(vi v) { return v; }
INLINE vi spread_for_shorts(vi v) { return v; }
INLINE vi gather_from_floats(vi v) { return v; }
INLINE vi spread_for_floats(vi v) { return v; }

/* fmax passes NaN on. */
INLINE bool any_nan(floats f) {
    vf most = vmaxq_f32(vmaxq_f32(f.v[0], f.v[1]), vmaxq_f32(f.v[2], f.v[3]));
    float largest = vmaxvq_f32(most);
    return __builtin_isnan(largest);
}

INLINE vi either_is_nan(vf a, vf b) { return (vi) ~(vceqq_f32(a, a) & vceqq_f32(b, b)); }

/* Neoverse and Apple cores notice a run of whole-line stores, and stop allocating by themselves. */
enum { HAS_STREAMING_STORES = false };
INLINE void stream_16_bytes(void *target, const void *source) { vi_store(target, vi_load(source)); }
INLINE void finish_streaming(void) {}

INLINE vi table16(const void *source) { return vi_load(source); }
INLINE vi lookup16(vi table, vi index) { return vqtbl1q_u8(table, index); }

INLINE vi lookup(const uint8_t *table, int size, vi index) {
    if (size <= 16) return lookup16(table16(table), index);
    if (size <= 32) return vqtbl2q_u8(vld1q_u8_x2(table), index);
    return vqtbl3q_u8(vld1q_u8_x3(table), index);
}

INLINE vi join_first_eights(vi a, vi b) { return (vi)vzip1q_u64((uint64x2_t)a, (uint64x2_t)b); }
INLINE vi join_second_eights(vi a, vi b) { return (vi)vzip2q_u64((uint64x2_t)a, (uint64x2_t)b); }

#endif
