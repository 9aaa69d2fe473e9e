/* Reading and writing a batch in any format. Each instruction set's formats.h provides:
 *
 *   floats load_floats(type, p), store_floats(type, p, floats)   f32, f16 and bf16
 *   floats load_int8(p), load_int4(p)
 *   vi load_nibbles(p), store_nibbles(p, vi)     4-bit codes, one per byte
 *   vi encode_minifloat(type, floats, limit)     e4m3, e5m2 and e2m1, up to the code `limit`
 *   vi encode_integer(type, floats)              int8 and int4
 *   shorts decode_to_bf16(type, vi)              the 8-bit floats and the 4-bit formats, exactly
 *
 * This file joins them into load_batch and `encode`. */
#ifndef LQ_CODECS_VECTOR_H
#define LQ_CODECS_VECTOR_H

#include "codecs/hif8.h"
#include "codecs/scalar.h"

#if defined(LQ_PORTABLE)
#include "codecs/portable/formats.h"
#elif defined(LQ_NEON)
#include "codecs/neon/formats.h"
#else
#include "codecs/x86/formats.h"
#endif

INLINE vi load_codes(lq_type type, const uint8_t *source) {
    return format_of(type).bits == 4 ? load_nibbles(source) : vi_load(source);
}

INLINE void store_codes(lq_type type, uint8_t *target, vi codes) {
    if (format_of(type).bits == 4)
        store_nibbles(target, codes);
    else
        vi_store(target, codes);
}

/* An e8m0 byte is a bf16's exponent field. The top mantissa bit turns 00 into 2^-127, and FF into
 * NaN. */
INLINE shorts e8m0_to_bf16(vi codes) {
    vi at_either_end = u8_subs(u8_splat(2), u8_add(codes, u8_splat(1)));
    shorts doubled =
        interleave(u8_select_equal(at_either_end, vi_zero(), vi_zero(), u8_splat(0x80)), codes);
    return (shorts){{u16_shift_right(doubled.v[0], 1), u16_shift_right(doubled.v[1], 1)}};
}

/* The values of a batch. */
INLINE floats load_batch(lq_type type, const uint8_t *source) {
    switch (format_of(type).family) {
    case FAMILY_FLOAT: return load_floats(type, source);
    case FAMILY_EXPONENT: return widen_bf16(e8m0_to_bf16(spread_for_floats(vi_load(source))));
    case FAMILY_INTEGER:
        if (type == LQ_INT8) return load_int8(source);
        if (type == LQ_INT4) return load_int4(source);
        break;
    case FAMILY_MINIFLOAT:
    case FAMILY_HIF8:
        return widen_bf16(decode_to_bf16(type, spread_for_floats(load_codes(type, source))));
    case FAMILY_GGUF:
    case FAMILY_NONE: break;
    }
    MISSING_CASE(type);
}

/* Rounds once. Overflow gives the code `limit`, with its sign; NaN gives any code. */
INLINE vi encode(lq_type type, lq_rounding rounding, floats values, vi limit) {
    switch (format_of(type).family) {
    case FAMILY_INTEGER: return encode_integer(type, values);
    case FAMILY_MINIFLOAT: return encode_minifloat(type, values, limit);
    case FAMILY_HIF8: return encode_hif8(rounding, values, limit);
    case FAMILY_FLOAT:
    case FAMILY_EXPONENT:
    case FAMILY_GGUF:
    case FAMILY_NONE: break;
    }
    MISSING_CASE(type);
}

/* A quicker way than `encode` to store a batch, saturating. False if this batch has none. */
INLINE bool store_by_table(lq_type type, lq_rounding rounding, uint8_t *target, floats values) {
    if (HAS_LOOKUP || type != LQ_HIF8 || rounding != ROUND_NEAREST || RARELY(any_nan(values)))
        return false;
#if !HAS_LOOKUP
    store_hif8_by_table(target, values);
#endif
    (void)target;
    return true;
}

INLINE vi saturating_limit(lq_type type) { return u8_splat(format_of(type).largest_code); }

#endif
