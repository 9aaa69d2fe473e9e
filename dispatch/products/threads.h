/* Sharing a product among threads. They divide rows and outputs, never a sum, so their number can't
 * change a result. Each thread works in a slot of its own in the workspace. */
#ifndef LQ_DISPATCH_PRODUCTS_THREADS_H
#define LQ_DISPATCH_PRODUCTS_THREADS_H

#include "dispatch/products/routes.h"

typedef struct lq_slots {
    const lq_runner *runner;
    uint8_t *first;
    int64_t bytes;
} lq_slots;

typedef void lq_rows_task(void *job, int64_t first, int64_t count, uint8_t *slot);

/* Runs `prepare` on shares of the rows of x. */
void lq_share_rows(const lq_slots *slots, int64_t rows, int64_t cols, lq_rows_task *prepare,
                   void *job);

/* Computes `count` outputs of a segment's rows, from output `first` on, which starts a panel. */
typedef void lq_outputs_task(void *job, lq_segment segment, int64_t first, int64_t count,
                             uint8_t *slot);

/* Runs `multiply` on shares of the outputs of each segment, of which there must be one at least. */
void lq_share_outputs(const lq_slots *slots, const lq_routes *routes, int64_t outputs, int64_t cols,
                      lq_outputs_task *multiply, void *job);

#endif
