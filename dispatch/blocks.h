/* How blocks lie over a tensor, and where their scales are. */
#ifndef LQ_DISPATCH_BLOCKS_H
#define LQ_DISPATCH_BLOCKS_H

#include "dispatch/groups.h"
#include "dispatch/tasks.h"

/* Checks a block size along an axis, and turns 0 into the whole axis. */
lq_status lq_check_block_size(const char *name, int64_t size, int64_t length, int64_t *resolved,
                              lq_error *error);

/* The shape of the scales of x, which has rank 2 or 3. `groups` is NULL without a group_list. */
lq_status lq_scale_shape(const lq_arg *x, lq_block block, const lq_arg *group_list, int64_t *shape,
                         lq_error *error);

#endif
