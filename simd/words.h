/* Words are signed 16-bit lanes. This file makes them, and multiplies them in pairs: a 32-bit lane
 * of `pair_sums` gains the products of the two words that lie in it. */
#ifndef LQ_SIMD_WORDS_H
#define LQ_SIMD_WORDS_H

#include "simd/lanes.h"

enum { WORDS = 2 * LANES };

/* ---- Loads ---- */

/* Stops gcc from giving each offset from a pointer a register of its own, which it then spills. */
INLINE const void *as_one_register(const void *pointer) {
    __asm__("" : "+r"(pointer));
    return pointer;
}

/* A vector from `source`, of which only `bytes` may be read. The rest is zeros. `bytes` is a
 * multiple of 8. */
INLINE vi vi_load_up_to(const uint8_t *source, int64_t bytes) {
    if (bytes >= VECTOR_BYTES) return vi_load(source);
#if defined(LQ_AVX512)
    return vi_load_partial(source, bytes);
#else
    typedef uint64_t u64_lanes __attribute__((vector_size(VECTOR_BYTES)));
    u64_lanes lanes = {0};
    UNROLLED_FOR (int64_t i = 0; i < VECTOR_BYTES / 8 - 1; i++) {
        uint64_t eight = 0;
        if (8 * i < bytes) memcpy(&eight, source + 8 * i, sizeof eight);
        lanes[i] = eight;
    }
    return (vi)lanes;
#endif
}

/* WORDS bytes, each in the high half of a word. */
INLINE vi load_high_bytes(const uint8_t *source) {
#if defined(LQ_VBMI)
    return _mm512_maskz_permutexvar_epi8(0xAAAAAAAAAAAAAAAA, u16_shift_left(u16_ramp(), 8),
                                         _mm512_castsi256_si512(load_half(source)));
#elif defined(LQ_AVX512)
    return u16_shift_left(_mm512_cvtepu8_epi16(load_half(source)), 8);
#elif defined(LQ_AVX2)
    return lookup16(table16(source),
                    _mm256_setr_epi8(-1, 0, -1, 1, -1, 2, -1, 3, -1, 4, -1, 5, -1, 6, -1, 7, -1, 8,
                                     -1, 9, -1, 10, -1, 11, -1, 12, -1, 13, -1, 14, -1, 15));
#else
    return interleave(vi_zero(), vi_load_up_to(source, WORDS)).v[0];
#endif
}

/* Sixteen bytes hold 32 nibbles, counted through the low ones first. This gives WORDS of them from
 * number `first` on, less 8, each at the top of a word. Flipping a nibble's top bit takes 8 away, in
 * two's complement: 3 becomes 0xB000, which is -5 * 2^12. */
INLINE vi load_centred_nibbles(const uint8_t *source, int64_t first) {
    const vi top_four = u16_splat(0xF000), top_bit = u16_splat(0x8000);
#if defined(LQ_AVX512)
    enum { A_AND_B_XOR_C = 0x6A };
    (void)first;
    const vi bytes = lookup16(table16(source), u16_shift_left(u16_ramp() & u16_splat(15), 8));
    const vi at_top = _mm512_sllv_epi16(bytes, vi_halves(u16_splat(4), vi_zero()));
    return _mm512_ternarylogic_epi32(at_top, top_four, top_bit, A_AND_B_XOR_C);
#else
    const vi bytes = load_high_bytes(source + first % 16) ^ u16_splat(0x8800);
    (void)top_bit;
    if (first < 16) return u16_shift_left(bytes, 4);
    return bytes & top_four;
#endif
}

/* ---- Arithmetic ---- */

/* a * b / 2^15, rounded with ties up. They are not both -2^15. */
INLINE vi i16_multiply_fraction(vi a, vi b) {
#if defined(LQ_NEON)
    return (vi)vqrdmulhq_s16((int16x8_t)a, (int16x8_t)b);
#elif defined(LQ_PORTABLE)
    /* This avoids SIMDe's mulhi_epi16, whose four products gcc 12 merges into one wrong one on RISC-V.
     * With one word of each pair cleared, a lane gets the other's whole product. Adding 2^14 rounds
     * it, and bits 15 to 30 then move to that word's place. */
    const vi low_half = i32_splat(0xFFFF), rounder = i32_splat(1 << 14);
    const vi low = i32_add(MM(madd_epi16)(a & low_half, b), rounder);
    const vi high = i32_add(MM(madd_epi16)(a & ~low_half, b), rounder);
    return (i32_shift_right(low, 15) & low_half) | (i32_shift_left(high, 1) & ~low_half);
#else
    return MM(mulhrs_epi16)(a, b);
#endif
}

