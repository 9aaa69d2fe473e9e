/* The row decoders' second pass, which turns a step of a row into words. */
#ifndef LQ_KERNELS_ATTENTION_WORDS_H
#define LQ_KERNELS_ATTENTION_WORDS_H

#include "codecs/float_vector.h"
#include "kernels/attention/columns.h"
#include "simd/transpose.h"

typedef struct {
    vi v[MOST_STEP_VECTORS];
} step_words;

INLINE vi factor_of(column c, int64_t row, int64_t block) {
    return i32_load_splat((const uint8_t *)(c.factors + block * BLOCK_ROWS + row));
}

/* A step of floats is two vectors, with the words in the low halves of their lanes. */
INLINE step_words float_words(lq_type type, column c, int64_t offset, int64_t row, int64_t at) {
    step_words words;
    const vi padded = load_stored(type, c, offset, at);
    const uint8_t *source = c.is_whole ? stored_at(type, c, offset, at) : (const uint8_t *)&padded;
    UNROLLED_FOR (int64_t i = 0; i < 2; i++) {
        vf values;
        if (type == LQ_F32)
            values = (vf)load_stored(type, c, offset, at + i * LANES);
        else
            values = load_float_vector(type, source + i * VECTOR_BYTES / 2);
        words.v[i] = round_to_low_words(values, (vf)factor_of(c, row, 0));
    }
    return words;
}

#if HAS_LOOKUP
/* The significand, as a high byte, is multiplied by 2^exponent / 2^15. That power is looked up a
 * byte at a time, and a negative exponent looks up 0. So 120 with the exponent 13 gives
 * 120 * 2^8 * 2^13 / 2^15, which is 7680. */
INLINE step_words float8_words(column c, int64_t row, int64_t at) {
    static const uint8_t low_bytes[16] = {1, 2, 4, 8, 16, 32, 64, 128};
    static const uint8_t high_bytes[16] = {[8] = 1, 2, 4, 8, 16, 32};
    const vi *staged = words_at(c, row, at);
    const vi exponents = u8_add(staged[BLOCK_ROWS], factor_of(c, row, 0));
    const shorts significands = interleave(vi_zero(), staged[0]);
    const shorts powers = interleave(lookup16(table16(low_bytes), exponents),
                                     lookup16(table16(high_bytes), exponents));
    return (step_words){{i16_multiply_fraction(significands.v[0], powers.v[0]),
                         i16_multiply_fraction(significands.v[1], powers.v[1])}};
}
#else
INLINE step_words float8_words(column c, int64_t row, int64_t at) {
    step_words words;
    UNROLLED_FOR (int64_t i = 0; i < 2; i++) {
        const vi staged = *words_at(c, row, at + i * WORDS);
        const floats values = widen_bf16((shorts){{staged, staged}});
        const vf factor = (vf)factor_of(c, row, 0);
        words.v[i] = low_words_in_order(round_to_low_words(values.v[0], factor),
                                        round_to_low_words(values.v[1], factor));
    }
    return words;
}
#endif

/* With the code at the top of its word, the product is within the factor: Q8_0's code 64 is a half,
 * so the factor 8000 gives 4000. */
INLINE step_words gguf_words(lq_type type, column c, int64_t offset, int64_t row, int64_t at) {
    const uint8_t *codes = stored_at(type, c, offset, at) + GGUF_CODES_AT;
    step_words words;
    UNROLLED_FOR (int64_t i = 0; i < step_vectors(type); i++) {
        if (type == LQ_Q8_0)
            words.v[i] = load_high_bytes(codes + i * WORDS);
        else
            words.v[i] = load_centred_nibbles(codes, i * WORDS);
        words.v[i] = i16_multiply_fraction(words.v[i], factor_of(c, row, at / GGUF_BLOCK));
    }
    return words;
}

INLINE step_words int8_words(column c, int64_t offset, int64_t at) {
    const shorts high =
        interleave(vi_zero(), spread_for_shorts(load_stored(LQ_INT8, c, offset, at)));
    return (step_words){
        {i16_shift_right(high.v[0], 8 - INT8_SHIFT), i16_shift_right(high.v[1], 8 - INT8_SHIFT)}};
}

INLINE step_words words_of(lq_type type, column c, int64_t offset, int64_t row, int64_t at) {
    if (!type) return (step_words){{*words_at(c, row, at)}};
    if (is_float(type)) return float_words(type, c, offset, row, at);
    if (is_gguf(type)) return gguf_words(type, c, offset, row, at);
    if (is_float8(type)) return float8_words(c, row, at);
    return int8_words(c, offset, at);
}

/* Vector i of a step of one row. */
INLINE vi in_order(lq_type type, step_words words, int64_t i) {
    if (is_float(type)) return low_words_in_order(words.v[0], words.v[1]);
    return words.v[i];
}

/* The first or second half of vector i of a step, with the words of two rows in pairs. */
INLINE vi paired(lq_type type, step_words a, step_words b, int64_t i, int64_t half) {
    if (!type && half) return b.v[i]; /* they were stored in pairs */
    if (!type) return a.v[i];
    if (is_float(type)) return join_low_words(a.v[half], b.v[half]);
    return zip_units(2, a.v[i], b.v[i], half);
}

#endif
