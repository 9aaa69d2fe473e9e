/* The steps behind codecs/hif8.h for a tier that can't look bytes up in vectors. It looks each lane
 * up instead, which is faster than finding the tapered fields by arithmetic. */
#ifndef LQ_CODECS_PORTABLE_HIF8_H
#define LQ_CODECS_PORTABLE_HIF8_H

#include "codecs/hif8_binades.h"
#include "simd/simd.h"

INLINE vi hif8_half(vi binade) {
    const vi one = u8_splat(HIF8_BINADE_OF_ONE);
    vi distance = u8_subs(binade, one) | u8_subs(one, binade);
    vi half = u8_sub(u8_splat(1), above(distance, 3));
    half = doubled_where(above(distance, 7), half);
    half = doubled_where(above(distance, 15), half);
    half = doubled_where(above(distance, 22), half);
    return half & above(binade, 0);
}

/* A binade's 16 codes, by the top four mantissa bits. Each passes through the macro F. */
// clang-format off
#define HIF8_CODE(F, m, first, next, half) \
    F((m) + (half) > 15 || !(half) ? (next) : (first) + ((m) + (half)) / (2 * (half) + !(half))),
#define HIF8_CODES(F, m, ...) \
    HIF8_CODE(F, m, __VA_ARGS__) HIF8_CODE(F, (m) + 1, __VA_ARGS__) \
    HIF8_CODE(F, (m) + 2, __VA_ARGS__) HIF8_CODE(F, (m) + 3, __VA_ARGS__)
#define HIF8_ROW(F, ...) \
    HIF8_CODES(F, 0, __VA_ARGS__) HIF8_CODES(F, 4, __VA_ARGS__) \
    HIF8_CODES(F, 8, __VA_ARGS__) HIF8_CODES(F, 12, __VA_ARGS__)
// clang-format on

#define HIF8_POSITIVE(code) ((code) == HIF8_INFINITY ? 0x6E : (code))
#define HIF8_NEGATIVE(code) ((code) ? HIF8_POSITIVE(code) | 0x80 : 0)
#define HIF8_PLAIN_ROW(...) HIF8_ROW(, __VA_ARGS__)
#define HIF8_POSITIVE_ROW(...) HIF8_ROW(HIF8_POSITIVE, __VA_ARGS__)
#define HIF8_NEGATIVE_ROW(...) HIF8_ROW(HIF8_NEGATIVE, __VA_ARGS__)

/* Rounds to nearest and saturates, by each f32's sign, exponent and top four mantissa bits. */
INLINE void store_hif8_by_table(uint8_t *target, floats values) {
    enum {
        FIRST = 16 * (127 - HIF8_BINADE_OF_ONE),
        END = FIRST + 16 * (HIF8_OVERFLOW_BINADE + 1),
        NEGATIVE = 4096
    };
    // clang-format off
    static const uint8_t codes[2 * NEGATIVE] = {
        [FIRST] = HIF8_BINADES(HIF8_POSITIVE_ROW) [END ... NEGATIVE - 1] = 0x6E,
        [NEGATIVE + FIRST] = HIF8_BINADES(HIF8_NEGATIVE_ROW)
        [NEGATIVE + END ... 2 * NEGATIVE - 1] = 0xEE};
    // clang-format on
    const shorts high = high_shorts(values);
    uint64_t fours[BATCH / 4];
    store_shorts((uint8_t *)fours,
                 (shorts){{u16_shift_right(high.v[0], 3), u16_shift_right(high.v[1], 3)}});
    /* Without `volatile`, gcc loads each index alone and joins the codes into a vector. Both are
     * slower. */
    UNROLLED_FOR (int64_t first = 0; first < BATCH; first += 4) {
        const uint64_t four = ((volatile uint64_t *)fours)[first / 4];
        UNROLLED_FOR (int i = 0; i < 4; i++)
            ((volatile uint8_t *)target)[first + i] =
                codes[(uint16_t)(four >> 16 * (IS_BIG_ENDIAN ? 3 - i : i))];
    }
}

INLINE vi hif8_nearest(vi binade, vi mantissa, vi half) {
    static const uint8_t codes[] = {HIF8_BINADES(HIF8_PLAIN_ROW)};
    (void)half;
    shorts shifted = interleave(u16_shift_left(mantissa & u8_splat(15), 4),
                                u8_add(binade, i8_greater(vi_zero(), mantissa)));
    uint16_t at[BATCH];
    store_shorts((uint8_t *)at,
                 (shorts){{u16_shift_right(shifted.v[0], 4), u16_shift_right(shifted.v[1], 4)}});
    __asm__("" : "+m"(at)); /* loads are cheaper than extracting lanes */
    uint64_t eights[2] = {0, 0};
    UNROLLED_FOR (int i = 0; i < BATCH; i++)
        eights[i / 8] |= (uint64_t)codes[at[i]] << 8 * (IS_BIG_ENDIAN ? 7 - i % 8 : i % 8);
    return simde_mm_set_epi64x((int64_t)eights[1], (int64_t)eights[0]);
}

#endif
