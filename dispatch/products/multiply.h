/* The loops around the microkernel: prepared rows times packed panels, and then the epilogue. */
#ifndef LQ_DISPATCH_PRODUCTS_MULTIPLY_H
#define LQ_DISPATCH_PRODUCTS_MULTIPLY_H

#include "dispatch/products/product.h"

/* The room that lq_multiply_outputs needs, for at most this many prepared rows. */
int64_t lq_multiply_scratch_bytes(int64_t rows);

/* Computes `count` outputs of each row, from output `first` on, which starts a panel. */
void lq_multiply_outputs(lq_product *product, int64_t first, int64_t count, uint8_t *scratch);

#endif
