/* The small words of the vocabulary, which each back end writes in its own intrinsics.
 *
 * Types: `vf` (LANES f32) and `vd` (f64) take + - * /. `vi` is bits: it takes & | ^ ~, and each
 * word says how it reads the lanes. A cast between the three keeps the bits. Memory needs no
 * alignment.
 *
 *   f32_, f64_   splat, load, store, round_away; floor, up to 2^22;
 *                clamp(x, least, most), which lets NaN through
 *   f32_         fma, which is unfused on the portable back end; first_f64, second_f64
 *   vi_          zero, load, store, any; load_partial(p, bytes), which fills with zeros;
 *                select(mask, a, b); halves(a, b), which is a's first half and b's second
 *   u8_, i8_, u16_, i16_, i32_
 *                splat, add, sub, min, max and shifts, as far as they are used. adds and subs
 *                saturate; equal and greater give masks; select_equal(a, b, x, y) is a == b ? x : y
 *   fold_max     see fold_all_max below
 *   stream_16_bytes(target, source), both aligned, and finish_streaming
 *
 * Changes of width work on a whole batch. x86 does them inside each 16 bytes, so its narrow lanes
 * are in a scrambled order, which lane-by-lane code doesn't notice:
 *
 *   high_words(floats), low_words(floats)          32 to 16 bits; widen_bf16(words) goes back
 *   pack_signed(words), pack_unsigned(words)       16 to 8 bits; interleave(low, high) goes back
 *   pack_signs(words)                              bytes whose bit 7 is the sign
 *   gather_from_floats(vi), gather_from_words(vi)  put narrowed bytes in order
 *   spread_for_floats(vi), spread_for_words(vi)    scramble bytes, so that widening orders them
 *   any_nan(floats), nan_bytes(floats)             the second is a mask, in order
 *
 * With HAS_LOOKUP, table16(p) loads 16 bytes for lookup16(table, index), and join_first_eights and
 * join_second_eights combine two such tables. lookup(p, size, index) reads the first `size`
 * entries, at most 48, of a 64-byte array. */
#ifndef LQ_CODECS_LANES_H
#define LQ_CODECS_LANES_H

#include "codecs/formats.h"
#include "codecs/hif8_binades.h"
#include "codecs/scalar.h"

#define RARELY(condition) __builtin_expect_with_probability(!!(condition), 0, 0.999)
/* For short loops over vectors, which must be unrolled to stay in registers. */
#if defined(LQ_SANITIZED)
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

#if defined(LQ_PORTABLE)
#include "codecs/portable/lanes.h"
#elif defined(LQ_AVX2)
#include "codecs/x86/avx2.h"
#elif defined(LQ_AVX512)
#include "codecs/x86/avx512.h"
#elif defined(LQ_NEON)
#include "codecs/neon/lanes.h"
#else
#error "no back end is selected"
#endif

enum { BATCH = 4 * LANES, VECTOR_BYTES = 4 * LANES };

#if !defined(LQ_AVX512)
INLINE vi vi_load_partial(const void *source, int64_t bytes) {
    uint8_t padded[VECTOR_BYTES] = {0};
    memcpy(padded, source, (size_t)bytes);
    return vi_load(padded);
}
#endif

INLINE words load_words(const uint8_t *source) {
    return (words){{vi_load(source), vi_load(source + VECTOR_BYTES)}};
}

INLINE void store_words(uint8_t *target, words values) {
    vi_store(target, values.v[0]);
    vi_store(target + VECTOR_BYTES, values.v[1]);
}

/* Reduces LANES vectors at once, halving their number at each level: 32-bit lane i of the result is
 * the maximum over vectors[i]. Unless `wide`, the two 16-bit halves of a lane stay separate. */
INLINE vi fold_all_max(vi *vectors, bool wide) {
    UNROLLED for (int level = 0; level < __builtin_ctz(LANES); level++) {
        UNROLLED for (int64_t i = 0; i < LANES / 2; i++) {
            if (i < LANES / 2 >> level)
                vectors[i] = fold_max(level, vectors[2 * i], vectors[2 * i + 1], wide);
        }
    }
    return vectors[0];
}

/* f16 magnitudes, one per 32-bit lane, as f32. A subnormal is read with the least normal exponent,
 * and the implicit one is then subtracted; nothing touches an f32 subnormal, which can be slow. */
INLINE vf widen_f16_magnitudes(vi magnitudes) {
    const vi least_normal = i32_splat(power_of_two(-14)), rebias = i32_splat(power_of_two(-15));
    vi shifted = i32_shift_left(magnitudes, 13);
    vi is_subnormal = i32_greater(i32_splat(0x0400), magnitudes);
    vi is_special = i32_greater(magnitudes, i32_splat(0x7BFF));
    vi bits = i32_add(i32_add(shifted, rebias), is_subnormal & i32_splat(1 << 23));
    return (vf)(bits | (is_special & i32_splat(F32_INFINITY))) - (vf)(is_subnormal & least_normal);
}

#endif
