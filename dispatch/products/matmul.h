/* lq_matmul after its checks. It packs w a part at a time in its workspace, and multiplies as
 * lq_linear does. */
#ifndef LQ_DISPATCH_PRODUCTS_MATMUL_H
#define LQ_DISPATCH_PRODUCTS_MATMUL_H

#include "dispatch/backend.h"
#include "dispatch/groups.h"
#include "dispatch/products/operand.h"

typedef struct lq_matmul_call {
    lq_runner runner;
    lq_weight_arg stack; /* with a matrix for each group */
    lq_operand a, w;     /* w is the first of those */
    lq_groups groups;
    lq_arg y;
} lq_matmul_call;

size_t lq_matmul_room(const lq_runner *runner);

/* y has elements, and a has columns. */
void lq_run_matmul(const lq_matmul_call *call, void *workspace);

#endif
