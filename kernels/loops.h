/* The list of compiled loops. Each is a function named like ENCODE_BY_BLOCK_BF16_E4M3. */
#ifndef LQ_KERNELS_LOOPS_H
#define LQ_KERNELS_LOOPS_H

#include "kernels/walk.h"

// clang-format off
#define TO_FLOATS(X, ...) X(__VA_ARGS__, F32) X(__VA_ARGS__, F16) X(__VA_ARGS__, BF16)
#define TO_CODES(X, ...) X(__VA_ARGS__, E4M3) X(__VA_ARGS__, E5M2) X(__VA_ARGS__, HIF8) \
                         X(__VA_ARGS__, HYBRID) X(__VA_ARGS__, INT8) X(__VA_ARGS__, INT4)

#define FROM_FLOAT(X, from)                                                  \
    TO_FLOATS(X, ENCODE, BY_BLOCK, from)                                      \
    X(ENCODE, BY_BLOCK, from, E2M1) X(ENCODE, BY_ELEMENT, from, E2M1)         \
    TO_CODES(X, ENCODE, BY_BLOCK, from) TO_CODES(X, ENCODE, BY_ELEMENT, from) \
    TO_CODES(X, DIVIDE, BY_BLOCK, from) TO_CODES(X, DIVIDE, BY_ELEMENT, from)

#define FROM_CODE(X, from) TO_FLOATS(X, DECODE, BY_BLOCK, from) TO_FLOATS(X, DECODE, BY_ELEMENT, from)

#define AMCT(X, type) X(AMCT_QUANT, BY_BLOCK, type, type) \
                      X(AMCT_DEQUANT, BY_BLOCK, type, type) X(AMCT_DEQUANT, BY_ELEMENT, type, type)

#define BY_TABLE(X)                                                                   \
    X(TABLE_ENCODE, BY_BLOCK, BF16, E4M3) X(TABLE_ENCODE, BY_BLOCK, BF16, E5M2)       \
    X(TABLE_ENCODE, BY_BLOCK, BF16, E2M1) X(TABLE_DECODE, BY_BLOCK, E4M3, BF16)       \
    X(TABLE_DECODE, BY_BLOCK, E5M2, BF16) X(TABLE_DECODE, BY_BLOCK, HIF8, BF16)       \
    X(TABLE_DECODE, BY_BLOCK, INT4, BF16) /* serves every 4-bit format and 16-bit result */

#if defined(LQ_AVX512) && defined(__AVX512VBMI__)
#define TABLE_LOOPS(X) BY_TABLE(X) X(TABLE_ENCODE, BY_BLOCK, BF16, HIF8) X(TABLE_ENCODE, BY_BLOCK, BF16, HYBRID)
#elif HAS_LOOKUP
#define TABLE_LOOPS(X) BY_TABLE(X)
#else
#define TABLE_LOOPS(X)
#endif

#define ALL_LOOPS(X)                                                                   \
    FROM_FLOAT(X, F32) FROM_FLOAT(X, F16) FROM_FLOAT(X, BF16)                          \
    X(ENCODE, BY_BLOCK, F16, HYBRID_F16) X(ENCODE, BY_BLOCK, BF16, HYBRID_BF16)        \
    FROM_CODE(X, E4M3) FROM_CODE(X, E5M2) FROM_CODE(X, HIF8) FROM_CODE(X, E2M1)        \
    FROM_CODE(X, INT8) FROM_CODE(X, INT4) TO_FLOATS(X, DECODE, BY_BLOCK, E8M0)         \
    AMCT(X, F16) AMCT(X, F32) AMCT(X, F64) X(ENCODE, BY_BLOCK, F64, F64)               \
    X(DECODE, BY_BLOCK, INT8, F64) X(DECODE, BY_ELEMENT, INT8, F64) TABLE_LOOPS(X)
// clang-format on

#define DEFINE_LOOP(how, per, from, to)                                                 \
    static void how##_##per##_##from##_##to(const lq_tile *tile, const operands *ops) { \
        walk(METHOD_##how, per, CODEC_##from, CODEC_##to, tile, ops);                   \
    }
ALL_LOOPS(DEFINE_LOOP)

#define LOOP_KEY(how, per, from, to) \
    ((((how) * 2 + (per)) * CODEC_COUNT + (from)) * CODEC_COUNT + (to))
#define LOOP_CASE(how, per, from, to) \
    case LOOP_KEY(METHOD_##how, per, CODEC_##from, CODEC_##to): return how##_##per##_##from##_##to;

static loop *find_loop(method how, granularity per, lq_codec from, lq_codec to) {
    switch (LOOP_KEY(how, per, from, to)) {
        ALL_LOOPS(LOOP_CASE)
    default: __builtin_unreachable();
    }
}

#endif
