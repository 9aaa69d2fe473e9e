/* The seeded calls that suites/digests.c records. Changing any draw here changes a digest, so new
 * types and options go in random_calls.c instead. */
#ifndef TESTS_FROZEN_CALLS_H
#define TESTS_FROZEN_CALLS_H

#include "support/call.h"

/* A valid call with about `elements` in x. For 0, x or an output is empty. */
call frozen_call(operator_id op, int64_t elements);

/* The same with x's shape given, or w's. The columns are rounded up where they must be even. */
call frozen_call_of(operator_id op, int64_t rows, int64_t cols);

call random_flat(operator_id op, int64_t tokens, int64_t m, int64_t n);
call random_matmul(int64_t m, int64_t n, int64_t k);
call frozen_linear(int64_t m, int64_t n, int64_t k);

/* k and the columns are rounded up to whole blocks. */
call random_gguf_linear(lq_type type, int64_t m, int64_t n, int64_t k);
call random_gguf_cast(lq_type type, int64_t rows, int64_t cols);

/* `scales` and `width` count for nothing with a K-quant. The columns are rounded up to whole blocks. */
call random_feedback(lq_type codes, lq_type scales, int64_t rows, int64_t cols, int64_t width);
/* The same in any scheme. */
call any_feedback(int64_t rows, int64_t cols);

/* Each of these adds an option that the calls above never have, to a call that can take it. */
void add_channel_scale(call *c);
void add_e4m3_scales(call *c);
void add_search(call *c);

#endif
