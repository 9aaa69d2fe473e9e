/* e4m3 and hif8 as a small signed integer times a power of two, for integer arithmetic. */
#ifndef LQ_CODECS_LOOKUP_SIGNIFICANDS_H
#define LQ_CODECS_LOOKUP_SIGNIFICANDS_H

#include "codecs/lookup/decoders.h"
#include "simd/words.h"

/* A code's value is significand * 2^(exponent + least_exponent_of(type)). Both are bytes. The
 * significand is a multiple of 8, from -120 to 120, and zero has the exponent 0. e4m3's 1.5 has the
 * significand 96 and the exponent 6. */
typedef struct {
    vi significand, exponent;
} significand_form;

enum { NOT_FINITE_EXPONENT = 0xFF };

INLINE int least_exponent_of(lq_type type) { return type == LQ_HIF8 ? -29 : -12; }

INLINE significand_form split_magnitudes(lq_type type, vi magnitude) {
    if (type == LQ_HIF8) {
        /* The mantissas of base_values(LQ_HIF8). */
        static const uint8_t significands[16] = {64, 64, 96, 64, 80,  96,  112, 64,
                                                 72, 80, 88, 96, 104, 112, 120, 0};
        const split_code split = split_hif8_fields(magnitude);
        return (significand_form){lookup16(table16(significands), split.index),
                                  split.exponent | u8_equal(magnitude, u8_splat(HIF8_INFINITY))};
    }
    /* The index is below 16 and the exponent counts eighths, so no bit crosses to another byte. */
    const split_code split = split_minifloat(type, magnitude);
    return (significand_form){u16_shift_left(split.index, 3),
                              u16_shift_right(split.exponent, 3) |
                                  u8_equal(magnitude, u8_splat(format_of(type).nan_code))};
}

INLINE significand_form split_float8(lq_type type, vi codes) {
#if defined(LQ_VBMI) /* the compiler lifts the tables out of the loop */
    const significand_form low = split_magnitudes(type, u8_ramp()),
                           high = split_magnitudes(type, u8_ramp() | u8_splat(64));
    significand_form form = {lookup128((shorts){{low.significand, high.significand}}, codes),
                             lookup128((shorts){{low.exponent, high.exponent}}, codes)};
#else
    significand_form form = split_magnitudes(type, codes & u8_splat(0x7F));
#endif
    if (type == LQ_HIF8)
        form.exponent = u8_select_equal(codes, u8_splat(format_of(type).nan_code),
                                        u8_splat(NOT_FINITE_EXPONENT), form.exponent);
    form.significand = i8_with_signs(form.significand, codes);
    return form;
}

#endif
