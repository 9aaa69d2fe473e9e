/* The steps behind codecs/hif8.h for the portable back end. */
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

// clang-format off
#define HIF8_CODE(m, first, next, half) \
    (m) + (half) > 15 || !(half) ? (next) : (first) + ((m) + (half)) / (2 * (half) + !(half)),
#define HIF8_CODES(m, ...) HIF8_CODE(m, __VA_ARGS__) HIF8_CODE((m) + 1, __VA_ARGS__) \
                           HIF8_CODE((m) + 2, __VA_ARGS__) HIF8_CODE((m) + 3, __VA_ARGS__)
#define HIF8_ROW(...) HIF8_CODES(0, __VA_ARGS__) HIF8_CODES(4, __VA_ARGS__) \
                      HIF8_CODES(8, __VA_ARGS__) HIF8_CODES(12, __VA_ARGS__)
// clang-format on

/* A look-up per lane is faster than finding the tapered fields by arithmetic. */
INLINE vi hif8_nearest(vi binade, vi mantissa, vi half) {
    static const uint8_t codes[] = {HIF8_BINADES(HIF8_ROW)};
    (void)half;
    shorts shifted = interleave(u16_shift_left(mantissa & u8_splat(15), 4),
                                u8_add(binade, i8_greater(vi_zero(), mantissa)));
    uint16_t at[BATCH];
    store_shorts((uint8_t *)at,
                 (shorts){{u16_shift_right(shifted.v[0], 4), u16_shift_right(shifted.v[1], 4)}});
    __asm__("" : "+m"(at)); /* loads are cheaper than extracting lanes */
    uint64_t eights[2] = {0, 0};
    UNROLLED for (int i = 0; i < BATCH; i++) eights[i / 8] |=
        (uint64_t)codes[at[i]] << 8 * (IS_BIG_ENDIAN ? 7 - i % 8 : i % 8);
    return simde_mm_set_epi64x((int64_t)eights[1], (int64_t)eights[0]);
}

#endif
