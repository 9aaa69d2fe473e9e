/* What each code of each format means, by the plainest method. Nothing here comes from codecs/. */
#ifndef TESTS_FORMATS_H
#define TESTS_FORMATS_H

#include <string.h>

#include "lanequant.h"

#define FLOATS LQ_F32, LQ_F16, LQ_BF16
#define QUANTISED LQ_E4M3, LQ_E5M2, LQ_HIF8, LQ_E2M1, LQ_INT8, LQ_INT4

/* Hybrid rounding has a coarser form for casts from each 16-bit type. */
typedef enum rounding { NEAREST, HYBRID, HYBRID_FROM_F16, HYBRID_FROM_BF16 } rounding;

/* These take the types of 16 bits or fewer; only value_of takes e8m0. */
float value_of(lq_type type, uint32_t code);
uint32_t code_of(lq_type type, float value, rounding mode, bool saturate);
float largest_value(lq_type type);

static inline int bits_of(lq_type type) {
    switch (type) {
    case LQ_E2M1:
    case LQ_INT4: return 4;
    case LQ_F16:
    case LQ_BF16: return 16;
    case LQ_F32:
    case LQ_INT32: return 32;
    case LQ_F64:
    case LQ_INT64:
    case LQ_UINT64: return 64;
    default: return 8;
    }
}

static inline bool is_float(lq_type type) {
    return type == LQ_F32 || type == LQ_F16 || type == LQ_BF16;
}

static inline bool is_integer(lq_type type) { return type == LQ_INT8 || type == LQ_INT4; }

static inline bool is_fp8(lq_type type) {
    return type == LQ_E4M3 || type == LQ_E5M2 || type == LQ_HIF8;
}

static inline uint32_t f32_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float f32_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#endif
