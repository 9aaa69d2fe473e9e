/* What each format is, for scalar and vector code alike. */
#ifndef LQ_CODECS_FORMATS_H
#define LQ_CODECS_FORMATS_H

#include "lanequant.h"
#include "simd/compiler.h"

/* The formats of one family share their encoder and decoder. */
typedef enum lq_family {
    FAMILY_NONE,      /* never converted in f32 lanes: f64, and the wide integers */
    FAMILY_FLOAT,     /* what operators take and give as plain numbers */
    FAMILY_MINIFLOAT, /* a sign, an exponent and a mantissa of fixed widths, in a byte or less */
    FAMILY_HIF8,
    FAMILY_INTEGER,
    FAMILY_EXPONENT, /* a power of two, without sign or mantissa */
    FAMILY_GGUF      /* blocks that hold their own scales */
} lq_family;

typedef struct lq_format {
    char name[11];
    char ascend_number[3]; /* or empty */
    lq_family family;
    int bits;
    int mantissa_bits; /* at most, for hif8 */
    int bias;
    float largest; /* finite value, of the formats that are quantised to */
    int largest_code;
    int overflow_code; /* for a cast that doesn't saturate */
    int nan_code;
    int block_elements, block_bytes; /* of GGUF's types, which have no `bits` */
} lq_format;

// clang-format off
#define FORMATS(X)                                                                               \
    X(LQ_F32, "f32", "0", FAMILY_FLOAT, .bits = 32, .mantissa_bits = 23, .bias = 127)            \
    X(LQ_F16, "f16", "1", FAMILY_FLOAT, .bits = 16, .mantissa_bits = 10, .bias = 15)             \
    X(LQ_BF16, "bf16", "27", FAMILY_FLOAT, .bits = 16, .mantissa_bits = 7, .bias = 127)          \
    X(LQ_F64, "f64", "", FAMILY_NONE, .bits = 64)                                                \
    X(LQ_E4M3, "e4m3", "36", FAMILY_MINIFLOAT, .bits = 8, .mantissa_bits = 3, .bias = 7,         \
      .largest = 448, .largest_code = 0x7E, .overflow_code = 0x7F, .nan_code = 0x7F)             \
    X(LQ_E5M2, "e5m2", "35", FAMILY_MINIFLOAT, .bits = 8, .mantissa_bits = 2, .bias = 15,        \
      .largest = 57344, .largest_code = 0x7B, .overflow_code = 0x7C, .nan_code = 0x7F)           \
    X(LQ_HIF8, "hif8", "34", FAMILY_HIF8, .bits = 8, .mantissa_bits = 3,                         \
      .largest = 32768, .largest_code = 0x6E, .overflow_code = 0x6F, .nan_code = 0x80)           \
    X(LQ_E2M1, "e2m1", "40", FAMILY_MINIFLOAT, .bits = 4, .mantissa_bits = 1, .bias = 1,         \
      .largest = 6, .largest_code = 0x07, .overflow_code = 0x07, .nan_code = 0)                  \
    X(LQ_E8M0, "e8m0", "37", FAMILY_EXPONENT, .bits = 8, .bias = 127)                            \
    X(LQ_INT8, "int8", "2", FAMILY_INTEGER, .bits = 8, .largest = 127)                           \
    X(LQ_INT4, "int4", "29", FAMILY_INTEGER, .bits = 4, .largest = 7)                            \
    X(LQ_INT32, "int32", "", FAMILY_NONE, .bits = 32)                                            \
    X(LQ_INT64, "int64", "", FAMILY_NONE, .bits = 64)                                            \
    X(LQ_UINT64, "uint64", "", FAMILY_NONE, .bits = 64)                                          \
    X(LQ_Q4_0, "q4_0", "", FAMILY_GGUF, .block_elements = 32, .block_bytes = 18)                 \
    X(LQ_Q4_1, "q4_1", "", FAMILY_GGUF, .block_elements = 32, .block_bytes = 20)                 \
    X(LQ_Q5_0, "q5_0", "", FAMILY_GGUF, .block_elements = 32, .block_bytes = 22)                 \
    X(LQ_Q5_1, "q5_1", "", FAMILY_GGUF, .block_elements = 32, .block_bytes = 24)                 \
    X(LQ_Q8_0, "q8_0", "", FAMILY_GGUF, .block_elements = 32, .block_bytes = 34)                 \
    X(LQ_Q2_K, "q2_k", "", FAMILY_GGUF, .block_elements = 256, .block_bytes = 84)                \
    X(LQ_Q3_K, "q3_k", "", FAMILY_GGUF, .block_elements = 256, .block_bytes = 110)               \
    X(LQ_Q4_K, "q4_k", "", FAMILY_GGUF, .block_elements = 256, .block_bytes = 144)               \
    X(LQ_Q5_K, "q5_k", "", FAMILY_GGUF, .block_elements = 256, .block_bytes = 176)               \
    X(LQ_Q6_K, "q6_k", "", FAMILY_GGUF, .block_elements = 256, .block_bytes = 210)               \
    X(LQ_IQ4_NL, "iq4_nl", "", FAMILY_GGUF, .block_elements = 32, .block_bytes = 18)             \
    X(LQ_IQ4_XS, "iq4_xs", "", FAMILY_GGUF, .block_elements = 256, .block_bytes = 136)           \
    X(LQ_GGUF_MXFP4, "gguf_mxfp4", "", FAMILY_GGUF, .block_elements = 32, .block_bytes = 17)     \
    X(LQ_GGUF_NVFP4, "gguf_nvfp4", "", FAMILY_GGUF, .block_elements = 64, .block_bytes = 36)
