/* e4m3 and e5m2 through x86's conversion from f16, which handles subnormals at full speed. */
#ifndef LQ_KERNELS_MATRIX_WEIGHTS_F16_H
#define LQ_KERNELS_MATRIX_WEIGHTS_F16_H

/* Gives the even codes and then the odd ones. e5m2 is an f16's high byte. With its sign repeated
 * and the copy cleared, e4m3 is an f16 that is 2^8 too small, except for NaN. */
INLINE words read_as_f16(lq_codec codec, decoder *state, const uint8_t *source) {
    vi codes = vi_load(source);
    if (codec == CODEC_E5M2) return (words){{u16_shift_left(codes, 8), codes & u16_splat(0xFF00)}};
    state->watch = u8_max(state->watch, codes | u8_splat(0x80));
    vi even = MM(maddubs_epi16)(u16_splat(0x80), codes), odd = i16_shift_right(codes, 1);
    return (words){{even & u16_splat(0xBF80), odd & u16_splat(0xBF80)}};
}

INLINE float missing_f16_factor(lq_codec codec) { return codec == CODEC_E4M3 ? 0x1p8F : 1; }

/* The even columns of `count`, and then the odd ones. */
INLINE int evens_first(int i, int count) {
    return i % (count / 2) * 2 + i % count / (count / 2) + i / count * count;
}

#endif
