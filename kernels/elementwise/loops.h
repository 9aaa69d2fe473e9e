/* Finding the loop that was compiled for a method and a pair of formats. */
#ifndef LQ_KERNELS_ELEMENTWISE_LOOPS_H
#define LQ_KERNELS_ELEMENTWISE_LOOPS_H

#include "kernels/elementwise/operands.h"

#define LOOP_KEY(how, per, from, to, rounding) \
    (((((how) * GRANULARITIES + (per)) * TYPE_COUNT + (from)) * TYPE_COUNT + (to)) * 4 + (rounding))

#define find_float_loop PER_BASE_TIER(lq_find_float_loop)
#define find_lookup_loop PER_TIER(lq_find_lookup_loop)
loop *find_float_loop(unsigned key);
loop *find_lookup_loop(unsigned key);

/* NULL if there is none. */
INLINE loop *find_loop(method how, granularity per, lq_type from, lq_type to,
                       lq_rounding rounding) {
    const unsigned key = LOOP_KEY(how, per, from, to, rounding);
    loop *found = find_lookup_loop(key);
    return found ? found : find_float_loop(key);
}

INLINE loop *find_block_loop(method how, const lq_tile *tile) {
    return find_loop(how, BY_BLOCK, tile->from, tile->to, tile->rounding);
}

#endif
