/* FlatQuant's plan: its kernels, its panels, and where everything lies in memory. */
#ifndef LQ_DISPATCH_FLAT_PLAN_H
#define LQ_DISPATCH_FLAT_PLAN_H

#include "codecs/scalar.h"
#include "dispatch/backend.h"
#include "kernels/flat/flat.h"

/* The bytes of a row of entries, padded to whole vectors on any tier. */
static inline int64_t padded_row(int64_t entries) {
    return round_up(entries * ENTRY_BYTES, WIDEST_VECTOR_BYTES);
}

static inline int64_t pairs_in(int64_t count) { return divide_up(count, 2); }

/* Packed factors are P1 by rows, then P2 by panels of f32, then P2 by panels of pairs. These are
 * offsets in bytes. */
typedef struct lq_factor_layout {
    int64_t p2, p2_pairs, end;
} lq_factor_layout;

static inline lq_factor_layout factor_layout(int64_t m, int64_t n) {
    const int64_t p2 = padded_row(m) / ENTRY_BYTES * padded_row(m), pairs = p2 + n * padded_row(n);
    return (lq_factor_layout){p2, pairs, pairs + pairs_in(n) * padded_row(n)};
}

/* A thread's slot of the workspace holds three matrices: x, one panel of x * P2, and z. Each has
 * room for a vector after its last row. */
enum { SLOT_MATRICES = 3 };

static inline int64_t slot_matrix_bytes(int64_t m, int64_t n) {
    return m * padded_row(n) + WIDEST_VECTOR_BYTES;
}

/* Some of the N columns. In memory, each row of the panel takes `row_bytes`. */
typedef struct lq_flat_panel {
    int16_t col, cols, row_bytes;
} lq_flat_panel;

enum { LEAST_NR = 12, MOST_PANELS = LQ_FLAT_MAX_SIDE / LEAST_NR + 1 };

typedef struct lq_flat_plan {
    const lq_flat_kernel *kernel;
    const lq_flat_pair_kernel *pairs; /* NULL if x * P2 is always in f32 */
    int panel_count;
    lq_flat_panel panels[MOST_PANELS];
} lq_flat_plan;

/* Plans for tokens of n columns. `is_bf16` says that x * P2 has only bf16 on both sides. */
lq_flat_plan lq_plan_flat(const lq_runner *runner, int64_t n, bool is_bf16);

#endif
