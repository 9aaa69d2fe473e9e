/* The vector vocabulary. Kernels are written once against it, and compiled once per back end with
 * one of LQ_PORTABLE, LQ_AVX2, LQ_AVX512 and LQ_NEON defined; LQ_VBMI adds to LQ_AVX512.
 * codecs/lanes.h lists the small words.
 *
 * Kernels work a batch at a time: BATCH elements, which fill four `vf` as floats or one `vi` as
 * codes. Each back end's formats.h provides, for a batch:
 *
 *   floats load_floats(codec, p), store_floats(codec, p, floats)   f32, f16 and bf16
 *   floats load_int8(p)
 *   vi load_nibbles(p), store_nibbles(p, vi)      4-bit codes, one per byte
 *   vi encode_minifloat(codec, floats, limit)     e4m3, e5m2 and e2m1, up to the code `limit`
 *   vi encode_integer(codec, floats)              int8 and int4
 *   words decode_to_bf16(codec, vi)               the 8-bit floats and the 4-bit formats, exactly
 *   hif8_half and hif8_nearest                    see codecs/hif8.h
 *
 * and this file joins them into load_batch and `encode`. */
#ifndef LQ_CODECS_VECTOR_H
#define LQ_CODECS_VECTOR_H

#include "codecs/lanes.h"

#if defined(LQ_PORTABLE)
#include "codecs/portable/formats.h"
#elif defined(LQ_NEON)
#include "codecs/neon/formats.h"
#else
#include "codecs/x86/formats.h"
#endif

#include "codecs/hif8.h"

INLINE vi load_codes(lq_codec codec, const uint8_t *source) {
    return format_of(codec).bits == 4 ? load_nibbles(source) : vi_load(source);
}

INLINE void store_codes(lq_codec codec, uint8_t *target, vi codes) {
    if (format_of(codec).bits == 4)
        store_nibbles(target, codes);
    else
        vi_store(target, codes);
}

/* An e8m0 byte is a bf16's exponent field. The top mantissa bit turns 00 into 2^-127, and FF into
 * NaN. */
INLINE words e8m0_to_bf16(vi codes) {
    vi at_either_end = u8_subs(u8_splat(2), u8_add(codes, u8_splat(1)));
    words doubled =
        interleave(u8_select_equal(at_either_end, vi_zero(), vi_zero(), u8_splat(0x80)), codes);
    return (words){{u16_shift_right(doubled.v[0], 1), u16_shift_right(doubled.v[1], 1)}};
}

/* The values of a batch in any format but f64. */
INLINE floats load_batch(lq_codec codec, const uint8_t *source) {
    if (is_float(codec)) return load_floats(codec, source);
    if (codec == CODEC_INT8) return load_int8(source);
    vi codes = spread_for_floats(load_codes(codec, source));
    return widen_bf16(codec == CODEC_E8M0 ? e8m0_to_bf16(codes) : decode_to_bf16(codec, codes));
}

/* Rounds once. Overflow gives the code `limit`, with its sign; NaN gives any code. */
INLINE vi encode(lq_codec codec, floats values, vi limit) {
    if (is_integer(codec)) return encode_integer(codec, values);
    if (is_hif8(codec)) return encode_hif8(codec, values, limit);
    return encode_minifloat(codec, values, limit);
}

INLINE vi saturating_limit(lq_codec codec) { return u8_splat(format_of(codec).largest_code); }

#endif
