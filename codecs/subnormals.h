/* Multiplying by a power of two without the multiplier, which takes many times longer on a
 * subnormal. */
#ifndef LQ_CODECS_SUBNORMALS_H
#define LQ_CODECS_SUBNORMALS_H

#include "codecs/scalar.h"
#include "simd/simd.h"

/* x * 2^n, where `lift` holds the bits n << 23, and n is 0 or at least 24. The product is finite.
 *
 * Adding to the exponent field is right for a normal number. A subnormal gains an implicit one,
 * which has the value of `lift`, and is read one binade too low. Undoing both gives the smaller
 * result only for a subnormal. */
INLINE vf lifted(vf x, vf lift) {
    const vi magnitude = (vi)x & i32_splat(F32_MAGNITUDE);
    const vf raised = (vf)i32_add(magnitude, (vi)lift), half = raised - lift;
    return (vf)((vi)f32_min(raised, half + half) | ((vi)x ^ magnitude));
}

#endif
