/* One amax, found by several threads. */
#ifndef LQ_DISPATCH_ELEMENTWISE_AMAX_H
#define LQ_DISPATCH_ELEMENTWISE_AMAX_H

#include "dispatch/backend.h"

/* The largest magnitude in the tile's x: NaN if it holds one, and 0 if it is empty. */
float lq_find_amax(const lq_runner *runner, const lq_tile *tile);

#endif
