/* Decoding by table. Every code is plus or minus one of its format's 16 base values, times a power
 * of two. So a table of 16 results, scaled or not, decodes them all: look up, and add
 * the exponent. */
#ifndef LQ_CODECS_LOOKUP_DECODERS_H
#define LQ_CODECS_LOOKUP_DECODERS_H

#include "codecs/formats.h"
#include "codecs/hif8_binades.h"
#include "simd/simd.h"

/* The 16 base values, as bf16. */
INLINE const uint16_t *base_values(lq_type type) {
    /* Codes 0 to 15: the subnormals and the least normal binade. */
    static const uint16_t e4m3[16] = {0,      0x3B00, 0x3B80, 0x3BC0, 0x3C00, 0x3C20,
                                      0x3C40, 0x3C60, 0x3C80, 0x3C90, 0x3CA0, 0x3CB0,
                                      0x3CC0, 0x3CD0, 0x3CE0, 0x3CF0};
    /* Codes 0 to 7 likewise, then infinity and NaN. */
    static const uint16_t e5m2[16] = {0,      0x3780, 0x3800, 0x3840, 0x3880, 0x38A0,
                                      0x38C0, 0x38E0, 0x7F80, 0x7FC0, 0x7FC0, 0x7FC0};
    /* 2^-23 with each mantissa of no, one, two and three bits, then infinity. */
    static const uint16_t hif8[16] = {0x3400, 0x3400, 0x3440, 0x3400, 0x3420, 0x3440,
                                      0x3460, 0x3400, 0x3410, 0x3420, 0x3430, 0x3440,
                                      0x3450, 0x3460, 0x3470, 0x7F80};
    static const uint16_t e2m1[16] = {0,      0x3F00, 0x3F80, 0x3FC0, 0x4000, 0x4040,
                                      0x4080, 0x40C0, 0x8000, 0xBF00, 0xBF80, 0xBFC0,
                                      0xC000, 0xC040, 0xC080, 0xC0C0};
    static const uint16_t int4[16] = {0,      0x3F80, 0x4000, 0x4040, 0x4080, 0x40A0,
                                      0x40C0, 0x40E0, 0xC100, 0xC0E0, 0xC0C0, 0xC0A0,
                                      0xC080, 0xC040, 0xC000, 0xBF80};
    if (type == LQ_E4M3) return e4m3;
    if (type == LQ_E5M2) return e5m2;
    if (type == LQ_HIF8) return hif8;
    if (type == LQ_E2M1) return e2m1;
    if (type == LQ_INT4) return int4;
    MISSING_CASE(type);
}

/* The low and high bytes of 16 results. */
typedef struct {
    vi low, high;
} result_table;

INLINE result_table load_result_table(const uint16_t *results) {
    static const uint8_t even_then_odd[16] = {0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15};
    vi first = lookup16(table16(results), table16(even_then_odd));
    vi second = lookup16(table16(results + 8), table16(even_then_odd));
    return (result_table){join_first_eights(first, second), join_second_eights(first, second)};
}

typedef struct {
    vi index;
    vi exponent; /* in steps of 2^-exponent_shift(type) */
} split_code;

INLINE int exponent_shift(lq_type type) {
    return type == LQ_HIF8 ? 0 : format_of(type).mantissa_bits;
}

INLINE split_code split_minifloat(lq_type type, vi magnitude) {
    const int binade = 1 << format_of(type).mantissa_bits;
    vi index = u8_min(magnitude, (magnitude & u8_splat(binade - 1)) | u8_splat(binade));
    vi exponent = u8_sub(magnitude, index);
    if (type == LQ_E5M2) {
        vi is_special = u8_equal(exponent, u8_splat(0x7C - binade));
        return (split_code){u8_add(index, is_special & u8_splat(binade)), exponent & ~is_special};
    }
    return (split_code){index, exponent};
}

