/* codecs/scrambled.h for AVX2 and AVX-512. */
#ifndef LQ_CODECS_X86_SCRAMBLED_H
#define LQ_CODECS_X86_SCRAMBLED_H

#include "codecs/steps.h"

typedef enum {
    AS_BF16,        /* by decode_to_bf16 */
    AS_F16,         /* x86 converts f16 at full speed, subnormals too */
    AS_INTEGERS,    /* int8 */
    BY_BYTE_TABLES, /* VBMI looks up both bf16 bytes of all 128 magnitudes */
    BY_VALUE_TABLE  /* one AVX-512 vector holds all 16 values of a 4-bit format */
} route;

INLINE route route_of(lq_type type) {
    if (type == LQ_INT8) return AS_INTEGERS;
    if (format_of(type).bits == 4) return LANES == 16 ? BY_VALUE_TABLE : AS_BF16;
#if defined(LQ_VBMI)
    return BY_BYTE_TABLES;
#else
    return type == LQ_HIF8 ? AS_BF16 : AS_F16;
#endif
}

/* Gives the even codes, and the odd ones. e5m2 is an f16's high byte. With its sign repeated and
 * the copy cleared, e4m3 is an f16 that is 2^8 too small, unless it is NaN. */
INLINE shorts read_as_f16(lq_type type, decoder *state, vi codes) {
#if defined(LQ_AVX512)
    /* Each half must hold some of the first 32 columns, and some of the second. */
    codes = _mm512_shuffle_i32x4(codes, codes, _MM_SHUFFLE(3, 1, 2, 0));
#endif
    if (type == LQ_E5M2) return (shorts){{u16_shift_left(codes, 8), codes & u16_splat(0xFF00)}};
    state->watch = u8_max(state->watch, codes | u8_splat(0x80));
    vi even = MM(maddubs_epi16)(u16_splat(0x80), codes), odd = i16_shift_right(codes, 1);
    return (shorts){{even & u16_splat(0xBF80), odd & u16_splat(0xBF80)}};
}

INLINE vf widen_f16_half(vi values, int half) {
    half_vi halves[2];
    memcpy(halves, &values, sizeof halves);
    return MM(cvtph_ps)(halves[half]);
}

#if defined(LQ_VBMI)
INLINE void make_byte_tables(decoder *state) {
    const vi low_bytes = u8_add(u8_ramp(), u8_ramp());
    UNROLLED_FOR (int64_t i = 0; i < 2; i++) {
        const shorts values = load_shorts((const uint8_t *)(state->values + i * BATCH));
        state->tables[i] = lookup128(values, low_bytes);
        state->tables[2 + i] = lookup128(values, low_bytes | u8_splat(1));
    }
}

INLINE shorts read_by_byte_tables(lq_type type, decoder *state, vi codes) {
    /* hif8's NaN would pass for -0. */
    if (type == LQ_HIF8) state->watch = u8_max(state->watch, codes ^ u8_splat(0x7F));
    vi low = _mm512_permutex2var_epi8(state->tables[0], codes, state->tables[1]);
    vi high = _mm512_permutex2var_epi8(state->tables[2], codes, state->tables[3]);
    return interleave(low, high | (codes & u8_splat(0x80)));
}
#endif

INLINE decoder make_decoder(lq_type type, const uint16_t *values) {
    decoder state = {.values = values};
    if (route_of(type) == BY_VALUE_TABLE) state.tables[0] = (vi)load_bf16(base_values(type));
#if defined(LQ_VBMI)
    if (route_of(type) == BY_BYTE_TABLES) make_byte_tables(&state);
#endif
    return state;
}

INLINE shorts read_batch(lq_type type, decoder *state, const uint8_t *source, int half) {
    const vi codes = vi_load(source);
    switch (route_of(type)) {
    case AS_F16: return read_as_f16(type, state, codes);
    case AS_INTEGERS:
        return (shorts){{MM(maddubs_epi16)(u16_splat(1), codes), i16_shift_right(codes, 8)}};
    case BY_VALUE_TABLE: return (shorts){{i32_shift_right(codes, 4 * half), vi_zero()}};
#if defined(LQ_VBMI)
    case BY_BYTE_TABLES: return read_by_byte_tables(type, state, codes);
#endif
    default: return decode_to_bf16(type, codes_of_batch(type, source, half));
    }
}

INLINE vf weights_at(lq_type type, const decoder *state, shorts batch, const uint8_t *source,
                     int v) {
    (void)state, (void)source;
    switch (route_of(type)) {
    case AS_F16: return widen_f16_half(batch.v[v % 2], v / 2);
#if defined(LQ_AVX512)
    case AS_INTEGERS:
        if (v < 2) return MM(cvtepi32_ps)(MM(madd_epi16)(batch.v[v], i32_splat(1)));
        return MM(cvtepi32_ps)(i32_shift_right(batch.v[v - 2], 16));
    case BY_VALUE_TABLE: /* the look-up reads only a lane's low four bits */
        return _mm512_permutexvar_ps(i32_shift_right(batch.v[0], 8 * v), (vf)state->tables[0]);
#else
    case AS_INTEGERS: return load_int8(source).v[v];
#endif
    default: return widen_bf16(batch).v[v];
    }
}

INLINE int byte_at(lq_type type, int v, int lane) {
    switch (route_of(type)) {
    case AS_F16: return lane / 8 * 32 + v / 2 * 16 + lane % 8 * 2 + v % 2;
    case AS_INTEGERS: return LANES == 16 ? 4 * lane + v : v * LANES + lane;
    case BY_VALUE_TABLE: return 4 * lane + v;
    default: return usual_byte_at(v, lane);
    }
}

INLINE float missing_factor(lq_type type) {
    return route_of(type) == AS_F16 && type == LQ_E4M3 ? 0x1p8F : 1;
}

#endif