INLINE vi i16_magnitude(vi a) { return i16_max(a, u16_sub(vi_zero(), a)); }

/* Negates each byte of `a` where that of `signs` is negative. Where that is 0, so is a's. */
INLINE vi i8_with_signs(vi a, vi signs) {
#if defined(LQ_AVX512)
    return _mm512_mask_sub_epi8(a, _mm512_movepi8_mask(signs), vi_zero(), a);
#elif defined(LQ_AVX2)
    return _mm256_sign_epi8(a, signs);
#else
    const vi is_negative = i8_greater(vi_zero(), signs);
    return u8_sub(a ^ is_negative, is_negative);
#endif
}

/* ---- Rounding floats to words ---- */

/* The low half of each lane is x * factor, rounded to even. From 2^23 on, the step between floats
 * is 1, so adding 1.5 * 2^23 leaves the integer in the last bits, in two's complement. That number's
 * bits are 0x4B400000, so -2.7 gives 0x4B3FFFFD, whose low half is -3. */
INLINE vi round_to_low_words(vf x, vf factor) {
    return (vi)f32_fma(x, factor, f32_splat(0x1.8p23F));
}

/* Each lane gets the low half of first's, and after it in memory that of second's. */
INLINE vi join_low_words(vi first, vi second) {
    const vi low = IS_BIG_ENDIAN ? second : first, high = IS_BIG_ENDIAN ? first : second;
#if defined(LQ_NEON)
    return (vi)vtrn1q_u16((uint16x8_t)low, (uint16x8_t)high);
#elif defined(LQ_AVX2)
    return _mm256_blend_epi16(low, i32_shift_left(high, 16), 0xAA);
#elif defined(LQ_AVX512)
    const vi lanes = u16_ramp();
    return _mm512_permutex2var_epi16(
        low, u16_add(lanes, u16_multiply(lanes & u16_splat(1), u16_splat(31))), high);
#else
    return (low & i32_splat(0xFFFF)) | i32_shift_left(high, 16);
#endif
}

/* The low halves of all of first's lanes, and then of second's. */
INLINE vi low_words_in_order(vi first, vi second) {
#if defined(LQ_AVX512)
    return _mm512_permutex2var_epi16(first, u16_shift_left(u16_ramp(), 1), second);
#elif defined(LQ_AVX2)
    const vi low = i32_splat(0xFFFF);
    return gather_from_shorts(_mm256_packus_epi32(first & low, second & low));
#else
    return low_shorts((floats){{(vf)first, (vf)second, (vf)first, (vf)second}}).v[0];
#endif
}

/* ---- Products of pairs ---- */

#if defined(LQ_NEON)
/* NEON widens each word on its own, so a pair's two sums stay apart until they are totalled. */
typedef struct {
    int32x4_t low, high;
} pair_sums;

INLINE pair_sums pair_products(vi a, vi b) {
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return (pair_sums){vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)};
}

INLINE pair_sums add_pair_products(pair_sums sums, vi a, vi b) {
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return (pair_sums){vmlal_s16(sums.low, vget_low_s16(x), vget_low_s16(y)),
                       vmlal_high_s16(sums.high, x, y)};
}

INLINE vi pair_total(pair_sums sums) { return (vi)vpaddq_s32(sums.low, sums.high); }

#else
/* With the type `vi`, gcc would keep a second copy of each sum for the additions that follow. */
typedef i32_lanes pair_sums;

INLINE pair_sums pair_products(vi a, vi b) { return (pair_sums)MM(madd_epi16)(a, b); }

/* Given intrinsics, gcc moves the sums from register to register. */
INLINE pair_sums add_pair_products(pair_sums sums, vi a, vi b) {
#if defined(LQ_PORTABLE) || defined(LQ_SANITIZED)
    sums += pair_products(a, b);
    COMPUTE_NOW(sums);
#elif defined(LQ_VNNI) && defined(LQ_AVX512)
    __asm__ volatile("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#elif defined(LQ_VNNI)
    __asm__ volatile("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#else
    __asm__ volatile("vpaddd %1, %0, %0" : "+v"(sums) : "v"(pair_products(a, b)));
#endif
    return sums;
}

INLINE vi pair_total(pair_sums sums) {
    COMPUTE_NOW(sums);
    return (vi)sums;
}
#endif

INLINE pair_sums no_pair_sums(void) { return (pair_sums){0}; }

/* For an unrolled loop, whose first step needs no sums of 0. */
INLINE pair_sums start_or_add(bool starts, const pair_sums *sums, vi a, vi b) {
    if (starts) return pair_products(a, b);
    return add_pair_products(*sums, a, b);
}

#endif
