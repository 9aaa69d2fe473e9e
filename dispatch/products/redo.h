/* Sums that overflowed. Scales are applied after a run is summed, and the tensor's scale last of
 * all, so a step can overflow although the result is finite. An output that isn't finite is
 * therefore computed again: the microkernel still sums each run, but the rest is in double. */
#ifndef LQ_DISPATCH_PRODUCTS_REDO_H
#define LQ_DISPATCH_PRODUCTS_REDO_H

#include "dispatch/products/product.h"

/* Rewrites the outputs whose sums weren't finite. The epilogue starts at output `first`. */
void lq_redo_row(const lq_product *p, int64_t row, int64_t first, const lq_epilogue *e,
                 lq_product_scratch *s);

#endif
