/* lq_linear after its checks: plan, prepare x once, and share the outputs among threads. */
#ifndef LQ_DISPATCH_PRODUCTS_LINEAR_H
#define LQ_DISPATCH_PRODUCTS_LINEAR_H

#include "dispatch/products/packed.h"

/* Where each part of the workspace starts. */
typedef struct lq_workspace_map {
    int64_t prepared, y_rows, segments, counts, slots;
    int64_t slot_bytes, bytes;
} lq_workspace_map;

typedef struct lq_linear_call {
    lq_runner runner;
    lq_packed packed;
    lq_operand x; /* its blocks are those to quantise in, if it has no scales */
    lq_arg expert_ids, bias, y;
    int64_t y_rows;
    bool precise;
    lq_workspace_map map;
} lq_linear_call;

/* Fills in `map`, and returns its size. It needs only the runner, `packed`, `y_rows`, `precise`, and x's shape and type. SIZE_MAX if it
 * overflows. */
size_t lq_linear_room(lq_linear_call *call);

void lq_run_linear(const lq_linear_call *call, void *workspace);

#endif
