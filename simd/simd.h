/* The vocabulary: the vector operations that kernels are written in. Each instruction set has a
 * folder that defines them in its own intrinsics. Memory never needs alignment.
 *
 * `vf` holds LANES f32, and `vd` half as many f64. Both take + - * /. `vi` holds bits: it takes
 * & | ^ ~, and each operation's prefix says how it reads the lanes. A cast between the three keeps
 * the bits.
 *
 *   f32_, f64_   splat, load, store, round_away; floor, up to 2^22;
 *                clamp(x, least, most), which lets NaN through
 *   f32_         min; multiply, for operands that may be subnormal;
 *                fma, which rounds twice unless HAS_FMA; first_f64, second_f64
 *   vi_          zero, load, store, any; load_partial(p, bytes), which fills with zeros;
 *                select(mask, a, b); halves(a, b), which is a's first half and b's second;
 *                in_register, which stops the compiler from loading a value again
 *   u8_, i8_, u16_, i16_, i32_
 *                splat, add, sub, min, max and shifts, as far as they are used. adds and subs
 *                saturate; equal and greater give masks; average rounds up;
 *                select_equal(a, b, x, y) is a == b ? x : y
 *   join_nibbles two bytes below 16 become one, the first in its low half, in a 16-bit lane
 *   fold_max     see fold_all_max below
 *   stream_16_bytes(target, source), both aligned, and finish_streaming
 *
 * A batch is BATCH elements. It fills one `vi` as bytes, two as `shorts` and four `vf` as `floats`.
 * Changes of width work on a whole batch. x86 does them inside each 16 bytes, so its narrow lanes
 * are in a scrambled order, which lane-by-lane code doesn't notice:
 *
 *   high_shorts(floats), low_shorts(floats)         32 to 16 bits; widen_bf16(shorts) goes back
 *   pack_signed(shorts), pack_unsigned(shorts)      16 to 8 bits; interleave(low, high) goes back
 *   pack_signs(shorts)                              bytes whose bit 7 is the sign
 *   gather_from_floats(vi), gather_from_shorts(vi)  put narrowed bytes in order
 *   spread_for_floats(vi), spread_for_shorts(vi)    scramble bytes, so that widening orders them
 *   high_shorts_in_order(floats), any_nan(floats)
 *
 * table16(p) loads 16 bytes for lookup16(table, index), and join_first_eights and
 * join_second_eights combine two such tables. lookup(p, size, index) reads the first `size`
 * entries, at most 48, of a 64-byte array. Look-ups work everywhere, but are fast only with
 * HAS_LOOKUP. With HAS_WIDE_LOOKUP, their size costs nothing. */
#ifndef LQ_SIMD_SIMD_H
#define LQ_SIMD_SIMD_H

#include "simd/cache.h"
#include "simd/tier.h"

#if defined(LQ_PORTABLE)
#include "simd/portable/portable.h"
#elif defined(LQ_AVX2)
#include "simd/x86/avx2.h"
#elif defined(LQ_AVX512)
#include "simd/x86/avx512.h"
#elif defined(LQ_NEON)
#include "simd/neon/neon.h"
#endif

#if defined(LQ_VBMI)
#define HAS_WIDE_LOOKUP 1
#else
#define HAS_WIDE_LOOKUP 0
#endif

enum { BATCH = 4 * LANES, VECTOR_BYTES = 4 * LANES };

#if !defined(LQ_AVX512)
INLINE vi vi_load_partial(const void *source, int64_t bytes) {
    uint8_t padded[VECTOR_BYTES] = {0};
    memcpy(padded, source, (size_t)bytes);
    return vi_load(padded);
}
#endif

INLINE shorts load_shorts(const uint8_t *source) {
    return (shorts){{vi_load(source), vi_load(source + VECTOR_BYTES)}};
}

INLINE void store_shorts(uint8_t *target, shorts values) {
    vi_store(target, values.v[0]);
    vi_store(target + VECTOR_BYTES, values.v[1]);
}

/* Reduces LANES vectors at once, halving their number at each level: 32-bit lane i of the result is
 * the maximum over vectors[i]. Unless `wide`, the two 16-bit halves of a lane stay separate. */
INLINE vi fold_all_max(vi *vectors, bool wide) {
    UNROLLED_FOR (int level = 0; level < __builtin_ctz(LANES); level++) {
        UNROLLED_FOR (int64_t i = 0; i < LANES / 2; i++) {
            if (i < LANES / 2 >> level)
                vectors[i] = fold_max(level, vectors[2 * i], vectors[2 * i + 1], wide);
        }
    }
    return vectors[0];
}

/* Packs two batches of 4-bit codes into one vector, in order. Each batch is a byte for each code,
 * as it comes from pack_unsigned. This is cheaper than packing each into half a vector. */
INLINE vi pack_nibbles(vi first, vi second) {
    return gather_from_floats(pack_unsigned((shorts){{join_nibbles(first), join_nibbles(second)}}));
}

/* A mask of the NaNs in a batch, a byte each, in order. */
INLINE vi nan_bytes(floats f) {
    UNROLLED_FOR (int i = 0; i < 4; i++) f.v[i] = (vf)either_is_nan(f.v[i], f.v[i]);
    return gather_from_floats(pack_signed(high_shorts(f)));
}

#endif
