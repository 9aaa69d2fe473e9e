/* Decoding a panel two columns at a time. In a panel of 8-bit floats, and in one of bf16, a unit is
 * such a pair. */
#ifndef LQ_KERNELS_PRODUCTS_PAIRS_H
#define LQ_KERNELS_PRODUCTS_PAIRS_H

#include "codecs/vector.h"
#include "simd/lanes.h"

/* Each 32-bit lane holds the two columns of one output, as bf16. */
INLINE shorts load_bf16_pairs(lq_type type, const uint8_t *source) {
    if (type == LQ_BF16) return load_shorts(source);
    const vi codes = spread_for_shorts(vi_load(source));
    return type == LQ_E8M0 ? e8m0_to_bf16(codes) : decode_to_bf16(type, codes);
}

/* Two vectors for the first column, and then two for the second. */
INLINE floats split_bf16_pairs(shorts pairs) {
    floats f;
    UNROLLED for (int i = 0; i < 4; i++) f.v[i] = (vf)i32_half(pairs.v[i % 2], i / 2);
    return f;
}

/* Where f16 converts in one instruction, that is the quickest way to decode e4m3 and e5m2. It leaves
 * e4m3 too small by a factor, which the epilogue makes up for. */
enum { E4M3_FACTOR = HAS_FMA ? 256 : 1 };

INLINE bool goes_through_f16(lq_type type) {
    return HAS_FMA && (type == LQ_E4M3 || type == LQ_E5M2);
}

/* e5m2 is an f16's high byte. e4m3 has one exponent bit fewer, so it moves down a place and the copy
 * of its sign is cleared. That turns its NaN into a number. */
INLINE shorts pairs_to_f16(lq_type type, vi codes) {
    const vi first = u16_shift_left(codes, 8);
    if (type == LQ_E5M2) return (shorts){{first, codes & u16_splat(0xFF00)}};
    return (shorts){{(vi)((i16_lanes)first >> 1) & u16_splat(0xBF80),
                     (vi)((i16_lanes)codes >> 1) & u16_splat(0xBF80)}};
}

#endif
