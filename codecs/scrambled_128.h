/* codecs/scrambled.h for NEON and the portable back end. These keep the order within a batch. */
#ifndef LQ_CODECS_SCRAMBLED_128_H
#define LQ_CODECS_SCRAMBLED_128_H

#include "codecs/steps.h"

#if defined(LQ_NEON)
/* A normal e4m3 code becomes a bf16 by moving its bits and adding a bias. Adding 1 brings NaN next
 * to the subnormals, and tbx then replaces the 16 least, which are NaN and the codes up to 14. */
INLINE shorts read_e4m3(vi codes) {
    static const uint8_t high_bytes[16] = {60, 61, 62, 63, 64, 65, 66, 67,
                                           60, 61, 62, 63, 64, 65, 66, 67};
    const result_table least = load_result_table(base_values(LQ_E4M3));
    const vi nan = u8_splat(0xFF), index = u8_add(codes, u8_splat(1)) & u8_splat(0x7F);
    vi low = vqtbx1q_u8(vshlq_n_u8(codes, 4), vextq_u8(nan, least.low, 15), index);
    vi high = vqtbx1q_u8(lookup16(table16(high_bytes), u8_shift_right(codes, 4)),
                         vextq_u8(nan, least.high, 15), index);
    return interleave(low, vi_select(u8_splat(0x80), codes, high));
}

INLINE shorts read_batch(lq_type type, decoder *state, const uint8_t *source, int half) {
    (void)state;
    switch (type) {
    case LQ_INT8: return (shorts){0};
    case LQ_E4M3: return read_e4m3(vi_load(source));
    case LQ_E5M2: return interleave(vi_zero(), vi_load(source)); /* an f16's high byte */
    default: return decode_to_bf16(type, codes_of_batch(type, source, half));
    }
}

INLINE vf widen_weights(lq_type type, shorts batch, int v) {
    if (type == LQ_E5M2) return load_floats(LQ_F16, (const uint8_t *)&batch).v[v];
    return widen_bf16(batch).v[v];
}

#else
/* hif8 takes more arithmetic than 16 scalar look-ups do. */
INLINE vi look_up_eight(const uint16_t *values, const uint8_t *codes) {
    typedef uint16_t lanes __attribute__((vector_size(VECTOR_BYTES)));
    lanes found = {0};
    UNROLLED_FOR (int i = 0; i < 8; i++) found[i] = values[codes[i]];
    return (vi)found;
}

INLINE shorts read_batch(lq_type type, decoder *state, const uint8_t *source, int half) {
    switch (type) {
    case LQ_INT8: return (shorts){0};
    case LQ_HIF8:
        return (shorts){
            {look_up_eight(state->values, source), look_up_eight(state->values, source + 8)}};
    case LQ_INT4: /* each code goes to the top of its lane */
        return interleave(vi_zero(), u16_shift_left(vi_load(source), half ? 0 : 4));
    default: return decode_to_bf16(type, codes_of_batch(type, source, half));
    }
}

INLINE vf widen_weights(lq_type type, shorts batch, int v) {
    const vf widened = widen_bf16(batch).v[v];
    if (type == LQ_INT4) return MM(cvtepi32_ps)(i32_shift_right((vi)widened, 28));
    return widened;
}
#endif

INLINE decoder make_decoder(lq_type type, const uint16_t *values) {
    (void)type;
    return (decoder){.values = values};
}

INLINE vf weights_at(lq_type type, const decoder *state, shorts batch, const uint8_t *source,
                     int v) {
    (void)state;
    if (type == LQ_INT8) return load_int8(source).v[v];
    return widen_weights(type, batch, v);
}

INLINE int byte_at(lq_type type, int v, int lane) {
    (void)type;
    return usual_byte_at(v, lane);
}

INLINE float missing_factor(lq_type type) {
    (void)type;
    return 1;
}

#endif
