/* Dot products of bytes, for the linear layer. Each 32-bit lane of a result belongs to one output,
 * so no sum crosses lanes.
 *
 * A vector of weights holds DOT_DEPTH consecutive bytes of each of several outputs. dot() multiplies
 * those by as many values of DOT_ROWS rows of activations, and DOT_PARTS vectors cover 2 * LANES
 * outputs. `small` promises weights of at most 12 in magnitude, and at most eight calls to dot() for
 * each sum, which lets some instruction sets add in 16 bits. The registers hold the sums of
 * DOT_TILE_ROWS rows.
 *
 *   dot_value_bytes(small)       the width that activations are stored in: DOT_VALUE_BYTES or
 *                                DOT_SMALL_VALUE_BYTES
 *   dot_value_at(small, place)   which activation is stored at that place
 *   dot_start(excess)            the sums to start from
 *   dot_go_on(sums, excess)      adds a further excess, unless the sums have 16 bits
 *   dot(small, sums, w, rows, i) adds the products with values i and up of each row
 *   dot_total(small, parts, row, half)   one row's sums for the first or second LANES outputs
 *   dot_along(small, sums, w, values)    the same for a vector of one output's weights, and as many
 *                                activations: if they are widened, the even ones and then the odd
 *   adds_in_16_bits(small)       whether the limit of eight calls applies
 *
 * x86 multiplies unsigned by signed bytes, so with DOT_IS_UNSIGNED the weights carry a bias. The
 * bias times the sum of the activations is the excess, and the sums start from its negative.
 * dot_excess(small, bias, first, second) makes it from the sums of the first and of the second two
 * of every four activations. */
#ifndef LQ_SIMD_DOT_H
#define LQ_SIMD_DOT_H

#if defined(LQ_NEON)
#include "simd/neon/dot.h"
#else
#include "simd/x86/dot.h"
#endif

enum { DOT_PARTS = 2 * LANES * DOT_DEPTH / VECTOR_BYTES };

INLINE vf i32_to_f32(vi integers) { return __builtin_convertvector((i32_lanes)integers, vf); }

#endif
