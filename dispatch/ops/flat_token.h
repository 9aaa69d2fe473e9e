/* FlatQuant's work on tokens, once the arguments are checked and the factors packed. */
#ifndef LQ_DISPATCH_OPS_FLAT_TOKEN_H
#define LQ_DISPATCH_OPS_FLAT_TOKEN_H

#include "dispatch/ops/flat_factors.h"

typedef struct lq_flat_job {
    lq_runner runner;
    lq_flat_options options;
    lq_factors factors;
    lq_arg x, y, scale;
    int64_t tokens, m, n;
} lq_flat_job;

/* The last row of z may spill into the extra line. */
static inline int64_t flat_matrix_bytes(int64_t m, int64_t n) {
    return padded_bytes(m, n) + CACHE_LINE;
}

/* A thread's slot holds x, one panel of x * P2, and the z of this token and of the one before. */
static inline int64_t flat_slot_bytes(int64_t m, int64_t n) { return 4 * flat_matrix_bytes(m, n); }

/* A thread's backlog starts as zeros and passes from token to token, and then to lq_flat_finish. */
void lq_flat_token(const lq_flat_job *job, int64_t token, uint8_t *slot, lq_backlog *backlog);
void lq_flat_finish(const lq_flat_job *job, const lq_backlog *backlog);

#endif
