/* Operations that the products and the search need beyond simd/simd.h. Most treat a `vi` as a
 * vector of numbers, and leave the choice of instructions to the compiler. */
#ifndef LQ_SIMD_LANES_H
#define LQ_SIMD_LANES_H

#include "simd/simd.h"

typedef int8_t i8_lanes __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t u8_lanes __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t i16_lanes __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t i32_lanes __attribute__((vector_size(VECTOR_BYTES)));

#if defined(LQ_AVX512) || defined(LQ_NEON)
enum { VECTOR_REGISTERS = 32 };
#else
enum { VECTOR_REGISTERS = 16 };
#endif

/* Makes the compiler finish a sum here. gcc would otherwise put off a long chain of additions until
 * its result is needed, and spill their operands meanwhile. It is a macro because a sum that
 * changed its type here would be copied. */
#if (defined(LQ_AVX2) || defined(LQ_AVX512)) && !defined(LQ_SANITIZED)
#define COMPUTE_NOW(sum) __asm__ volatile("" : "+v"(sum))
#elif defined(LQ_PORTABLE) && defined(__SSE2__) && !defined(LQ_SANITIZED)
#define COMPUTE_NOW(sum) __asm__ volatile("" : "+x"(sum))
#elif defined(LQ_NEON) && !defined(LQ_SANITIZED)
#define COMPUTE_NOW(sum) __asm__ volatile("" : "+w"(sum))
#else
#define COMPUTE_NOW(sum) (void)(sum)
#endif

/* Stops the compiler from loading early or keeping its loads, which would spill the sums. */
INLINE void forget_loads(void) { __asm__ volatile("" ::: "memory"); }

/* The byte of each 16-bit lane that is first (0) or second (1) in memory, as a number. */
INLINE vi u16_byte(vi v, int which) {
    if (which == IS_BIG_ENDIAN) return v & u16_splat(0xFF);
    return u16_shift_right(v, 8);
}

/* Likewise for the halves of a 32-bit lane, but the half goes to the top, as a bf16 would. */
INLINE vi i32_half(vi v, int which) {
    if (which == IS_BIG_ENDIAN) return i32_shift_left(v, 16);
    return v & i32_splat(0xFFFF0000);
}

INLINE vf i32_to_f32(vi integers) { return __builtin_convertvector((i32_lanes)integers, vf); }

/* The four bytes at `source`, in every lane. */
INLINE vi i32_load_splat(const uint8_t *source) {
    uint32_t bits;
    memcpy(&bits, source, sizeof bits);
    return i32_splat(bits);
}

INLINE vf f32_load_splat(const uint8_t *source) {
    float value;
    memcpy(&value, source, sizeof value);
    return f32_splat(value);
}

/* Divides a vector into 1, 2 or 4 equal parts, and fills part i with table[index[i]]. Each index is
 * the one before it or the next, and four floats must be readable from table[index[0]] on. */
INLINE vf f32_by_parts(int parts, const float *table, const uint16_t *index) {
#if defined(LQ_AVX512)
    if (parts == 4) {
        int64_t four;
        memcpy(&four, index, sizeof four);
        const vi shifts = _mm512_setr_epi64(0, 0, 16, 16, 32, 32, 48, 48);
        vi indices = _mm512_srlv_epi64(_mm512_set1_epi64(four), shifts);
        indices = u16_sub(_mm512_shuffle_epi32(indices, _MM_PERM_AAAA), u16_splat(index[0]));
        return _mm512_permutexvar_ps(indices,
                                     _mm512_castps128_ps512(_mm_loadu_ps(table + index[0])));
    }
#endif
    const vf first = f32_splat(table[index[0]]);
    if (parts <= 1) return first;
    return (vf)vi_halves((vi)first, (vi)f32_splat(table[index[1]]));
}

#endif
