/* The list of loops whose speed rests on looking bytes up. Each is compiled where its condition
 * holds. */
#include "kernels/elementwise/loops.h"
#include "kernels/elementwise/table_walk.h"

// clang-format off
#define TABLE_LOOPS(X) \
    X(HAS_LOOKUP, QUOTIENT_TABLES, BF16, E4M3, NEAREST) \
    X(HAS_LOOKUP, QUOTIENT_TABLES, BF16, E5M2, NEAREST) \
    X(HAS_LOOKUP, QUOTIENT_TABLES, BF16, HIF8, NEAREST) \
    X(HAS_WIDE_LOOKUP, QUOTIENT_TABLES, BF16, HIF8, HYBRID) \
    X(HAS_LOOKUP, QUOTIENT_TABLES, F16, E4M3, NEAREST) \
    X(HAS_LOOKUP, QUOTIENT_TABLES, F16, E5M2, NEAREST) \
    X(HAS_LOOKUP, MX_TABLE, BF16, E4M3, NEAREST) \
    X(HAS_LOOKUP, MX_TABLE, BF16, E5M2, NEAREST) \
    X(HAS_LOOKUP, RESULT_TABLES, E4M3, BF16, NEAREST) \
    X(HAS_LOOKUP, RESULT_TABLES, E5M2, BF16, NEAREST) \
    X(HAS_LOOKUP, RESULT_TABLES, HIF8, BF16, NEAREST) \
    X(HAS_LOOKUP, RESULT_TABLES, E2M1, BF16, NEAREST) \
    X(HAS_LOOKUP, RESULT_TABLES, INT4, BF16, NEAREST) \
    X(HAS_LOOKUP, MX_EXPONENTS, E2M1, BF16, NEAREST)
// clang-format on

#define DEFINE_TABLE_LOOP(condition, how, from, to, rounding)                                \
    static void how##_##from##_##to##_##rounding(const lq_tile *tile, const operands *ops) { \
        table_walk((table_job){METHOD_##how, LQ_##from, LQ_##to, ROUND_##rounding,           \
                               .streamed = SOME_ROWS},                                       \
                   tile, ops);                                                               \
    }
#define TABLE_LOOP_CASE(condition, how, from, to, rounding)                      \
    case LOOP_KEY(METHOD_##how, BY_BLOCK, LQ_##from, LQ_##to, ROUND_##rounding): \
        return (condition) ? how##_##from##_##to##_##rounding : NULL;

TABLE_LOOPS(DEFINE_TABLE_LOOP)

loop *find_lookup_loop(unsigned key) {
    switch (key) { TABLE_LOOPS(TABLE_LOOP_CASE) }
    return NULL;
}
