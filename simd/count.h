/* Counting the comparisons that hold. */
#ifndef LQ_SIMD_COUNT_H
#define LQ_SIMD_COUNT_H

#include "simd/lanes.h"

/* count + (a > b), in signed 16-bit lanes. */
INLINE vi i16_increment_where_greater(vi count, vi a, vi b) {
#if defined(LQ_AVX512)
    return _mm512_mask_add_epi16(count, _mm512_cmpgt_epi16_mask(a, b), count, u16_splat(1));
#else
    return u16_sub(count, (vi)((i16_lanes)a > (i16_lanes)b));
#endif
}

#endif
