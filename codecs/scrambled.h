/* Decoders for a sum along a row, which doesn't care about order. They are quicker than load_batch
 * because they may scramble the values, be off by a constant factor, and leave NaN to be noticed
 * later. No value leaves its 32 columns, and lane i of every vector comes from the same 32, so one
 * vector of scales serves a whole step. Each instruction set provides:
 *
 *   make_decoder(type, values)
 *   read_batch(type, decoder, source, half)        two vectors, from which
 *   weights_at(type, decoder, shorts, source, v)   takes each of the four vectors of f32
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
