/* A panel's codes, as the integers that simd/dot.h multiplies. */
#ifndef LQ_KERNELS_PRODUCTS_INTEGER_CODES_H
#define LQ_KERNELS_PRODUCTS_INTEGER_CODES_H

#include "codecs/codes.h"
#include "kernels/products/bit_fields.h"
#include "simd/dot.h"
#include "simd/transpose.h"

/* Whether the codes can be summed in 16 bits, at least over 16 columns. */
INLINE bool is_small(lq_codes codes) { return code_formats[codes].most <= 32; }

INLINE bool is_expanded(lq_codes codes) {
    return codes == CODES_SMALL_BYTES || codes == CODES_UINT5_BYTES;
}

/* A 16-bit sum takes half of a run's products. Over 32 columns, that is too many for these. */
INLINE bool needs_two_sums(lq_codes codes) {
    return adds_in_16_bits(is_small(codes)) && code_formats[codes].most > 16;
}

/* Sixteen times -16 * -128 is 32768, one more than 16 bits hold, but -32768 fits. So int5 is packed
 * with its sign reversed, as -15 to 16, and x's scale makes up for that. int6, whose runs are half
 * as long, is alike. Flipping every bit of a code does it: 0 for -16 becomes 31 for 16. */
INLINE bool is_negated(lq_codes codes) { return codes == CODES_INT5 || codes == CODES_INT6; }

/* What must be added to each value to make it unsigned. A table goes with expanded int8. */
INLINE int unsigned_bias(lq_codes codes) {
    if (codes == CODES_IQ4) return 128;
    return is_negated(codes) ? code_formats[codes].most : -code_formats[codes].least;
}

INLINE int bias_of(lq_codes codes) { return DOT_IS_UNSIGNED ? unsigned_bias(codes) : 0; }

/* With 4 or 8 bits, the codes of any unit fill whole slabs. */
INLINE int unit_of(lq_codes codes) { return code_bits(codes) % 4 ? 4 : DOT_DEPTH; }

INLINE vi look_up_codes(lq_codes codes, vi indices, int bias) {
    if (HAS_LOOKUP || codes != CODES_E2M1)
        return lookup16(u8_add(table16(code_formats[codes].table), u8_splat(bias)), indices);
    /* The steps are 1 up to code 4, then 2, and 4 to reach code 7. */
    const vi code = indices & u8_splat(7), last = u8_subs(code, u8_splat(6));
    const vi size = u8_add(u8_add(code, u8_subs(code, u8_splat(4))), u8_add(last, last));
    const vi is_negative = (vi)((i8_lanes)indices > 7);
    return u8_add(u8_sub(size ^ is_negative, is_negative), u8_splat(bias));
}

/* The packed nibbles that hold a vector of a step, and of the step beside it. */
INLINE vi load_packed_nibbles(const uint8_t *slabs, int64_t step, int64_t part) {
    return vi_in_register(vi_load(slabs + (step / 2 * DOT_PARTS + part) * VECTOR_BYTES));
}

/* One of the DOT_PARTS vectors of weights for a step of DOT_DEPTH columns. */
INLINE vi load_weights(lq_codes codes, const uint8_t *slabs, int64_t step, int64_t part) {
    const int bits = code_bits(codes), unit = unit_of(codes);
    const int64_t slab_bytes = (int64_t)2 * LANES * unit;
    if (codes == CODES_INT4 && !DOT_IS_UNSIGNED) { /* it stays in two's complement */
        const vi packed = load_packed_nibbles(slabs, step, part);
        return (vi)((i8_lanes)(step % 2 ? packed : (vi)((u8_lanes)packed << 4)) >> 4);
    }
    vi fields;
    if (unit == DOT_DEPTH) {
        fields = load_fields(bits, slabs + part * VECTOR_BYTES, slab_bytes, step);
    } else {
        const uint8_t *half = slabs + part / 2 * VECTOR_BYTES;
        fields = zip_units(unit, load_fields(bits, half, slab_bytes, 2 * step),
                           load_fields(bits, half, slab_bytes, 2 * step + 1), part % 2);
    }
    if (code_formats[codes].table) return look_up_codes(codes, fields, bias_of(codes));
    return DOT_IS_UNSIGNED || bits == 8 ? fields : u8_sub(fields, u8_splat(unsigned_bias(codes)));
}

#endif
