/* The loops around the microkernel: prepared rows times packed panels, and then the epilogue. */
#ifndef LQ_DISPATCH_PRODUCTS_MULTIPLY_H
#define LQ_DISPATCH_PRODUCTS_MULTIPLY_H

#include "dispatch/products/panels.h"
#include "dispatch/products/plan.h"

/* Some rows of x, one matrix, and where their product goes. */
typedef struct lq_product {
    const lq_plan *plan;
    const lq_layout *layout;
    const uint8_t *matrix;
    const uint8_t *tensor_scales; /* f32 for each row of the matrix, in whole batches; or NULL */
    lq_grid bias;                 /* one row, or no data */
    bool adds_to_y;               /* which then takes the place of the bias */
    lq_type y_type;
    uintptr_t upcoming; /* if the panels are in cache already, what to prefetch instead; or 0 */
    int64_t rows;       /* of x, with all their planes at most MC */
    const uint8_t *x[MC + 1];
    uint8_t *y[MC];
} lq_product;

/* Appends a row of x, given its first prepared plane. */
static inline void add_row(lq_product *p, const uint8_t *prepared, uint8_t *y) {
    for (int plane = 0; plane < p->plan->planes; plane++)
        p->x[p->rows * p->plan->planes + plane] = prepared + plane * p->plan->x_stride;
    p->y[p->rows++] = y;
}

/* The room that lq_multiply_outputs needs, for at most this many prepared rows. */
int64_t lq_multiply_scratch_bytes(int64_t rows);

/* Computes `count` outputs of each row, from output `first` on, which starts a panel. */
void lq_multiply_outputs(lq_product *product, int64_t first, int64_t count, uint8_t *scratch);

#endif
