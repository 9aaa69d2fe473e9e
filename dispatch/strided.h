/* The checks of views that have a stride for each axis. */
#ifndef LQ_DISPATCH_STRIDED_H
#define LQ_DISPATCH_STRIDED_H

#include "dispatch/check.h"

enum { MOST_STRIDED_RANK = 4 };

/* A checked view. An optional one that is absent is all zeros. */
typedef struct lq_strided_arg {
    lq_arg span;                        /* all that it covers, as one row, for lq_check_memory */
    int64_t strides[MOST_STRIDED_RANK]; /* 0 for an axis that is never stepped along */
} lq_strided_arg;

/* With `has_rows`, the last axis has no gaps, whatever its stride says. */
lq_status lq_check_strided(const char *name, const lq_strided *view, unsigned types, int least_rank,
                           int most_rank, bool has_rows, lq_strided_arg *arg, lq_error *error);

/* Checks that no two rows of an output share a byte. */
lq_status lq_check_distinct_rows(const lq_strided_arg *arg, lq_error *error);

#endif
