/* lanequant's names for ggml's types. */
#ifndef GGML_LANEQUANT_TYPES_H
#define GGML_LANEQUANT_TYPES_H

#include <ggml.h>
#include <lanequant.h>

static inline lq_type float_type(enum ggml_type type) {
    switch (type) {
    case GGML_TYPE_F32: return LQ_F32;
    case GGML_TYPE_F16: return LQ_F16;
    case GGML_TYPE_BF16: return LQ_BF16;
    default: return LQ_NO_TYPE;
    }
}

/* The types of the weights that we take. */
static inline lq_type quantised_type(enum ggml_type type) {
    switch (type) {
    case GGML_TYPE_Q4_0: return LQ_Q4_0;
    case GGML_TYPE_Q4_1: return LQ_Q4_1;
    case GGML_TYPE_Q5_0: return LQ_Q5_0;
    case GGML_TYPE_Q5_1: return LQ_Q5_1;
    case GGML_TYPE_Q8_0: return LQ_Q8_0;
    case GGML_TYPE_Q2_K: return LQ_Q2_K;
    case GGML_TYPE_Q3_K: return LQ_Q3_K;
    case GGML_TYPE_Q4_K: return LQ_Q4_K;
    case GGML_TYPE_Q5_K: return LQ_Q5_K;
    case GGML_TYPE_Q6_K: return LQ_Q6_K;
    case GGML_TYPE_IQ4_NL: return LQ_IQ4_NL;
    case GGML_TYPE_IQ4_XS: return LQ_IQ4_XS;
    case GGML_TYPE_MXFP4: return LQ_GGUF_MXFP4;
    case GGML_TYPE_NVFP4: return LQ_GGUF_NVFP4;
    case GGML_TYPE_F8_E4M3: return LQ_E4M3;
    default: return LQ_NO_TYPE;
    }
}

static inline lq_type type_in_lanequant(enum ggml_type type) {
    if (type == GGML_TYPE_I32) return LQ_INT32;
    return float_type(type) ? float_type(type) : quantised_type(type);
}

#endif
