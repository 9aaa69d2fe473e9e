/* Each operator as scalar loops over its formula. Calls must be valid, with no gap between rows. */
#ifndef TESTS_REFERENCE_H
#define TESTS_REFERENCE_H

#include "support/call.h"

/* Fills the outputs of any call but matmul, linear and attention. FlatQuant's sums are fused, and `search` is
 * ignored. */
void compute_reference(const call *c);

/* Fills the outputs of a FlatQuant call from z, its transformed tokens, which are f32 [K, M, N]. */
void finish_flat(const call *c, const lq_tensor *z);

/* a * b + c, rounded once. */
float fused_multiply_add(float a, float b, float c);

/* FlatQuant's z by a loop of fused multiply-adds. */
lq_tensor fused_transform(const call *c);

/* Fills the outputs of feedback_quant. The portable back end doesn't fuse its multiply-adds. */
void feed_errors_back(const call *c, bool fused);

/* A search may choose any scales. This judges the outputs that the call holds, and returns the rule
 * that they break, or NULL. */
const char *fault_in_search(const call *c);

/* A sum of products in f64. */
typedef struct exact_sum {
    double value;
    double magnitude; /* the sum of the products' magnitudes */
    double allowance; /* how far `precise` may move the value by rounding x */
} exact_sum;

/* A zero for each element of t, in scratch memory. */
static inline exact_sum *new_sums(const lq_tensor *t) {
    return scratch(count_of(t) * (int64_t)sizeof(exact_sum));
}

/* One for each element of FlatQuant's z, or of the y of matmul or linear. */
exact_sum *exact_sums(const call *c);
exact_sum *exact_linear(const call *c);

/* Fills the y of matmul or linear with those sums, for data that makes them exact in f32. */
void put_exact_sums(const call *c);

/* Whether the f32 result of the call is as close to its exact sum as promised. */
bool is_within_bound(const call *c, exact_sum exact, double result);

/* Attention's y in f64, and how far each row of an f32 result may be from it, as a length. */
typedef struct exact_attention {
    double *y, *slack;
} exact_attention;

exact_attention attend_exactly(const call *c);

/* -1 if every row of the f32 y is near enough, or is all NaN where the exact one isn't finite. */
int64_t first_row_out_of_bound(exact_attention exact, const lq_tensor *y);

#endif
