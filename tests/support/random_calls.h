/* Valid calls that range over each operator's types, shapes and attributes. */
#ifndef TESTS_RANDOM_CALLS_H
#define TESTS_RANDOM_CALLS_H

#include "support/call.h"

/* A valid call with about `elements` in x, and any types, shapes and attributes. For 0, x or an
 * output is empty. */
call random_call(operator_id op, int64_t elements);

/* The same, without the options and types that came after version 0.1. */
call random_call_for_0_1(operator_id op, int64_t elements);

/* random_call with x's shape given, or w's. The columns are rounded up where they must be even. */
call random_call_of(operator_id op, int64_t rows, int64_t cols);

call random_flat(operator_id op, int64_t tokens, int64_t m, int64_t n);
call random_matmul(int64_t m, int64_t n, int64_t k);
call random_linear(int64_t m, int64_t n, int64_t k);

/* Each of these adds an option that came after version 0.1 to a call that can take it. */
void add_channel_scale(call *c);
void add_e4m3_scales(call *c);
void add_search(call *c);

#endif
