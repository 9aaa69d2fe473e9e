/* The decoders of kernels/matrix/weights.h for AVX-512. */
#ifndef LQ_KERNELS_MATRIX_WEIGHTS_AVX512_H
#define LQ_KERNELS_MATRIX_WEIGHTS_AVX512_H

#include "kernels/matrix/weights_f16.h"

#if defined(__AVX512VBMI__)
INLINE bool goes_through_f16(lq_codec codec) {
    (void)codec;
    return false;
}

/* Tables of the low and the high bf16 bytes of all 128 magnitudes. */
INLINE void tabulate_bytes(lq_codec codec, decoder *state) {
    vi ramp =
        gather_from_words(pack_unsigned((words){{u16_ramp(), u16_add(u16_ramp(), u16_splat(32))}}));
    UNROLLED for (int i = 0; i < 2; i++) {
        words values = decode_to_bf16(codec, u8_add(ramp, u8_splat(64 * i)));
        vi low = u16_splat(0xFF);
        state->tables[i] = pack_unsigned((words){{values.v[0] & low, values.v[1] & low}});
        state->tables[2 + i] = pack_unsigned(
            (words){{u16_shift_right(values.v[0], 8), u16_shift_right(values.v[1], 8)}});
    }
}

INLINE words read_bytes(lq_codec codec, decoder *state, const uint8_t *source) {
    vi codes = spread_for_floats(vi_load(source));
    /* hif8's NaN looks like -0. */
    if (codec == CODEC_HIF8) state->watch = u8_max(state->watch, codes ^ u8_splat(0x7F));
    vi low = _mm512_permutex2var_epi8(state->tables[0], codes, state->tables[1]);
    vi high = _mm512_permutex2var_epi8(state->tables[2], codes, state->tables[3]);
    return interleave(low, high | (codes & u8_splat(0x80)));
}
#else
INLINE bool goes_through_f16(lq_codec codec) { return codec == CODEC_E4M3 || codec == CODEC_E5M2; }

INLINE void tabulate_bytes(lq_codec codec, decoder *state) { (void)codec, (void)state; }

INLINE words read_bytes(lq_codec codec, decoder *state, const uint8_t *source) {
    return goes_through_f16(codec) ? read_as_f16(codec, state, source)
                                   : read_as_bf16(codec, source);
}
#endif

INLINE decoder make_decoder(lq_codec codec) {
    decoder state = {.watch = vi_zero()};
    if (format_of(codec).bits == 4)
        state.tables[0] = (vi)load_bf16(base_values(codec));
    else
        tabulate_bytes(codec, &state);
    return state;
}

INLINE words read_weights(lq_codec codec, decoder *state, const uint8_t *source) {
    if (format_of(codec).bits == 8) return read_bytes(codec, state, source);
    return (words){{table16(source), table16(source + FLOAT_RUN / 2)}};
}

INLINE vf weights_at(lq_codec codec, const decoder *state, words batch, int v) {
    if (format_of(codec).bits == 4) {
        /* Each quarter holds all 32 codes, and shifts its own down. The look-up reads four bits. */
        vi shifts = _mm512_setr_epi32(0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12);
        vi codes = _mm512_srlv_epi32(batch.v[v / 2], i32_add(shifts, i32_splat(v % 2 * 16)));
        return _mm512_permutexvar_ps(codes, (vf)state->tables[0]);
    }
    if (!goes_through_f16(codec)) return widen_bf16(batch).v[v];
    vi halves = batch.v[v % 2];
    return _mm512_cvtph_ps(v < 2 ? _mm512_castsi512_si256(halves)
                                 : _mm512_extracti64x4_epi64(halves, 1));
}

INLINE int column_at(lq_codec codec, int i) {
    if (format_of(codec).bits == 4) return i % 4 * 8 + i / 4;
    return goes_through_f16(codec) ? evens_first(i, FLOAT_RUN) : i;
}

INLINE float missing_factor(lq_codec codec) {
    return goes_through_f16(codec) ? missing_f16_factor(codec) : 1;
}

#endif
