/* The list of floating-point loops. Each entry is X(condition, method, granularity, from, to,
 * rounding), and is compiled where its condition holds. Few BY_ELEMENT loops are fused with a
 * 16-bit float; the rest go through f32. */
#include "kernels/elementwise/walk.h"

// clang-format off
#define TO_FLOATS(X, ...) \
    X(__VA_ARGS__, F32, NEAREST) X(__VA_ARGS__, F16, NEAREST) X(__VA_ARGS__, BF16, NEAREST)
#define TO_FLOAT8(X, ...) \
    X(__VA_ARGS__, E4M3, NEAREST) X(__VA_ARGS__, E5M2, NEAREST) X(__VA_ARGS__, HIF8, NEAREST)
#define TO_NEAREST(X, ...) \
    TO_FLOAT8(X, __VA_ARGS__) X(__VA_ARGS__, INT8, NEAREST) X(__VA_ARGS__, INT4, NEAREST)
#define TO_CODES(X, ...) TO_NEAREST(X, __VA_ARGS__) X(__VA_ARGS__, HIF8, HYBRID)

#define FROM_FLOAT(X, from) \
    TO_FLOATS(X, true, ENCODE, BY_BLOCK, from) TO_CODES(X, true, ENCODE, BY_BLOCK, from) \
    X(true, ENCODE, BY_BLOCK, from, E2M1, NEAREST) TO_FLOAT8(X, true, CAST, BY_BLOCK, from)
#define FROM_16_BIT_FLOAT(X, from) \
    FROM_FLOAT(X, from) \
    TO_NEAREST(X, HAS_FMA, RECIPROCAL, BY_BLOCK, from) \
    TO_NEAREST(X, !HAS_FMA, DIVIDE, BY_BLOCK, from) \
    X(true, DIVIDE, BY_BLOCK, from, HIF8, HYBRID) \
    X(true, ENCODE, BY_BLOCK, from, HIF8, HYBRID_##from) \
    X(true, ENCODE, BY_ELEMENT, from, INT8, NEAREST) \
    X(true, ENCODE, BY_ELEMENT, from, INT4, NEAREST)
#define FROM_INTEGER(X, from) \
    TO_FLOATS(X, true, DECODE, BY_BLOCK, from) TO_FLOATS(X, true, DECODE, BY_ELEMENT, from) \
    X(HAS_FMA, DECODE_INTEGERS, BY_BLOCK, from, BF16, NEAREST) \
    X(HAS_FMA, DECODE_INTEGERS, BY_ELEMENT, from, BF16, NEAREST)
#define FROM_SMALL_FLOAT(X, from) \
    TO_FLOATS(X, true, DECODE, BY_BLOCK, from) X(true, DECODE, BY_ELEMENT, from, F32, NEAREST) \
    X(true, CAST, BY_BLOCK, from, F32, NEAREST)
#define LIFTED(X, from) \
    TO_NEAREST(X, true, LIFTED_DIVIDE, BY_BLOCK, from) \
    X(true, LIFTED_DIVIDE, BY_BLOCK, from, E2M1, NEAREST)
/* Any weight can go through f32. The usual ones also have loops of their own. */
#define ANY_WEIGHT(X, codes) \
    X(true, WEIGHT_ENCODE, BY_ELEMENT, F32, codes, NEAREST) \
    X(true, WEIGHT_DECODE, BY_ELEMENT, codes, F32, NEAREST)
#define USUAL_WEIGHT(X, per, codes) \
    X(true, WEIGHT_ENCODE, per, F32, codes, NEAREST) \
    X(true, WEIGHT_ENCODE, per, F16, codes, NEAREST) \
    X(true, WEIGHT_ENCODE, per, BF16, codes, NEAREST) TO_FLOATS(X, true, WEIGHT_DECODE, per, codes)
#define AMCT(X, type) \
    X(true, AMCT_QUANT, BY_BLOCK, type, type, NEAREST) \
    X(true, AMCT_WHOLE_OFFSET, BY_BLOCK, type, type, NEAREST) \
    X(true, AMCT_DEQUANT, BY_BLOCK, type, type, NEAREST) \
    X(true, AMCT_DEQUANT, BY_ELEMENT, type, type, NEAREST)

#define FLOAT_LOOPS(X) \
    FROM_FLOAT(X, F32) FROM_16_BIT_FLOAT(X, F16) FROM_16_BIT_FLOAT(X, BF16) \
    TO_CODES(X, true, DIVIDE, BY_BLOCK, F32) \
    TO_CODES(X, true, DIVIDE, BY_ELEMENT, F32) X(true, DIVIDE, BY_ELEMENT, F32, E2M1, NEAREST) \
    X(true, DIVIDE, BY_ELEMENT, BF16, E4M3, NEAREST) \
    TO_CODES(X, true, ENCODE, BY_ELEMENT, F32) X(true, ENCODE, BY_ELEMENT, F32, E2M1, NEAREST) \
    FROM_SMALL_FLOAT(X, E4M3) FROM_SMALL_FLOAT(X, E5M2) FROM_SMALL_FLOAT(X, HIF8) \
    FROM_SMALL_FLOAT(X, E2M1) TO_FLOATS(X, true, DECODE, BY_BLOCK, E8M0) \
    TO_FLOATS(X, true, DECODE, BY_SIXTEEN, E2M1) \
    FROM_INTEGER(X, INT8) FROM_INTEGER(X, INT4) \
    X(true, CAST, BY_BLOCK, F32, BF16, NEAREST) X(true, ADD, BY_BLOCK, INT8, F32, NEAREST) \
    LIFTED(X, F32) LIFTED(X, BF16) \
    ANY_WEIGHT(X, E4M3) ANY_WEIGHT(X, E5M2) ANY_WEIGHT(X, HIF8) ANY_WEIGHT(X, E2M1) \
    ANY_WEIGHT(X, INT8) ANY_WEIGHT(X, INT4) USUAL_WEIGHT(X, BY_SIXTEEN, E2M1) \
    USUAL_WEIGHT(X, BY_BLOCK, INT8) USUAL_WEIGHT(X, BY_BLOCK, INT4) \
    USUAL_WEIGHT(X, BY_BLOCK, E2M1) USUAL_WEIGHT(X, BY_BLOCK, E4M3) \
    X(true, AMCT_SHIFT, BY_BLOCK, F16, F16, NEAREST) \
    X(true, AMCT_SHIFT, BY_BLOCK, F32, F32, NEAREST) \
    AMCT(X, F16) AMCT(X, F32) AMCT(X, F64) X(true, ENCODE, BY_BLOCK, F64, F64, NEAREST) \
    X(true, DECODE, BY_BLOCK, INT8, F64, NEAREST) X(true, DECODE, BY_ELEMENT, INT8, F64, NEAREST)
// clang-format on

FLOAT_LOOPS(DEFINE_FLOAT_LOOP)

loop *find_float_loop(unsigned key) {
    switch (key) { FLOAT_LOOPS(FLOAT_LOOP_CASE) }
    return NULL;
}
