/* Formats for the portable back end. SSE2 has no table look-up and no f16, so all is arithmetic. */
#ifndef LQ_CODECS_PORTABLE_FORMATS_H
#define LQ_CODECS_PORTABLE_FORMATS_H

#include "codecs/f16.h"
#include "codecs/portable/decoders.h"
#include "codecs/x86/encoders.h"

INLINE floats load_floats(lq_type type, const uint8_t *source) {
    floats f;
    if (type == LQ_F32) {
        UNROLLED_FOR (int64_t i = 0; i < 4; i++) f.v[i] = f32_load(source + i * VECTOR_BYTES);
        return f;
    }
    f = widen_bf16(load_shorts(source));
    if (type == LQ_BF16) return f;
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        vi sign = (vi)f.v[i] & (vi)f32_splat(-0.0F);
        f.v[i] = (vf)((vi)widen_f16_magnitudes(i32_shift_right((vi)f.v[i] ^ sign, 16)) | sign);
    }
    return f;
}

INLINE shorts narrow_to_bf16(floats f) {
    floats rounded;
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        vi is_odd = i32_shift_right((vi)f.v[i], 16) & i32_splat(1);
        rounded.v[i] = (vf)i32_add(i32_add((vi)f.v[i], i32_splat(0x7FFF)), is_odd);
    }
    return high_shorts(rounded);
}

/* Rounds by addition, as encode_minifloat does; the exponent and n are just too wide
 * for pmaddwd. */
INLINE shorts narrow_to_f16(floats f) {
    vi codes[4];
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        vf magnitude =
            simde_mm_min_ps((vf)((vi)f.v[i] & i32_splat(F32_MAGNITUDE)), f32_splat(0x1p16F));
        vi binade = i16_max((vi)magnitude & i32_splat(F32_INFINITY), i32_splat(power_of_two(-14)));
        vi addend = i32_add(binade, i32_splat(13 << 23));
        vi n = i32_sub((vi)(magnitude + (vf)addend), addend);
        codes[i] = i32_add(n, i32_shift_right(i32_sub(binade, i32_splat(power_of_two(-14))), 13));
    }
    shorts w = pack_lanes(codes[0], codes[1], codes[2], codes[3]);
    shorts signs = pack_lanes((vi)f.v[0], (vi)f.v[1], (vi)f.v[2], (vi)f.v[3]);
    UNROLLED_FOR (int i = 0; i < 2; i++) w.v[i] |= signs.v[i] & u16_splat(0x8000);
    return w;
}

INLINE void store_floats(lq_type type, uint8_t *target, floats f) {
    if (type == LQ_F32) {
        UNROLLED_FOR (int64_t i = 0; i < 4; i++) f32_store(target + i * VECTOR_BYTES, f.v[i]);
        return;
    }
    shorts w = type == LQ_F16 ? narrow_to_f16(f) : narrow_to_bf16(f);
    if (RARELY(any_nan(f))) { /* all ones is a NaN in both */
        vi is_nan = nan_bytes(f);
        shorts nans = interleave(is_nan, is_nan);
        w = (shorts){{w.v[0] | nans.v[0], w.v[1] | nans.v[1]}};
    }
    store_shorts(target, w);
}

/* Each byte minus `bias`. A byte in the low bits of 2^23 is added to it. */
INLINE floats unbiased_bytes(vi bytes, float bias) {
    const shorts low = interleave(bytes, vi_zero());
    const vi high = u16_splat((int)(power_of_two(23) >> 16));
    floats f = join_shorts(low, (shorts){{high, high}});
    UNROLLED_FOR (int i = 0; i < 4; i++) f.v[i] -= 0x1p23F + bias;
    return f;
}

INLINE floats load_int8(const uint8_t *source) {
    return unbiased_bytes(vi_load(source) ^ u8_splat(128), 128);
}

INLINE vi load_nibbles(const uint8_t *source) {
    vi pairs = simde_mm_loadl_epi64((const void *)source);
    return simde_mm_unpacklo_epi8(pairs, u16_shift_right(pairs, 4)) & u8_splat(0x0F);
}

INLINE floats load_int4(const uint8_t *source) {
    return unbiased_bytes(load_nibbles(source) ^ u8_splat(8), 8);
}

INLINE void store_nibbles(uint8_t *target, vi codes) {
    const vi pairs = join_nibbles(codes), packed = pack_unsigned((shorts){{pairs, pairs}});
    memcpy(target, &packed, BATCH / 2);
}

#endif
