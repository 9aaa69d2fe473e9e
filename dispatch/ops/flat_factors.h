/* FlatQuant's Kronecker factors: as given, and packed for the GEMM. */
#ifndef LQ_DISPATCH_OPS_FLAT_FACTORS_H
#define LQ_DISPATCH_OPS_FLAT_FACTORS_H

#include "dispatch/matrix.h"

typedef struct lq_factors {
    int64_t m, n;  /* n is 0 without P2 */
    lq_arg p1, p2; /* as given; `p1` alone describes a packed buffer */
    bool p1_transposed;
    /* P1 by rows and P2 by panels, in f32, and then perhaps P2 by panels of bf16 pairs. */
    const uint8_t *packed; /* NULL until packed */
    bool has_pairs;
} lq_factors;

static inline bool is_flat_side(int64_t length) {
    return length >= 0 && length <= LQ_FLAT_MAX_SIDE;
}

/* The bytes of `rows` rows of f32, padded for any back end. */
static inline int64_t padded_bytes(int64_t rows, int64_t cols) {
    return rows * round_up(cols, MOST_LANES) * WORD;
}

static inline int64_t pairs_in(int64_t count) { return divide_up(count, 2); }

static inline int64_t p2_offset(int64_t m) { return padded_bytes(m, m); }

static inline int64_t pairs_offset(int64_t m, int64_t n) {
    return p2_offset(m) + padded_bytes(n, n);
}

static inline int64_t factors_bytes(int64_t m, int64_t n) {
    return pairs_offset(m, n) + padded_bytes(pairs_in(n), n);
}

/* Checks the options, and copies them or the defaults. */
lq_status lq_check_flat_options(const lq_flat_options *options, lq_flat_options *checked,
                                lq_error *error);

/* Each checks the factors for the tokens of x. */
lq_status lq_check_factors(const lq_tensor *p1, const lq_tensor *p2, bool p1_transposed,
                           const lq_arg *x, lq_factors *factors, lq_error *error);
lq_status lq_check_packed_factors(const lq_runner *runner, lq_buffer packed, const lq_arg *x,
                                  lq_factors *factors, lq_error *error);

/* Widens one panel of a matrix, which only the tile's x describes, and pads it with zeros. */
void lq_widen_panel(const lq_gemm_kernels *kernels, const lq_tile *matrix, lq_panel panel,
                    uint8_t *to);

/* Writes up to factors_bytes() at `to`, and points `factors->packed` there. */
void lq_pack_factors(const lq_runner *runner, lq_factors *factors, uint8_t *to);

#endif
