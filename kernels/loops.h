/* The list of compiled loops. Each is a function, named like ENCODE_BY_BLOCK_BF16_E4M3 or
 * TABLE_BF16_E4M3. Few BY_ELEMENT loops are fused with a 16-bit float; the rest go through f32. */
#ifndef LQ_KERNELS_LOOPS_H
#define LQ_KERNELS_LOOPS_H

#include "kernels/walk.h"
#if HAS_LOOKUP
#include "kernels/table_walk.h"
#endif

// clang-format off
#define TO_FLOATS(X, ...) X(__VA_ARGS__, F32) X(__VA_ARGS__, F16) X(__VA_ARGS__, BF16)
#define TO_NEAREST(X, ...) \
    X(__VA_ARGS__, E4M3) X(__VA_ARGS__, E5M2) X(__VA_ARGS__, HIF8) X(__VA_ARGS__, INT8) \
    X(__VA_ARGS__, INT4)
#define TO_CODES(X, ...) TO_NEAREST(X, __VA_ARGS__) X(__VA_ARGS__, HYBRID)

#if defined(LQ_PORTABLE) /* which has no fused multiply-add */
#define DIVISIONS(X, from) TO_CODES(X, DIVIDE, BY_BLOCK, from)
#else
#define DIVISIONS(X, from) \
    TO_NEAREST(X, RECIPROCAL, BY_BLOCK, from) X(DIVIDE, BY_BLOCK, from, HYBRID)
#endif

#define FROM_FLOAT(X, from) \
    TO_FLOATS(X, ENCODE, BY_BLOCK, from) TO_CODES(X, ENCODE, BY_BLOCK, from) \
    X(ENCODE, BY_BLOCK, from, E2M1)
#define FROM_INTEGER(X, from) \
    TO_FLOATS(X, DECODE, BY_BLOCK, from) TO_FLOATS(X, DECODE, BY_ELEMENT, from)
#define FROM_MINIFLOAT(X, from) \
    TO_FLOATS(X, DECODE, BY_BLOCK, from) X(DECODE, BY_ELEMENT, from, F32)
#define AMCT(X, type) X(AMCT_QUANT, BY_BLOCK, type, type) \
                      X(AMCT_DEQUANT, BY_BLOCK, type, type) X(AMCT_DEQUANT, BY_ELEMENT, type, type)

#define COMMON_LOOPS(X)                                                                      \
    FROM_FLOAT(X, F32) FROM_FLOAT(X, F16) FROM_FLOAT(X, BF16)                                \
    TO_CODES(X, DIVIDE, BY_BLOCK, F32) DIVISIONS(X, F16) DIVISIONS(X, BF16)                  \
    X(ENCODE, BY_BLOCK, F16, HYBRID_F16) X(ENCODE, BY_BLOCK, BF16, HYBRID_BF16)              \
    TO_CODES(X, ENCODE, BY_ELEMENT, F32) X(ENCODE, BY_ELEMENT, F32, E2M1)                    \
    X(ENCODE, BY_ELEMENT, F16, INT8) X(ENCODE, BY_ELEMENT, BF16, INT8)                       \
    TO_CODES(X, DIVIDE, BY_ELEMENT, F32) X(DIVIDE, BY_ELEMENT, BF16, E4M3)                   \
    FROM_MINIFLOAT(X, E4M3) FROM_MINIFLOAT(X, E5M2) FROM_MINIFLOAT(X, HIF8)                  \
    FROM_MINIFLOAT(X, E2M1) TO_FLOATS(X, DECODE, BY_BLOCK, E8M0)                             \
    FROM_INTEGER(X, INT8) FROM_INTEGER(X, INT4)                                              \
    AMCT(X, F16) AMCT(X, F32) AMCT(X, F64) X(ENCODE, BY_BLOCK, F64, F64)                     \
    X(DECODE, BY_BLOCK, INT8, F64) X(DECODE, BY_ELEMENT, INT8, F64)

#define TABLE_ENCODERS(X) X(BF16, E4M3) X(BF16, E5M2) X(BF16, E2M1)
/* E2M1 is for MX blocks. INT4 serves both 4-bit formats and both 16-bit results. */
#define TABLE_DECODERS(X) X(E4M3, BF16) X(E5M2, BF16) X(HIF8, BF16) X(E2M1, BF16) X(INT4, BF16)

#if defined(LQ_VBMI) /* only the loops that gain from it; the others are those of plain AVX-512 */
#define FLOAT_LOOPS(X) X(DIVIDE, BY_BLOCK, F32, HIF8) X(RECIPROCAL, BY_BLOCK, F16, HIF8) \
    X(ENCODE, BY_BLOCK, F32, HIF8) X(ENCODE, BY_BLOCK, F16, HIF8) X(ENCODE, BY_BLOCK, BF16, HIF8)
#define TABLE_LOOPS(X) TABLE_ENCODERS(X) X(BF16, HIF8) X(BF16, HYBRID) X(HIF8, BF16)
#elif HAS_LOOKUP
#define FLOAT_LOOPS(X) COMMON_LOOPS(X)
#define TABLE_LOOPS(X) TABLE_ENCODERS(X) TABLE_DECODERS(X)
#else
#define FLOAT_LOOPS(X) COMMON_LOOPS(X)
#define TABLE_LOOPS(X)
#endif
// clang-format on

#define DEFINE_FLOAT_LOOP(how, per, from, to)                                           \
    static void how##_##per##_##from##_##to(const lq_tile *tile, const operands *ops) { \
        walk(METHOD_##how, per, CODEC_##from, CODEC_##to, tile, ops);                   \
    }
#define DEFINE_TABLE_LOOP(from, to)                                             \
    static void TABLE_##from##_##to(const lq_tile *tile, const operands *ops) { \
        table_walk(CODEC_##from, CODEC_##to, tile, ops);                        \
    }
FLOAT_LOOPS(DEFINE_FLOAT_LOOP)
TABLE_LOOPS(DEFINE_TABLE_LOOP)

#define LOOP_KEY(how, per, from, to) \
    ((((how) * 2 + (per)) * CODEC_COUNT + (from)) * CODEC_COUNT + (to))
#define FLOAT_CASE(how, per, from, to) \
    case LOOP_KEY(METHOD_##how, per, CODEC_##from, CODEC_##to): return how##_##per##_##from##_##to;
#define TABLE_CASE(from, to) \
    case LOOP_KEY(METHOD_TABLE, BY_BLOCK, CODEC_##from, CODEC_##to): return TABLE_##from##_##to;

loop *lq_find_avx512_loop(method how, granularity per, lq_codec from, lq_codec to);

/* NULL if there is none. */
static loop *find_loop(method how, granularity per, lq_codec from, lq_codec to) {
    switch (LOOP_KEY(how, per, from, to)) {
        FLOAT_LOOPS(FLOAT_CASE)
        TABLE_LOOPS(TABLE_CASE)
#if defined(LQ_VBMI)
    default: return lq_find_avx512_loop(how, per, from, to);
#else
    default: return NULL;
#endif
    }
}

#endif
