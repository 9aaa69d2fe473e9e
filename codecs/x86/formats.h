/* Loads and stores for AVX2 and AVX-512. */
#ifndef LQ_CODECS_X86_FORMATS_H
#define LQ_CODECS_X86_FORMATS_H

#include "codecs/lookup/decoders.h"
#include "codecs/x86/encoders.h"

INLINE shorts decode_to_bf16(lq_type type, vi codes) { return look_up_bf16(type, codes); }

INLINE floats load_floats(lq_type type, const uint8_t *source) {
    floats f;
    UNROLLED_FOR (int64_t i = 0; i < 4; i++) {
        const uint8_t *at = source + bytes_of(type, i * LANES);
        if (type == LQ_F32) f.v[i] = f32_load(at);
        if (type == LQ_F16) f.v[i] = MM(cvtph_ps)(load_half(at));
        if (type == LQ_BF16) f.v[i] = load_bf16(at);
    }
    return f;
}

INLINE shorts narrow_to_bf16(floats f) {
    floats rounded;
    UNROLLED_FOR (int i = 0; i < 4; i++) rounded.v[i] = (vf)round_to_bf16((vi)f.v[i]);
    if (RARELY(any_nan(f))) { /* rounding could carry a NaN's payload away */
        UNROLLED_FOR (int i = 0; i < 4; i++)
            rounded.v[i] = (vf)vi_select(either_is_nan(f.v[i], f.v[i]), i32_splat(0x7FC00000),
                                         (vi)rounded.v[i]);
    }
    return high_shorts_in_order(rounded);
}

INLINE void store_floats(lq_type type, uint8_t *target, floats f) {
    if (type == LQ_BF16) store_shorts(target, narrow_to_bf16(f));
    UNROLLED_FOR (int64_t i = 0; i < 4; i++) {
        uint8_t *at = target + bytes_of(type, i * LANES);
        if (type == LQ_F32) f32_store(at, f.v[i]);
        if (type == LQ_F16) store_half(at, MM(cvtps_ph)(f.v[i], _MM_FROUND_TO_NEAREST_INT));
    }
}

INLINE floats load_int8(const uint8_t *source) {
    floats f;
    UNROLLED_FOR (int64_t i = 0; i < 4; i++)
        f.v[i] = MM(cvtepi32_ps)(load_int8_lanes(source + i * LANES));
    return f;
}

INLINE floats load_int4(const uint8_t *source) {
    floats f;
    UNROLLED_FOR (int64_t i = 0; i < 4; i++) f.v[i] = load_signed_nibbles(source + i * LANES / 2);
    return f;
}

INLINE vi load_nibbles(const uint8_t *source) {
    vi pairs = MM(cvtepu8_epi16)(load_half(source));
    return (pairs | u16_shift_left(pairs, 4)) & u8_splat(0x0F);
}

INLINE void store_nibbles(uint8_t *target, vi codes) {
    store_half(target, narrow_to_half(join_nibbles(codes)));
}

#endif
