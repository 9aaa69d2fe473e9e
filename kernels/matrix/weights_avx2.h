/* The decoders of kernels/matrix/weights.h for AVX2. */
#ifndef LQ_KERNELS_MATRIX_WEIGHTS_AVX2_H
#define LQ_KERNELS_MATRIX_WEIGHTS_AVX2_H

#include "kernels/matrix/weights_f16.h"

INLINE bool goes_through_f16(lq_codec codec) { return codec == CODEC_E4M3 || codec == CODEC_E5M2; }

INLINE decoder make_decoder(lq_codec codec) {
    result_table table = load_result_table(base_values(codec));
    return (decoder){{table.low, table.high}, vi_zero()};
}

INLINE words read_weights(lq_codec codec, decoder *state, const uint8_t *source) {
    if (goes_through_f16(codec)) return read_as_f16(codec, state, source);
    if (format_of(codec).bits == 8) return read_as_bf16(codec, source);
    /* The first half of the vector takes the low nibbles, and the second half the high ones. */
    vi codes = _mm256_srlv_epi32(table16(source), _mm256_setr_epi32(0, 0, 0, 0, 4, 4, 4, 4)) &
               u8_splat(0x0F);
    return interleave(lookup16(state->tables[0], codes), lookup16(state->tables[1], codes));
}

INLINE vf weights_at(lq_codec codec, const decoder *state, words batch, int v) {
    (void)state;
    if (!goes_through_f16(codec)) return widen_bf16(batch).v[v];
    vi halves = batch.v[v % 2];
    return _mm256_cvtph_ps(v < 2 ? _mm256_castsi256_si128(halves)
                                 : _mm256_extracti128_si256(halves, 1));
}

INLINE int column_at(lq_codec codec, int i) {
    if (goes_through_f16(codec)) return evens_first(i, 2 * LANES);
    return format_of(codec).bits == 4 ? evens_first(i, LANES) : i;
}

INLINE float missing_factor(lq_codec codec) { return missing_f16_factor(codec); }

#endif
