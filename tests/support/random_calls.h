/* Valid calls that range over each operator's types, shapes and attributes. */
#ifndef TESTS_RANDOM_CALLS_H
#define TESTS_RANDOM_CALLS_H

#include "support/frozen_calls.h"

/* frozen_call and frozen_call_of, now and then with the options and types that those lack. */
call random_call(operator_id op, int64_t elements);
call random_call_of(operator_id op, int64_t rows, int64_t cols);

/* frozen_linear, or now and then one of GGUF's types, for which k is rounded up. */
call random_linear(int64_t m, int64_t n, int64_t k);

#endif
