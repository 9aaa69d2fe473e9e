/* The options `search` and `importance`, which three operators share. */
#ifndef LQ_DISPATCH_ELEMENTWISE_SEARCH_H
#define LQ_DISPATCH_ELEMENTWISE_SEARCH_H

#include "dispatch/backend.h"
#include "dispatch/check.h"
#include "kernels/search/search.h"

typedef struct lq_search_plan {
    const lq_search_kernels *kernels; /* NULL without a search */
    lq_arg importance;
    lq_search search; /* for a tile that starts at x's first column */
} lq_search_plan;

/* Checks the options, for a call whose y must have the type `searchable`. The operator then gives
 * plan->importance to lq_check_memory. */
lq_status lq_check_search(bool search, const lq_tensor *importance, const lq_arg *y,
                          lq_type searchable, const lq_runner *runner, lq_search_plan *plan,
                          lq_error *error);

/* Checks the values of the importance, and fills in plan->search for blocks of that width. */
lq_status lq_plan_search(lq_scheme scheme, int64_t width, lq_search_plan *plan, lq_error *error);

/* If the plan has a search, improves the scales of a tile that the plain rule has quantised. The
 * tile starts at column `col` of x. */
void lq_run_search(const lq_search_plan *plan, const lq_tile *tile, int64_t col, lq_grid scale);

#endif
