/* int4's candidate for the search. Its scale can be any f32, so it is fitted rather than listed. */
#ifndef LQ_KERNELS_SEARCH_FIT_H
#define LQ_KERNELS_SEARCH_FIT_H

#include "kernels/search/group.h"

/* Takes codes from a few trial scales, fits a scale to each set by least squares, and returns the
 * best. That does as well as over twice as many trials without the fit. The result is 0 if no
 * element matters. `width` is that of a whole block. */
#define fit_scale PER_TIER(lq_fit_scale)
vf fit_scale(block_group *group, int64_t width);

#endif
