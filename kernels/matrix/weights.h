/* Decodes weights into registers, for products with few rows. That costs more than the multiplying
 * does, and a sum doesn't care about order. So, unlike the vocabulary's, these decoders may
 * scramble the weights, be off by a constant factor, and leave NaN to be noticed later.
 *
 * A step is one vector of codes: one batch, or two of 4-bit codes (the low nibbles and the high).
 * No weight leaves its FLOAT_RUN, and lane i of every vector belongs to the same run of the step,
 * so one vector of scales serves them all. */
#ifndef LQ_KERNELS_MATRIX_WEIGHTS_H
#define LQ_KERNELS_MATRIX_WEIGHTS_H

#include "kernels/matrix/steps.h"

typedef struct {
    vi tables[4];
    const uint16_t *values; /* as in lq_strip */
    vi watch;               /* a byte is FF once a NaN has gone by undecoded */
} decoder;

/* Which byte of a step goes to `lane` of a batch's vector `v`, if nothing else is said. */
INLINE int usual_byte_at(int v, int lane) { return lane / 4 * 16 + v * 4 + lane % 4; }

/* Each back end provides
 *
 *   make_decoder(codec, values)
 *   read_batch(codec, decoder, source, half)   two vectors, from which
 *   weights_at(codec, decoder, words, source, v)   takes each of the four vectors of f32
 *   byte_at(codec, v, lane)   where in the step that weight is stored
 *   missing_factor(codec)     what the weights must still be multiplied by
 *   step_scales(codec, scales, block_of)   the scales of a step's lanes, from those of its runs */
#if defined(LQ_AVX2) || defined(LQ_AVX512)
#include "kernels/matrix/weights_x86.h"
#else
#include "kernels/matrix/weights_128.h"
#endif

#endif
