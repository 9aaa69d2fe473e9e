/* simd/dot.h for x86 and the portable back end. It has three ways to multiply:
 *
 *   with VNNI       vpdpbusd multiplies and adds in one instruction.
 *   small weights   pmaddubsw multiplies, and the sums have 16 bits. They may wrap on the way,
 *                   as long as the true sum fits.
 *   otherwise       pmaddubsw would saturate, so both sides are widened for pmaddwd. */
#ifndef LQ_SIMD_X86_DOT_H
#define LQ_SIMD_X86_DOT_H

#include "simd/lanes.h"

enum { DOT_DEPTH = 4, DOT_ROWS = 1, DOT_IS_UNSIGNED = true };

typedef vi dot_sums;

#if defined(LQ_VNNI)
enum { DOT_VALUE_BYTES = 1, DOT_SMALL_VALUE_BYTES = 1 };
#elif defined(LQ_PORTABLE) /* SSE2 has no pmaddubsw */
enum { DOT_VALUE_BYTES = 2, DOT_SMALL_VALUE_BYTES = 2 };
#else
enum { DOT_VALUE_BYTES = 2, DOT_SMALL_VALUE_BYTES = 1 };
#endif

#if defined(LQ_AVX512)
enum { DOT_STRIP_ROWS = 8, DOT_HELD_ROWS = 6 };
#elif defined(LQ_VNNI)
enum { DOT_STRIP_ROWS = 6, DOT_HELD_ROWS = 2 };
#else
enum { DOT_STRIP_ROWS = 4, DOT_HELD_ROWS = 2 }; /* the products need registers too */
#endif

INLINE int dot_value_bytes(bool small) { return small ? DOT_SMALL_VALUE_BYTES : DOT_VALUE_BYTES; }
INLINE bool adds_in_16_bits(bool small) { return dot_value_bytes(small) < DOT_VALUE_BYTES; }

/* Widened weights come as the even bytes and then the odd ones. */
INLINE int dot_value_at(bool small, int place) {
    return dot_value_bytes(small) == 1 ? place : (place & ~3) | (place & 1) << 1 | (place & 2) >> 1;
}

INLINE uint32_t dot_excess(bool small, int bias, int first, int second) {
    if (!adds_in_16_bits(small)) return (uint32_t)(-bias * (first + second));
    return (uint16_t)(-bias * first) | (uint32_t)(-bias * second) << 16;
}

INLINE dot_sums dot_start(const uint8_t *excess) { return i32_load_splat(excess); }

INLINE vi add_now(bool in_16_bits, vi sums, vi products) {
#if defined(LQ_PORTABLE) || defined(LQ_SANITIZED)
    sums = in_16_bits ? u16_add(sums, products) : i32_add(sums, products);
    COMPUTE_NOW(sums);
#else
    if (in_16_bits)
        __asm__ volatile("vpaddw %1, %0, %0" : "+v"(sums) : "v"(products));
    else
        __asm__ volatile("vpaddd %1, %0, %0" : "+v"(sums) : "v"(products));
#endif
    return sums;
}

INLINE dot_sums dot_go_on(dot_sums sums, const uint8_t *excess) {
    return add_now(false, sums, dot_start(excess));
}

/* `odd_values` matter only where the weights are widened. Given intrinsics, gcc moves the sums from
 * register to register. */
INLINE dot_sums add_products(bool small, dot_sums sums, vi w, vi values, vi odd_values) {
    (void)small, (void)odd_values;
#if defined(LQ_VNNI) && defined(LQ_AVX512) && defined(LQ_SANITIZED)
    return _mm512_dpbusd_epi32(sums, w, values);
#elif defined(LQ_VNNI) && defined(LQ_SANITIZED)
    return _mm256_dpbusd_avx_epi32(sums, w, values);
#elif defined(LQ_VNNI) && defined(LQ_AVX512)
    __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(w), "v"(values));
    return sums;
#elif defined(LQ_VNNI)
    __asm__ volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(w), "x"(values));
    return sums;
#else
    if (adds_in_16_bits(small)) return add_now(true, sums, MM(maddubs_epi16)(w, values));
    sums = add_now(false, sums, MM(madd_epi16)(u16_byte(w, 0), values));
    return add_now(false, sums, MM(madd_epi16)(u16_byte(w, 1), odd_values));
#endif
}

INLINE dot_sums dot(bool small, dot_sums sums, vi w, const uint8_t *const *rows, int64_t first) {
    const int64_t size = dot_value_bytes(small);
    const uint8_t *values = rows[0] + first * size;
    return add_products(small, sums, w, i32_load_splat(values),
                        i32_load_splat(values + (size - 1) * DOT_DEPTH));
}

INLINE dot_sums dot_along(bool small, dot_sums sums, vi w, const uint8_t *values) {
    const int64_t size = dot_value_bytes(small);
    return add_products(small, sums, w, vi_load(values),
                        vi_load(values + (size - 1) * VECTOR_BYTES));
}

INLINE vi dot_total(bool small, const dot_sums *parts, int row, int half) {
    (void)row;
    if (adds_in_16_bits(small)) return MM(madd_epi16)(parts[half], u16_splat(1));
    return parts[half];
}

#endif