// clang-format on

#define FORMAT_CASE(type, ...) case type:
#define FORMAT_ENTRY(type, ...) [type] = {__VA_ARGS__},

/* The library is built with -Werror=switch, so an lq_type that FORMATS lacks doesn't compile. */
static inline bool is_type(lq_type type) {
    switch (type) {
        FORMATS(FORMAT_CASE)
        return true;
    case LQ_NO_TYPE: break;
    }
    return false;
}

static const lq_format all_formats[] = {FORMATS(FORMAT_ENTRY)};
enum { TYPE_COUNT = sizeof all_formats / sizeof *all_formats };

INLINE lq_format format_of(lq_type type) { return all_formats[type]; }

INLINE bool is_float(lq_type type) { return all_formats[type].family == FAMILY_FLOAT; }

INLINE bool is_integer(lq_type type) { return all_formats[type].family == FAMILY_INTEGER; }

INLINE bool is_gguf(lq_type type) { return all_formats[type].family == FAMILY_GGUF; }

/* `count` is even for the 4-bit formats. GGUF's types need stored_bytes instead. */
INLINE int64_t bytes_of(lq_type type, int64_t count) {
    int bits = all_formats[type].bits;
    return bits == 4 ? count >> 1 : count * (bits >> 3);
}

/* The fewest elements that can be stored. It is a power of two. */
INLINE int block_elements_of(lq_type type) {
    return is_gguf(type) ? all_formats[type].block_elements : all_formats[type].bits == 4 ? 2 : 1;
}

/* bytes_of, for any type. `count` is whole blocks. */
INLINE int64_t stored_bytes(lq_type type, int64_t count) {
    if (!is_gguf(type)) return bytes_of(type, count);
    return (count >> __builtin_ctz(block_elements_of(type))) * all_formats[type].block_bytes;
}

/* How a value that lies between two codes is given one. Only hif8 has a choice. */
typedef enum lq_rounding {
    ROUND_NEAREST,    /* ties go to even, or in hif8 away from zero */
    ROUND_HYBRID,     /* by a threshold that is taken from the f32's low bits */
    ROUND_HYBRID_F16, /* by the threshold of a cast from f16 */
    ROUND_HYBRID_BF16 /* by that of a cast from bf16 */
} lq_rounding;

/* Ends a function that has a case for only some formats. Loops are compiled with their formats as
 * constants, so one that asks for any other format doesn't compile. */
#if !defined(LQ_SANITIZED) && __has_attribute(error)
__attribute__((error("this format has no case here"))) void lq_missing_case(void);
#define MISSING_CASE(type) \
    ((__builtin_constant_p(type) ? lq_missing_case() : (void)0), __builtin_trap())
#else
#define MISSING_CASE(type) __builtin_trap()
#endif

#endif
