/* What each format is, for scalar and vector code alike. */
#ifndef LQ_CODECS_FORMATS_H
#define LQ_CODECS_FORMATS_H

#include "lanequant.h"

/* For code that takes a format as a parameter and must be compiled with it as a constant. */
#if defined(LQ_SANITIZED) /* where instrumenting every copy would take minutes */
#define INLINE static inline __attribute__((unused))
#else
#define INLINE static inline __attribute__((always_inline))
#endif

/* A way to read or write elements: each lq_type that holds data, and hif8's other roundings. */
typedef enum lq_codec {
    CODEC_F32 = LQ_F32,
    CODEC_F16 = LQ_F16,
    CODEC_BF16 = LQ_BF16,
    CODEC_F64 = LQ_F64,
    CODEC_E4M3 = LQ_E4M3,
    CODEC_E5M2 = LQ_E5M2,
    CODEC_HIF8 = LQ_HIF8,
    CODEC_E2M1 = LQ_E2M1,
    CODEC_E8M0 = LQ_E8M0,
    CODEC_INT8 = LQ_INT8,
    CODEC_INT4 = LQ_INT4,
    CODEC_HYBRID,      /* hif8 with a threshold from an f32's low bits */
    CODEC_HYBRID_F16,  /* hif8 with the threshold of a cast from f16 */
    CODEC_HYBRID_BF16, /* the same from bf16 */
    CODEC_COUNT
} lq_codec;

typedef struct lq_format {
    int bits;
    int mantissa_bits; /* at most, for hif8 */
    int bias;
    float largest;
    int largest_code;
    int nan_code;
} lq_format;

INLINE lq_format format_of(lq_codec codec) {
    static const lq_format formats[CODEC_COUNT] = {
        [CODEC_F32] = {.bits = 32, .mantissa_bits = 23, .bias = 127},
        [CODEC_F16] = {.bits = 16, .mantissa_bits = 10, .bias = 15},
        [CODEC_BF16] = {.bits = 16, .mantissa_bits = 7, .bias = 127},
        [CODEC_F64] = {.bits = 64},
        [CODEC_E4M3] = {8, 3, 7, 448, 0x7E, 0x7F},
        [CODEC_E5M2] = {8, 2, 15, 57344, 0x7B, 0x7F},
        [CODEC_HIF8] = {8, 3, 0, 32768, 0x6E, 0x80},
        [CODEC_HYBRID] = {8, 3, 0, 32768, 0x6E, 0x80},
        [CODEC_HYBRID_F16] = {8, 3, 0, 32768, 0x6E, 0x80},
        [CODEC_HYBRID_BF16] = {8, 3, 0, 32768, 0x6E, 0x80},
        [CODEC_E2M1] = {4, 1, 1, 6, 0x07, 0},
        [CODEC_E8M0] = {.bits = 8},
        [CODEC_INT8] = {.bits = 8, .largest = 127},
        [CODEC_INT4] = {.bits = 4, .largest = 7},
    };
    return formats[codec];
}

INLINE bool is_float(lq_codec codec) { return codec <= CODEC_BF16; }

INLINE bool is_hif8(lq_codec codec) { return codec == CODEC_HIF8 || codec >= CODEC_HYBRID; }

INLINE bool is_integer(lq_codec codec) { return codec == CODEC_INT8 || codec == CODEC_INT4; }

/* `count` is even for the 4-bit formats. */
INLINE int64_t bytes_of(lq_codec codec, int64_t count) {
    int bits = format_of(codec).bits;
    return bits == 4 ? count >> 1 : count * (bits >> 3);
}

#endif
