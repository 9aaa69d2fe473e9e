/* A product of prepared rows and packed panels, and how one panel is handed to the microkernel. */
#ifndef LQ_DISPATCH_PRODUCTS_PRODUCT_H
#define LQ_DISPATCH_PRODUCTS_PRODUCT_H

#include "dispatch/products/panels.h"
#include "dispatch/products/plan.h"

/* Some rows of x, one matrix, and where their product goes. */
typedef struct lq_product {
    const lq_plan *plan;
    const lq_panel_layout *layout;
    const uint8_t *matrix;
    const uint8_t *tensor_scales; /* f32 for each row of the matrix, in whole batches; or NULL */
    lq_grid bias;                 /* one row, or no data */
    bool adds_to_y;               /* y's old values then take the place of the bias */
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

/* A call of the microkernel can touch a further block at either end, and widen_scales one more. */
enum { MOST_CALL_BLOCKS = MOST_KC / SHORT_RUN + 4 };

typedef struct lq_product_scratch {
    uint8_t expanded[EXPANDED_BYTES];
    float scales[MOST_CALL_BLOCKS * MOST_NR], shifts[MOST_CALL_BLOCKS * MOST_NR];
    float shared[(MOST_CALL_BLOCKS + MOST_BATCH) / 16 * 16];
    int32_t carried[MOST_MR * MOST_NR];
    float bias[NC];
    float sums[]; /* rows of SUMS_STRIDE */
} lq_product_scratch;

static inline const uint8_t *column_at(const lq_product *p, int64_t panel, int64_t col) {
    return p->matrix + column_offset(p->layout, panel, col);
}

/* Codes and prepared rows are both padded to this. */
static inline int64_t padded_cols(const lq_plan *plan, int64_t cols) {
    const int64_t step = min_i64(plan->run, LONG_RUN);
    return (cols + step - 1) & -step;
}

/* The weights' side of a call of the microkernel, for some columns of a panel. */
lq_microkernel_call lq_load_panel(const lq_product *p, int64_t panel, int64_t col, int64_t cols,
                                  const lq_schedule *b, lq_product_scratch *s);

#endif
