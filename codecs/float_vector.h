/* Loading one vector of floats, for loops that step by less than a batch. */
#ifndef LQ_CODECS_FLOAT_VECTOR_H
#define LQ_CODECS_FLOAT_VECTOR_H

#include "codecs/vector.h"

/* LANES elements of f32, f16 or bf16. */
INLINE vf load_float_vector(lq_type type, const uint8_t *source) {
    if (type == LQ_F32) return f32_load(source);
#if defined(LQ_AVX2) || defined(LQ_AVX512)
    return type == LQ_BF16 ? load_bf16(source) : MM(cvtph_ps)(load_half(source));
#else
    /* A batch is only two vectors here, and the compiler drops the work on the rest. */
    typedef uint64_t halves __attribute__((vector_size(VECTOR_BYTES)));
    uint64_t four;
    memcpy(&four, source, sizeof four);
    const halves batch[2] = {{four, 0}};
    return load_floats(type, (const uint8_t *)batch).v[0];
#endif
}

#endif
