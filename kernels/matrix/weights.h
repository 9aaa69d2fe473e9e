/* Decodes a batch of weights into registers, for products with few rows. That costs more than the
 * multiplying does, and a sum doesn't care about order, so these decoders go beyond the
 * vocabulary's: they may scramble each FLOAT_RUN weights, be off by a constant factor, and only
 * watch out for NaN.
 *
 * There are two stages, so that several rows fit in registers: read_weights gives two vectors, from
 * which weights_at takes each of the four vectors of f32. */
#ifndef LQ_KERNELS_MATRIX_WEIGHTS_H
#define LQ_KERNELS_MATRIX_WEIGHTS_H

#include "codecs/vector.h"
#include "kernels/matrix/table.h"

typedef struct {
    vi tables[4];
    vi watch; /* a byte is FF once a NaN has gone by unseen */
} decoder;

/* The vocabulary's way, in order. */
INLINE words read_as_bf16(lq_codec codec, const uint8_t *source) {
    return decode_to_bf16(codec, spread_for_floats(load_codes(codec, source)));
}

/* Each back end provides
 *
 *   make_decoder(codec), read_weights(codec, decoder, source), weights_at(codec, decoder, words, v)
 *   column_at(codec, i)     where in its run the i-th decoded weight is stored
 *   missing_factor(codec)   what the decoded weights must still be multiplied by */
#if defined(LQ_AVX512)
#include "kernels/matrix/weights_avx512.h"
#elif defined(LQ_AVX2)
#include "kernels/matrix/weights_avx2.h"
#else

INLINE decoder make_decoder(lq_codec codec) {
    (void)codec;
    return (decoder){.watch = vi_zero()};
}

INLINE words read_weights(lq_codec codec, decoder *state, const uint8_t *source) {
    (void)state;
    return read_as_bf16(codec, source);
}

INLINE vf weights_at(lq_codec codec, const decoder *state, words batch, int v) {
    (void)codec, (void)state;
    return widen_bf16(batch).v[v];
}

INLINE int column_at(lq_codec codec, int i) {
    (void)codec;
    return i;
}

INLINE float missing_factor(lq_codec codec) {
    (void)codec;
    return 1;
}
#endif

#endif
