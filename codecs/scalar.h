/* Scalar helpers: bit patterns, and whole-number arithmetic on sizes. */
#ifndef LQ_CODECS_SCALAR_H
#define LQ_CODECS_SCALAR_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { F32_INFINITY = 0x7F800000, F32_MAGNITUDE = 0x7FFFFFFF, F32_MANTISSA = 0x007FFFFF };

static inline uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* An element of an array that may be unaligned. */
static inline float f32_at(const uint8_t *values, int64_t index) {
    float value;
    memcpy(&value, values + index * (int64_t)sizeof value, sizeof value);
    return value;
}

/* The bits of 2^exponent. */
static inline uint32_t power_of_two(int exponent) { return (uint32_t)(127 + exponent) << 23; }

/* For tests in which the caller's floating-point mode must have no say. Without `volatile`, clang
 * turns them back into comparisons of floats, which take subnormals for zero under DAZ. */
static inline uint32_t magnitude_bits(float value) {
    const volatile uint32_t bits = bits_of(value);
    return bits & F32_MAGNITUDE;
}

static inline bool is_zero(float value) { return magnitude_bits(value) == 0; }

static inline bool is_finite(float value) { return magnitude_bits(value) < F32_INFINITY; }

/* The larger of two magnitudes; NaN is the largest. */
static inline float larger_magnitude(float a, float b) { return bits_of(a) > bits_of(b) ? a : b; }

/* The f16 bits of a magnitude that f16 holds exactly. */
static inline uint16_t f16_magnitude_bits(float magnitude) {
    const uint32_t bits = bits_of(magnitude);
    if (bits >= F32_INFINITY) return (uint16_t)(bits >> 13 & 0x7FFF);
    if (bits >= power_of_two(-14)) return (uint16_t)((bits - power_of_two(-15)) >> 13);
    return bits ? (uint16_t)(((bits & F32_MANTISSA) | 1 << 23) >> (126 - (bits >> 23))) : 0;
}

static inline int64_t min_i64(int64_t a, int64_t b) { return a < b ? a : b; }

static inline int64_t max_i64(int64_t a, int64_t b) { return a > b ? a : b; }

/* `count` is at least 0. Steps are nearly always powers of two, and a small call would otherwise
 * spend much of its time dividing by them. */
static inline int64_t divide_up(int64_t count, int64_t step) {
    const uint64_t size = (uint64_t)step, last = (uint64_t)count + size - 1;
    return (int64_t)(size & (size - 1) ? last / size : last >> __builtin_ctzll(size));
}

static inline int64_t round_up(int64_t count, int64_t step) {
    return divide_up(count, step) * step;
}

#endif
