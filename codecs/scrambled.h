/* Decoders for the GEMV kernels, which sum along a row and so don't care about order. They are
 * quicker than load_batch because they take three liberties: values may be scrambled, they may be
 * off by a constant factor, and a NaN may only be noted for later.
 *
 * Scrambling has a limit. Lane i of every vector comes from the same 32 columns, so one vector of
 * scales serves a whole step (see codecs/steps.h). Each instruction set provides:
 *
 *   make_decoder(type, values)
 *   read_batch(type, decoder, source, half)        a batch, decoded as far as 16 bits allow
 *   weights_at(type, decoder, shorts, source, v)   vector v of that batch's four, as f32
 *   byte_at(type, v, lane)                         where in the step that value is stored
 *   missing_factor(type)                           what the values must still be multiplied by */
#ifndef LQ_CODECS_SCRAMBLED_H
#define LQ_CODECS_SCRAMBLED_H

#if defined(LQ_AVX2) || defined(LQ_AVX512)
#include "codecs/x86/scrambled.h"
#else
#include "codecs/scrambled_128.h"
#endif

#endif
