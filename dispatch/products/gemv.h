/* lq_matmul for a few rows of a: the weights stream past once, and are never stored. */
#ifndef LQ_DISPATCH_PRODUCTS_GEMV_H
#define LQ_DISPATCH_PRODUCTS_GEMV_H

#include "dispatch/products/plan.h"

enum { MOST_GEMV_COLS = 1 << 15 };

/* The room that either call needs. */
int64_t lq_gemv_scratch_bytes(void);

/* The bytes of a prepared row: its values, and then the scale of each run. */
int64_t lq_gemv_stride(const lq_gemv_plan *plan, int64_t cols);

void lq_prepare_for_gemv(const lq_gemv_plan *plan, const lq_operand *a, lq_part part, uint8_t *to,
                         uint8_t *scratch);

/* Multiplies `rows` prepared rows by a part of w, whose first row is a multiple of 16. y starts at
 * w's row 0, and is added to unless the part starts at column 0.
 *
 * Returns false if a sum wasn't finite. A step may have overflowed, so y is then not to
 * be trusted. */
bool lq_multiply_by_gemv(const lq_gemv_plan *plan, const uint8_t *prepared, int64_t rows,
                         const lq_operand *w, lq_part part, lq_grid y, uint8_t *scratch);

#endif
