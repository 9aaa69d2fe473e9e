/* Conversions whose factors are given: their shapes, and their tasks. */
#ifndef LQ_DISPATCH_ELEMENTWISE_CONVERSION_H
#define LQ_DISPATCH_ELEMENTWISE_CONVERSION_H

#include "dispatch/check.h"
#include "dispatch/tasks.h"

enum { NO_PERIOD = 0 };

/* A block that covers any tile. */
#define WHOLE_AXIS INT64_MAX
#define WHOLE_TENSOR ((lq_block){WHOLE_AXIS, WHOLE_AXIS})

/* Converts a tile, which may be empty. In a stack of matrices, each uses the same factors, so those
 * start again every `period` rows. */
void lq_run_conversion(const lq_runner *runner, lq_tile tile, const lq_conversion *conversion,
                       int64_t period);

/* Checks that `factors` has one value, or one per column or row of x, and gives their layout. */
lq_status lq_check_broadcast(const lq_arg *factors, const lq_arg *x, lq_block *block,
                             int64_t *period, lq_error *error);

/* The grid of such factors, which may be absent. */
lq_grid lq_broadcast_grid(const lq_arg *factors);

/* A grid of one value. */
static inline lq_grid lq_single_factor(float *value) {
    return (lq_grid){(uint8_t *)value, 0, LQ_F32};
}

#endif
