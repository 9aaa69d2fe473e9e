/* int8, int4 and e2m1 codes, as the integers that simd/dot.h multiplies. */
#ifndef LQ_KERNELS_PRODUCTS_INTEGER_CODES_H
#define LQ_KERNELS_PRODUCTS_INTEGER_CODES_H

#include "codecs/vector.h"
#include "simd/dot.h"

/* Expanded 4-bit weights are a form of their own: bytes that are known to be small. */
#define SMALL_BYTES LQ_NO_TYPE

INLINE bool is_small(lq_type weights) { return weights != LQ_INT8; }
INLINE bool has_nibbles(lq_type weights) { return weights == LQ_INT4 || weights == LQ_E2M1; }

INLINE int bias_of(lq_type weights) {
    return !DOT_IS_UNSIGNED ? 0 : weights == LQ_INT8 ? 128 : weights == LQ_INT4 ? 8 : 12;
}

/* Twice an e2m1 value is a whole number. */
INLINE vi doubled_e2m1(vi codes, int bias) {
    static const int8_t doubled[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    if (HAS_LOOKUP) return lookup16(u8_add(table16(doubled), u8_splat(bias)), codes);
    /* The steps are 1 up to code 4, then 2, and 4 to reach code 7. */
    const vi code = codes & u8_splat(7), last = u8_subs(code, u8_splat(6));
    const vi size = u8_add(u8_add(code, u8_subs(code, u8_splat(4))), u8_add(last, last));
    const vi is_negative = (vi)((i8_lanes)codes > 7);
    return u8_add(u8_sub(size ^ is_negative, is_negative), u8_splat(bias));
}

/* The low or the high halves of packed bytes. Packing has already given int4 its bias. */
INLINE vi decode_nibbles(lq_type weights, vi packed, bool high) {
    if (weights == LQ_INT4 && !DOT_IS_UNSIGNED)
        return (vi)((i8_lanes)(high ? packed : (vi)((u8_lanes)packed << 4)) >> 4);
    const vi codes = u8_shift_right(packed, high ? 4 : 0) & u8_splat(0x0F);
    return weights == LQ_E2M1 ? doubled_e2m1(codes, bias_of(weights)) : codes;
}

#endif
