/* Seeded data that is the same on every machine. C leaves the order of arguments open, so no
 * expression may draw twice. */
#ifndef TESTS_RANDOM_H
#define TESTS_RANDOM_H

#include "support/tensors.h"

void seed(uint64_t value);
uint64_t random_bits(void);

/* `below` leaves out its limit, and `between` includes both. */
static inline int64_t below(int64_t limit) {
    return limit > 1 ? (int64_t)(random_bits() % limit) : 0;
}
static inline int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
static inline bool one_in(int n) { return below(n) == 0; }

/* One of the listed values: PICK(1, 2, 64). All of them are evaluated. */
#define PICK_AS(type, ...) ((type[]){__VA_ARGS__}[below(COUNT(((type[]){__VA_ARGS__})))])
#define PICK(...) PICK_AS(int64_t, __VA_ARGS__)
#define PICK_REAL(...) PICK_AS(float, __VA_ARGS__)

/* A positive f32 with any mantissa and an exponent in the range. */
float random_f32(int least_exponent, int greatest_exponent);

void fill_bytes(const lq_tensor *t);

/* Finite values under 2^exponent, small ones more often. Quantised types use their own range. */
void fill_ordinary(const lq_tensor *t, int exponent);

/* Ordinary values half of the time. Otherwise it adds runs of zeros, ties, extremes or any bits. */
void fill_awkward(const lq_tensor *t);

#endif