/* A code's bits 6..3 say how its last three divide into exponent and mantissa. */
INLINE split_code split_hif8_fields(vi magnitude) {
    static const uint8_t mantissa_masks[16] = {0, 7, 7, 7, 7, 7, 7, 7, 3, 3, 3, 3, 1, 1, 1, 1};

    static const uint8_t least_exponents[16] = {0,  23, 24, 22, 25, 26, 21, 20,
                                                27, 29, 18, 16, 31, 35, 12, 8};
    /* XOR with a key turns the exponent's bits into an index of `exponent_steps`: 8 to 15 for three
     * bits, even for two, and 1 or 5 for one. It also reverses them where E is negative. */
    static const uint8_t keys[16] = {8, 0, 0, 0, 0, 0, 0, 0, 1, 1, 5, 5, 0, 0, 6, 6};
    static const uint8_t exponent_steps[16] = {0, 0, 1, 0, 2, 1, 3, 0, 0, 1, 2, 3, 4, 5, 6, 7};
    vi head = u8_shift_right(magnitude, 3), tail = magnitude & u8_splat(7);
    vi mask = lookup16(table16(mantissa_masks), head), mantissa = tail & mask;
    vi steps = lookup16(table16(exponent_steps), tail ^ mantissa ^ lookup16(table16(keys), head));
    vi exponent = u8_add(lookup16(table16(least_exponents), head), steps);
    /* An index of all ones looks up 0. */
    return (split_code){u8_add(mask, mantissa) | u8_equal(magnitude, vi_zero()), exponent};
}

INLINE split_code split_hif8(vi magnitude) {
#if defined(LQ_VBMI) /* looks up what the fields give; the compiler lifts that out of the loop */
    split_code low = split_hif8_fields(u8_ramp()),
               high = split_hif8_fields(u8_ramp() | u8_splat(64));
    return (split_code){lookup128((shorts){{low.index, high.index}}, magnitude),
                        lookup128((shorts){{low.exponent, high.exponent}}, magnitude)};
#else
    return split_hif8_fields(magnitude);
#endif
}

/* For the 8-bit formats the table is bf16 and not negative, and adding exponents must not leave its
 * normal range. Zeros in `keep_exponent` serve a table that was scaled by 0. */
INLINE shorts decode_by_table(lq_type type, vi codes, result_table table, vi keep_exponent) {
    if (format_of(type).bits == 4)
        return interleave(lookup16(table.low, codes), lookup16(table.high, codes));
    vi magnitude = codes & u8_splat(0x7F);
    split_code split = type == LQ_HIF8 ? split_hif8(magnitude) : split_minifloat(type, magnitude);
    vi low = lookup16(table.low, split.index),
       high = lookup16(table.high, split.index) | (codes ^ magnitude);
    vi exponent = split.exponent & keep_exponent;
    /* Without a base value of its own, NaN becomes all ones, which the saturating add keeps. */
    if (type == LQ_E4M3) {
        low = u8_select_equal(magnitude, u8_splat(0x7F), u8_splat(0xFF), low);
        high = u8_select_equal(magnitude, u8_splat(0x7F), u8_splat(0xFF), high);
    }
    if (type == LQ_HIF8 &&
        RARELY(u8_either_equal(magnitude, u8_splat(HIF8_INFINITY), codes, u8_splat(0x80)))) {
        vi is_infinite = u8_equal(magnitude, u8_splat(HIF8_INFINITY)),
           is_nan = u8_equal(codes, u8_splat(0x80));
        low = vi_select(is_infinite, lookup16(table.low, u8_splat(15)), low) | is_nan;
        high =
            vi_select(is_infinite, lookup16(table.high, u8_splat(15)) | (codes ^ magnitude), high) |
            is_nan;
        exponent &= ~is_infinite;
    }
    shorts results = interleave(low, high), exponents = interleave(exponent, vi_zero());
    UNROLLED_FOR (int i = 0; i < 2; i++)
        results.v[i] =
            u16_adds(results.v[i], u16_shift_left(exponents.v[i], 7 - exponent_shift(type)));
    return results;
}

INLINE shorts look_up_bf16(lq_type type, vi codes) {
    return decode_by_table(type, codes, load_result_table(base_values(type)), ~vi_zero());
}

/* e2m1 times a power of two: `exponents` are added to the bf16 values that aren't zero. */
INLINE shorts decode_e2m1_by_exponents(vi codes, shorts exponents) {
    static const int8_t nonzero[16] = {0, -1, -1, -1, -1, -1, -1, -1,
                                       0, -1, -1, -1, -1, -1, -1, -1};
    const vi is_nonzero = lookup16(table16(nonzero), codes);
    const shorts masks = interleave(is_nonzero, is_nonzero);
    shorts results = look_up_bf16(LQ_E2M1, codes);
    UNROLLED_FOR (int i = 0; i < 2; i++)
        results.v[i] = u16_add(results.v[i], exponents.v[i] & masks.v[i]);
    return results;
}

#endif
