/* Decoding a panel two columns at a time. In a panel of 8-bit floats, and in one of bf16, a unit is
 * such a pair. */
#ifndef LQ_KERNELS_PRODUCTS_PAIRS_H
#define LQ_KERNELS_PRODUCTS_PAIRS_H

#include "codecs/float_vector.h"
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
    UNROLLED_FOR (int i = 0; i < 4; i++) f.v[i] = (vf)i32_half(pairs.v[i % 2], i / 2);
    return f;
}

/* ---- Quicker ways for weights ----
 *
 * These decode a NaN as some number, because it costs less to look out for one than to decode it.
 * Each output has two bytes of `watch`, and one of them becomes 0 when a NaN goes by. end_decoder
 * then makes that output NaN. */

typedef struct {
    shorts low_bytes, high_bytes; /* of each magnitude as bf16, with HAS_WIDE_LOOKUP */
    vi watch;
} pair_decoder;

/* Where f16 converts in one instruction, e4m3 and e5m2 go through that. It leaves e4m3 too small by
 * a factor, which the epilogue makes up for. */
enum { USES_F16 = HAS_FMA && !HAS_WIDE_LOOKUP, E4M3_FACTOR = USES_F16 ? 256 : 1 };

INLINE pair_decoder start_decoder(lq_type type) {
    pair_decoder d = {.watch = u8_splat(1)};
    (void)type;
#if HAS_WIDE_LOOKUP
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        if (format_of(type).bits != 8) break;
        const shorts values = decode_to_bf16(type, u8_ramp() | u8_splat(64 * i));
        d.low_bytes.v[i] =
            pack_unsigned((shorts){{u16_byte(values.v[0], 0), u16_byte(values.v[1], 0)}});
        d.high_bytes.v[i] =
            pack_unsigned((shorts){{u16_byte(values.v[0], 1), u16_byte(values.v[1], 1)}});
    }
#endif
    return d;
}

INLINE shorts decode_bf16_pairs(lq_type type, pair_decoder *d, const uint8_t *source) {
    (void)d;
#if HAS_WIDE_LOOKUP
    if (format_of(type).bits == 8) {
        const vi loaded = vi_in_register(vi_load(source)), codes = spread_for_shorts(loaded);
        /* hif8's NaN would pass for -0. */
        if (type == LQ_HIF8) d->watch = u8_min(d->watch, loaded ^ u8_splat(0x80));
        return interleave(lookup128(d->low_bytes, codes),
                          lookup128(d->high_bytes, codes) | (codes & u8_splat(0x80)));
    }
#endif
    return load_bf16_pairs(type, source);
}

/* On x86, a vector's upper half converts faster from memory than through a shuffle. */
INLINE floats widen_f16(shorts halves) {
    floats f = load_floats(LQ_F16, (const uint8_t *)&halves);
#if defined(LQ_AVX2) || defined(LQ_AVX512)
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        vi stored = halves.v[i];
        __asm__("" : "+m"(stored));
        f.v[2 * i + 1] = load_float_vector(LQ_F16, (const uint8_t *)&stored + VECTOR_BYTES / 2);
    }
#endif
    return f;
}

/* e5m2 is an f16's high byte. e4m3 has one exponent bit fewer, so it moves down a place and the
 * copy of its sign is cleared. The first column gets into the high bytes by being loaded from one
 * byte earlier, which must be readable. */
INLINE floats decode_through_f16(lq_type type, pair_decoder *d, const uint8_t *source) {
    shorts halves = {{vi_load(source - 1), vi_in_register(vi_load(source))}};
    if (type == LQ_E4M3) d->watch = u8_min(d->watch, ~halves.v[1] & u8_splat(0x7F));
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        if (type == LQ_E4M3) halves.v[i] = (vi)((i16_lanes)halves.v[i] >> 1);
        halves.v[i] &= u16_splat(type == LQ_E4M3 ? 0xBF80 : 0xFF00);
    }
    return widen_f16(halves);
}

INLINE floats decode_pair(lq_type type, pair_decoder *d, const uint8_t *source) {
    if (type == LQ_F32 || type == LQ_F16) return load_floats(type, source);
    if (USES_F16 && (type == LQ_E4M3 || type == LQ_E5M2))
        return decode_through_f16(type, d, source);
    return split_bf16_pairs(decode_bf16_pairs(type, d, source));
}

/* Two blocks of a panel's scales, exactly. */
INLINE floats load_scale_pair(lq_type type, const uint8_t *source) {
    if (is_float(type)) return load_floats(type, source);
    if (type == LQ_E4M3 && HAS_FMA &&
        !RARELY(vi_any(u8_equal(vi_load(source) | u8_splat(0x80), u8_splat(0xFF))))) {
        floats f = decode_through_f16(type, &(pair_decoder){0}, source);
        UNROLLED_FOR (int i = 0; i < 4; i++) f.v[i] *= f32_splat(256);
        return f;
    }
    return split_bf16_pairs(load_bf16_pairs(type, source));
}

/* Overwrites the 32-bit lanes of outputs that saw a NaN, in some rows `stride` bytes apart. */
__attribute__((cold, noinline, unused)) static void mark_nans(vi watch, uint8_t *rows,
                                                              int64_t count, int64_t stride) {
    uint8_t seen[2 * LANES][2];
    vi_store(seen, watch);
    for (int64_t row = 0; row < count; row++)
        for (int64_t i = 0; i < 2 * LANES; i++)
            if (!seen[i][0] || !seen[i][1])
                memset(rows + row * stride + bytes_of(LQ_F32, i), 0xFF, sizeof(float));
}

INLINE void end_decoder(lq_type type, const pair_decoder *d, void *rows, int64_t count,
                        int64_t stride) {
    const bool watches = (type == LQ_E4M3 && USES_F16) || (type == LQ_HIF8 && HAS_WIDE_LOOKUP);
    if (watches && RARELY(vi_any(u8_subs(u8_splat(1), d->watch))))
        mark_nans(d->watch, rows, count, stride);
}

#endif
