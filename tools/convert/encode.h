/* Quantises one tile in memory. */
#ifndef LANEQUANT_ENCODE_H
#define LANEQUANT_ENCODE_H

#include "convert/plan.h"
#include "stream/tally.h"
#include "stream/worker.h"

/* Fills the worker's codes and scales as the file stores them, and adds the error to the sums.
 * `values` is the entry's tile at column `col`, which starts a block. No block gets a scale under
 * `scale_floor`. */
void encode_tile(const worker *self, const plan *p, const entry *e, const lq_tensor *values,
                 int64_t col, float scale_floor, tally *sums);

/* The type of an entry's scales. */
lq_type scale_type(const plan *p, const entry *e);

#endif
