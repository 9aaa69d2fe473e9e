/* Which rows of x meet which matrix. */
#ifndef LQ_DISPATCH_PRODUCTS_ROUTES_H
#define LQ_DISPATCH_PRODUCTS_ROUTES_H

#include "dispatch/products/packed.h"

/* Some rows of y that are made from one matrix, few enough to be multiplied together. */
typedef struct lq_segment {
    int64_t expert;
    int64_t first, count; /* in the order of the routes */
} lq_segment;

typedef struct lq_routes {
    int64_t *y_rows; /* sorted by expert; NULL if they are in order anyway */
    lq_segment *segments;
    int64_t segment_count;
    int64_t row_count; /* in all segments */
} lq_routes;

/* Cuts rows into as few shares of at most `most` as possible, about equal and in whole strips.
 * Returns the length of the first. */
static inline int64_t even_share(int64_t rows, int64_t most) {
    return min_i64(round_up(divide_up(rows, divide_up(rows, most)), MOST_MR), rows);
}

/* Adds an expert's rows as segments of about equal length, none longer than `most`. */
void lq_add_segments(lq_routes *routes, int64_t expert, int64_t rows, int64_t most);

/* Checks each id, and that the experts which they name have been packed. */
lq_status lq_check_expert_ids(const lq_arg *expert_ids, const lq_packed *packed, lq_error *error);

/* Fills empty routes. `counts` is room for a number for each expert. */
void lq_sort_by_expert(const lq_arg *expert_ids, int64_t experts, int64_t most, int64_t *counts,
                       lq_routes *routes);

#endif
