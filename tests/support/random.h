/* Seeded data that is the same on every machine. C leaves the order of arguments open, so no
 * expression may draw twice. */
#ifndef TESTS_RANDOM_H
#define TESTS_RANDOM_H

#include "support/call.h"

void seed(uint64_t value);
uint64_t random_bits(void);

static inline int64_t below(int64_t limit) {
    return limit > 1 ? (int64_t)(random_bits() % limit) : 0;
}
static inline int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
static inline bool one_in(int n) { return below(n) == 0; }

#define PICK_AS(type, ...) ((type[]){__VA_ARGS__}[below(COUNT(((type[]){__VA_ARGS__})))])
#define PICK(...) PICK_AS(int64_t, __VA_ARGS__)
#define PICK_REAL(...) PICK_AS(float, __VA_ARGS__)

/* A positive f32 with any mantissa and an exponent in the range. */
float random_f32(int least_exponent, int greatest_exponent);

/* Finite values under 2^exponent, small ones more often. Quantised types use their own range. */
void fill_ordinary(const lq_tensor *t, int exponent);

/* Half of the time ordinary; else with runs of zeros, ties, extremes and any bits at all. */
void fill_awkward(const lq_tensor *t);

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
