/* GGUF's block types, an element at a time. Nothing here comes from codecs/. */
#ifndef TESTS_GGUF_H
#define TESTS_GGUF_H

#include "lanequant.h"

#define GGUF_TYPES                                                                            \
    LQ_Q4_0, LQ_Q4_1, LQ_Q5_0, LQ_Q5_1, LQ_Q8_0, LQ_Q2_K, LQ_Q3_K, LQ_Q4_K, LQ_Q5_K, LQ_Q6_K, \
        LQ_IQ4_NL, LQ_IQ4_XS, LQ_GGUF_MXFP4, LQ_GGUF_NVFP4

static inline bool is_gguf(lq_type type) { return type >= LQ_Q4_0 && type <= LQ_GGUF_NVFP4; }

typedef struct gguf_block {
    int elements, bytes;
    int d_at, min_at; /* its f16 factors, or -1. The FP4 types start with scales of one byte. */
} gguf_block;

gguf_block gguf_block_of(lq_type type);

/* An element is the sum of these, and each is exact unless it overflows. */
typedef struct gguf_terms {
    float scaled, shift;
} gguf_terms;

gguf_terms gguf_element(lq_type type, const uint8_t *blocks, int64_t index);

#endif
