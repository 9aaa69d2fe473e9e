/* Loads, stores and encoders for NEON. */
#ifndef LQ_CODECS_NEON_FORMATS_H
#define LQ_CODECS_NEON_FORMATS_H

#include "codecs/lookup/decoders.h"

INLINE shorts decode_to_bf16(lq_type type, vi codes) { return look_up_bf16(type, codes); }

INLINE floats load_floats(lq_type type, const uint8_t *source) {
    if (type == LQ_BF16) return widen_bf16(load_shorts(source));
    floats f;
    UNROLLED_FOR (int64_t i = 0; i < 4; i++) {
        if (type == LQ_F32) {
            f.v[i] = f32_load(source + i * VECTOR_BYTES);
        } else {
            float16x8_t halves = (float16x8_t)vi_load(source + i / 2 * VECTOR_BYTES);
            f.v[i] = i % 2 ? vcvt_high_f32_f16(halves) : vcvt_f32_f16(vget_low_f16(halves));
        }
    }
    return f;
}

/* The high half goes up if the low half, plus one for an odd high half, passes 0x8000. */
INLINE shorts narrow_to_bf16(floats f) {
    shorts high = high_shorts(f), low = low_shorts(f);
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        vi threshold = u16_sub(u16_splat(0x8000), high.v[i] & u16_splat(1));
        high.v[i] = u16_sub(high.v[i], (vi)vcgtq_u16((uint16x8_t)low.v[i], (uint16x8_t)threshold));
    }
    if (RARELY(any_nan(f))) { /* rounding could carry a NaN's payload away */
        vi is_nan = nan_bytes(f);
        shorts nans = interleave(is_nan, is_nan);
        high = (shorts){{high.v[0] | nans.v[0], high.v[1] | nans.v[1]}};
    }
    return high;
}

INLINE void store_floats(lq_type type, uint8_t *target, floats f) {
    if (type == LQ_BF16) store_shorts(target, narrow_to_bf16(f));
    if (type == LQ_F16)
        store_shorts(target, (shorts){{(vi)vcvt_high_f16_f32(vcvt_f16_f32(f.v[0]), f.v[1]),
                                       (vi)vcvt_high_f16_f32(vcvt_f16_f32(f.v[2]), f.v[3])}});
    if (type != LQ_F32) return;
    UNROLLED_FOR (int64_t i = 0; i < 4; i++) f32_store(target + i * VECTOR_BYTES, f.v[i]);
}

/* Each byte goes to the top of its lane, and converts as a fixed-point number. */
INLINE floats load_int8(const uint8_t *source) {
    floats f = widen_bf16(interleave(vi_zero(), vi_load(source)));
    UNROLLED_FOR (int i = 0; i < 4; i++) f.v[i] = vcvtq_n_f32_s32((int32x4_t)f.v[i], 24);
    return f;
}

INLINE vi load_nibbles(const uint8_t *source) {
    vi pairs = vcombine_u8(vld1_u8(source), vdup_n_u8(0));
    return vzip1q_u8(pairs & u8_splat(0x0F), vshrq_n_u8(pairs, 4));
}

INLINE floats load_int4(const uint8_t *source) {
    return widen_bf16(look_up_bf16(LQ_INT4, load_nibbles(source)));
}

INLINE void store_nibbles(uint8_t *target, vi codes) {
    vst1_u8(target, vmovn_u16(vsraq_n_u16((uint16x8_t)codes, (uint16x8_t)codes, 4)));
}

/* Byte lanes can each shift by their own count, with rounding, which covers subnormals. That shift
 * takes ties up, so an exact tie above an even result first loses one. */
INLINE vi encode_minifloat(lq_type type, floats values, vi limit) {
    const int p = format_of(type).mantissa_bits, least = 128 - format_of(type).bias;
    shorts high = high_shorts(values), low = low_shorts(values);
    vi exponent = vshrn_high_n_u16(vshrn_n_u16((uint16x8_t)high.v[0], 7), (uint16x8_t)high.v[1], 7);
    vi significand = vuzp1q_u8(high.v[0], high.v[1]) | u8_splat(0x80);
    vi lower_bits = vpmaxq_u8(low.v[0], low.v[1]);

    int8x16_t shift = (int8x16_t)u8_sub(u8_min(exponent, u8_splat(least)), u8_splat(least + 7 - p));
    vi is_odd = vshlq_u8(significand, shift) & u8_splat(1);
    vi steps = vrshlq_u8(u8_add(significand, vceqzq_u8(is_odd | lower_bits)), shift);
    vi first_code = vqshlq_u8(u8_subs(exponent, u8_splat(least)), vdupq_n_s8((int8_t)p));
    vi magnitudes = u8_min(u8_adds(first_code, steps), limit), signs = pack_signs(high);
    if (format_of(type).bits == 4) return vsliq_n_u8(magnitudes, vshrq_n_u8(signs, 7), 3);
    return vi_select(u8_splat(0x80), signs, magnitudes);
}

/* Conversion and narrowing both saturate. */
INLINE vi encode_integer(lq_type type, floats values) {
    shorts w;
    UNROLLED_FOR (int64_t i = 0; i < 2; i++)
        w.v[i] = (vi)vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(values.v[2 * i])),
                                     vcvtnq_s32_f32(values.v[2 * i + 1]));
    vi codes = pack_signed(w);
    return type == LQ_INT4 ? vshrq_n_u8((vi)vqshlq_n_s8((int8x16_t)codes, 4), 4) : codes;
}

#endif
