/* Decodes weights into registers, for products with few rows. That costs more than the multiplying
 * does, and a sum doesn't care about order. So, unlike the vocabulary's, these decoders may
 * scramble the weights, be off by a constant factor, and leave NaN to be noticed later.
 *
 * A step is one vector of codes: one batch, or two of 4-bit codes (the low nibbles and the high).
 * No weight leaves its FLOAT_RUN, and lane i of every vector belongs to the same run of the step,
 * so one vector of scales serves them all. */
#ifndef LQ_KERNELS_MATRIX_WEIGHTS_H
#define LQ_KERNELS_MATRIX_WEIGHTS_H

#include "kernels/matrix/steps.h"

typedef struct {
    vi tables[4];
    vi watch; /* a byte is FF once a NaN has gone by undecoded */
} decoder;

/* Which byte of a step goes to `lane` of a batch's vector `v`, if nothing else is said. */
INLINE int usual_byte_at(int v, int lane) { return lane / 4 * 16 + v * 4 + lane % 4; }

/* Each back end provides
 *
 *   make_decoder(codec)
 *   read_batch(codec, decoder, source, half)   two vectors, from which
 *   weights_at(codec, decoder, words, source, v)   takes each of the four vectors of f32
 *   byte_at(codec, v, lane)   where in the step that weight is stored
 *   missing_factor(codec)     what the weights must still be multiplied by
 *   step_scales(codec, scales, block_of)   the scales of a step's lanes, from those of its runs */
#if defined(LQ_AVX2) || defined(LQ_AVX512)
#include "kernels/matrix/weights_x86.h"
#else

INLINE decoder make_decoder(lq_codec codec) {
    (void)codec;
    return (decoder){.watch = vi_zero()};
}

#if defined(LQ_NEON)
/* A normal e4m3 code becomes a bf16 by moving its bits and adding a bias. Adding 1 brings NaN next
 * to the subnormals, and tbx then replaces the 16 least, which are NaN and the codes up to 14. */
INLINE words read_e4m3(vi codes) {
    static const uint8_t high_bytes[16] = {60, 61, 62, 63, 64, 65, 66, 67,
                                           60, 61, 62, 63, 64, 65, 66, 67};
    const result_table least = load_result_table(base_values(CODEC_E4M3));
    const vi nan = u8_splat(0xFF), index = u8_add(codes, u8_splat(1)) & u8_splat(0x7F);
    vi low = vqtbx1q_u8(vshlq_n_u8(codes, 4), vextq_u8(nan, least.low, 15), index);
    vi high = vqtbx1q_u8(lookup16(table16(high_bytes), u8_shift_right(codes, 4)),
                         vextq_u8(nan, least.high, 15), index);
    return interleave(low, vi_select(u8_splat(0x80), codes, high));
}
#endif

INLINE words read_batch(lq_codec codec, decoder *state, const uint8_t *source, int half) {
    (void)state;
    if (codec == CODEC_INT8) return (words){0};
#if defined(LQ_NEON)
    if (codec == CODEC_E4M3) return read_e4m3(vi_load(source));
    if (codec == CODEC_E5M2) return interleave(vi_zero(), vi_load(source)); /* an f16's high byte */
#endif
    return decode_to_bf16(codec, codes_of_batch(codec, source, half));
}

INLINE vf weights_at(lq_codec codec, const decoder *state, words batch, const uint8_t *source,
                     int v) {
    (void)state;
    if (codec == CODEC_INT8) return load_int8(source).v[v];
#if defined(LQ_NEON)
    if (codec == CODEC_E5M2) return load_floats(CODEC_F16, (const uint8_t *)&batch).v[v];
#endif
    return widen_bf16(batch).v[v];
}

INLINE int byte_at(lq_codec codec, int v, int lane) {
    (void)codec;
    return usual_byte_at(v, lane);
}

INLINE float missing_factor(lq_codec codec) {
    (void)codec;
    return 1;
}

INLINE vf step_scales(lq_codec codec, const float *scales, const uint16_t *block_of) {
    (void)codec;
    return f32_splat(scales[*block_of]);
}
#endif

#endif
