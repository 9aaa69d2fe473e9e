/* Operations for a microkernel that keeps a strip of f32 sums in registers. */
#ifndef LQ_SIMD_ACCUMULATE_H
#define LQ_SIMD_ACCUMULATE_H

#include "simd/simd.h"

/* sums + a * b, as f32_fma gives it. With LQ_BF16_PAIRS, each lane of a and b instead holds two
 * bf16, and the product of the high halves is added first.
 *
 * Given the intrinsics, gcc moves the sums from register to register in an unrolled loop. */
INLINE vf accumulate(vf sums, vf a, vf b) {
#if defined(LQ_BF16_PAIRS) && defined(LQ_SANITIZED)
    sums = _mm512_dpbf16_ps(sums, (__m512bh)a, (__m512bh)b);
#elif defined(LQ_BF16_PAIRS)
    __asm__ volatile("vdpbf16ps {%2, %1, %0|%0, %1, %2}" : "+v"(sums) : "v"(a), "v"(b));
#elif (defined(LQ_AVX2) || defined(LQ_AVX512)) && !defined(LQ_SANITIZED)
    __asm__ volatile("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+v"(sums) : "v"(a), "v"(b));
#else
    sums = f32_fma(b, a, sums);
#endif
    return sums;
}

/* Half a vector from memory, in both halves. */
INLINE vf f32_load_twice(const uint8_t *source) {
#if defined(LQ_AVX512)
    return (vf)_mm512_broadcast_i64x4(load_half(source));
#else
    uint8_t twice[VECTOR_BYTES];
    memcpy(twice, source, VECTOR_BYTES / 2);
    memcpy(twice + VECTOR_BYTES / 2, source, VECTOR_BYTES / 2);
    return f32_load(twice);
#endif
}

INLINE void f32_store_half(uint8_t *target, vf v, bool second) {
#if defined(LQ_AVX512)
    store_half(target,
               second ? _mm512_extracti64x4_epi64((vi)v, 1) : _mm512_castsi512_si256((vi)v));
#else
    memcpy(target, (const uint8_t *)&v + second * VECTOR_BYTES / 2, VECTOR_BYTES / 2);
#endif
}

#endif
