/* Dot products of bytes, for the products with integer weights. Each 32-bit lane of a result
 * belongs to one output, so no sum crosses lanes.
 *
 * A vector of weights holds DOT_DEPTH consecutive bytes of each of several outputs, and DOT_PARTS
 * such vectors cover 2 * LANES outputs. dot() multiplies one by DOT_ROWS rows of activations. The
 * registers have room for the sums of DOT_STRIP_ROWS rows, or for the sums and the f32 outputs of
 * DOT_HELD_ROWS rows.
 *
 * x86 multiplies unsigned bytes by signed ones. So with DOT_IS_UNSIGNED, a bias is added to each
 * weight. A sum is then too large by the bias times the sum of the activations. We call that the
 * excess, and start the sum from its negative.
 *
 * `small` promises that no weight is over 32 in magnitude. Some instruction sets can then add in 16
 * bits. Each such sum takes two products from each call of dot(), and the caller must total it
 * before it can overflow. Each instruction set provides:
 *
 *   adds_in_16_bits(small)              whether it does that
 *   dot_value_bytes(small)              the width that activations are stored in
 *   dot_value_at(small, place)          which activation is stored at that place
 *   dot_excess(small, bias, a, b)       the excess, ready for dot_start. Of every four activations,
 *                                       the first two are summed in a and the others in b.
 *   dot_start(excess)                   the sums to start from
 *   dot_go_on(sums, excess)             takes a further excess from sums of 32 bits
 *   dot(small, sums, w, rows, i)        adds the products with activations i and up of each row
 *   dot_along(small, sums, w, values)   the same for a whole vector of one output's weights. If
 *                                       activations are widened, the even ones come first.
 *   dot_total(small, parts, row, half)  one row's sums for the first or second LANES outputs */
#ifndef LQ_SIMD_DOT_H
#define LQ_SIMD_DOT_H

#if defined(LQ_NEON)
#include "simd/neon/dot.h"
#else
#include "simd/x86/dot.h"
#endif

enum { DOT_PARTS = 2 * LANES * DOT_DEPTH / VECTOR_BYTES };

#endif
