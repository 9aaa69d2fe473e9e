/* How blocks lie over a tensor, and where their scales are. */
#ifndef LQ_DISPATCH_ELEMENTWISE_BLOCKS_H
#define LQ_DISPATCH_ELEMENTWISE_BLOCKS_H

#include "dispatch/groups.h"
#include "dispatch/tasks.h"

/* Checks a block size along an axis, and turns 0 into the whole axis. */
lq_status lq_check_block_size(const char *name, int64_t size, int64_t length, int64_t *resolved,
                              lq_error *error);

/* The same along the last axis of `codes`, where a block may not end inside a byte. */
lq_status lq_check_block_width(const char *name, int64_t size, const lq_arg *codes,
                               int64_t *resolved, lq_error *error);

/* The shape of the scales of x, which has rank 2 or 3. `group_list` may be NULL or absent. */
lq_status lq_scale_shape(const lq_arg *x, lq_block block, const lq_arg *group_list, int64_t *shape,
                         lq_error *error);

/* Makes *scale a view, without data, of one scale for each `width` elements of a row of x. */
lq_status lq_row_scale_shape(const lq_tensor *x, lq_type type, int64_t width, lq_tensor *scale,
                             lq_error *error);

/* The arguments that lq_block_quant and lq_block_dequant share. */
typedef struct lq_blocks {
    lq_runner runner;
    lq_arg x, y, scale;
    lq_groups groups;
    lq_block block;
    lq_tile tile;
} lq_blocks;

/* Checks the block sizes, groups and scale, given `x` and `y`; `codes` is the quantised one. */
lq_status lq_check_blocks(lq_blocks *blocks, const lq_arg *codes, lq_block sizes,
                          const lq_tensor *group_list, lq_group_list_type group_list_type,
                          const lq_tensor *scale, unsigned scale_types, lq_error *error);

/* Handles a tile of whole blocks from one group of one matrix. */
typedef void lq_tile_task(const void *job, const lq_tile *tile, lq_grid scale);

/* Calls `run` on tiles that cover x, inside tasks. If the blocks are too few to share out, it calls
 * `split` instead, on the calling thread, to start tasks that divide them. */
void lq_run_blocks(const lq_blocks *blocks, lq_tile_task *run, lq_tile_task *split,
                   const void *job);

#endif
