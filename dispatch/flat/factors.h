/* FlatQuant's Kronecker factors: as given, and packed for the microkernels. */
#ifndef LQ_DISPATCH_FLAT_FACTORS_H
#define LQ_DISPATCH_FLAT_FACTORS_H

#include "dispatch/check.h"
#include "dispatch/flat/plan.h"

typedef struct lq_factors {
    int64_t m, n;  /* n is 0 without P2 */
    lq_arg p1, p2; /* as given; `p1` alone describes a packed buffer */
    bool p1_transposed;
    const uint8_t *packed; /* as factor_layout says; NULL until they are packed */
    bool has_pairs;        /* whether that includes P2 in pairs */
} lq_factors;

static inline bool is_flat_side(int64_t length) {
    return length >= 0 && length <= LQ_FLAT_MAX_SIDE;
}

/* Checks the factors for the tokens of x, or alone if x is NULL. */
lq_status lq_check_factors(const lq_tensor *p1, const lq_tensor *p2, bool p1_transposed,
                           const lq_arg *x, lq_factors *factors, lq_error *error);

/* The same for a buffer that lq_save_factors has filled. */
lq_status lq_check_packed_factors(const lq_runner *runner, lq_buffer packed, const lq_arg *x,
                                  lq_factors *factors, lq_error *error);

/* Packs the factors at `to`, and points `factors->packed` there. */
void lq_pack_factors(const lq_runner *runner, lq_factors *factors, uint8_t *to);

/* Fills a buffer of lq_flat_packed_size bytes with a header and the packed factors. */
void lq_save_factors(const lq_runner *runner, lq_factors *factors, uint8_t *buffer);

#endif
