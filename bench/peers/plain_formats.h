/* Formats in plain C: branch-free for the compiler to vectorise, or by table where that measures
 * faster. `type` is a constant wherever these are inlined. */
#ifndef BENCH_PLAIN_FORMATS_H
#define BENCH_PLAIN_FORMATS_H

#include "../rivals.h"

#include <math.h>
#include <string.h>

SPECIALISED uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SPECIALISED float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

SPECIALISED int32_t least(int32_t a, int32_t b) { return a < b ? a : b; }
SPECIALISED int32_t greatest(int32_t a, int32_t b) { return a > b ? a : b; }
SPECIALISED int64_t up_to(int64_t count, int64_t most) { return count < most ? count : most; }

enum { F32_INFINITY = 0x7F800000 };

typedef struct plain_format {
    int bits, mantissa_bits, bias;
    float largest;
} plain_format;

SPECIALISED plain_format format_of(lq_type type) {
    switch (type) {
    case LQ_F16: return (plain_format){16, 10, 15, 65536}; /* overflows to infinity */
    case LQ_E4M3: return (plain_format){8, 3, 7, 448};
    case LQ_E5M2: return (plain_format){8, 2, 15, 57344};
    case LQ_E2M1: return (plain_format){4, 1, 1, 6};
    case LQ_HIF8: return (plain_format){8, 0, 0, 32768};
    case LQ_INT8: return (plain_format){8, 0, 0, 127};
    case LQ_INT4: return (plain_format){4, 0, 0, 7};
    default: return (plain_format){type == LQ_BF16 ? 16 : type == LQ_F64 ? 64 : 32, 0, 0, 0};
    }
}

/* A run of `count` elements starts this many bytes into its tensor. */
SPECIALISED int64_t bytes_of(lq_type type, int64_t count) {
    return (int64_t)((uint64_t)count * format_of(type).bits / 8);
}

/* Adding a power of two whose last bit weighs one step of the format rounds to that step, and
 * leaves the number of steps in the sum's low bits. */
SPECIALISED uint32_t encode_minifloat(plain_format format, float value, uint32_t nan_code) {
    int dropped = 23 - format.mantissa_bits;
    int32_t least_normal = (128 - format.bias) << 23, magnitude = bits_of(value) & INT32_MAX;
    int32_t clamped = least(magnitude, bits_of(format.largest));
    int32_t exponent = greatest(clamped & F32_INFINITY, least_normal);
    int32_t power = exponent + (dropped << 23);
    uint32_t steps = bits_of(float_of(clamped) + float_of(power)) - power;
    uint32_t code = steps + ((exponent - least_normal) >> dropped);
    uint32_t sign = bits_of(value) >> 31 << (format.bits - 1);
    return magnitude > F32_INFINITY ? nan_code : code | sign;
}

SPECIALISED float decode_minifloat(lq_type type, uint32_t code) {
    plain_format format = format_of(type);
    int32_t magnitude = code & ((1 << (format.bits - 1)) - 1);
    int32_t first_special = type == LQ_F16 ? 0x7C00 : type == LQ_E5M2 ? 0x7C : 0x7F;
    uint32_t bits = (magnitude << (23 - format.mantissa_bits)) + ((127 - format.bias) << 23);
    float step = float_of((128 - format.bias - format.mantissa_bits) << 23);
    bits = magnitude < 1 << format.mantissa_bits ? bits_of((float)magnitude * step) : bits;
    bits = magnitude >= first_special ? bits | F32_INFINITY : bits;
    return float_of(bits | code >> (format.bits - 1) << 31);
}

/* No 8-bit float keeps more than three bits of mantissa, so an f32's code depends on its top 13
 * bits and, for ties to even, on whether any of the others is set. */
enum { INDEX_SHIFT = 19, TOP_BITS = 1 << (32 - INDEX_SHIFT) };

typedef struct fp8_table {
    uint8_t codes[2 * TOP_BITS]; /* the upper half is for values with other bits set */
    float values[256];
} fp8_table;

extern fp8_table fp8_tables[3]; /* e4m3, e5m2 and hif8 */
void fill_fp8_tables(void);

/* Arithmetic overtakes a table only with wide vectors, and never for hif8. */
SPECIALISED bool by_table(lq_type type) {
#ifdef __AVX2__
    return type == LQ_HIF8;
#else
    return type == LQ_E4M3 || type == LQ_E5M2 || type == LQ_HIF8;
#endif
}

/* Moves a value to the neighbour that hif8's hybrid rounding picks, where that applies. It picks the
 * upper one if the value's position between the two, in 14 bits, reaches its own low 14 bits. */
SPECIALISED float round_hybrid(float value) {
    uint32_t bits = bits_of(value);
    int32_t magnitude = bits & INT32_MAX, exponent = (magnitude >> 23) - 127;
    int32_t distance = exponent < 0 ? -exponent : exponent;
    uint32_t fraction = distance <= 7 ? bits << 2 : distance <= 15 ? bits << 1 : bits;
    uint32_t step = distance <= 7 ? 1 << 21 : distance <= 15 ? 1 << 22 : 1 << 23;
    int32_t position = fraction >> 9 & 0x3FFF;
    uint32_t below = bits & -step, above = below + step;
    position = exponent == -23 ? (position >> 1) + 0x2000 : position; /* zero lies below */
    below = exponent == -23 ? 0 : below;
    uint32_t picked = position >= (int32_t)(bits & 0x3FFF) ? above : below;
    bool applies = (distance > 3) & (exponent >= -23) & (magnitude < (int32_t)bits_of(40960));
    return float_of(applies ? picked : bits);
}

/* Adding 1.5 * 2^23 rounds the value to an integer, which the sum's low bits then hold. The sum's
 * bits rise with the value, so they can be clamped as an integer. */
SPECIALISED uint32_t encode_integer(plain_format format, float value) {
    int32_t zero = bits_of(0x1.8p23f), sum = bits_of(value + 0x1.8p23f);
    int32_t largest = (int32_t)format.largest;
    sum = greatest(least(sum, zero + largest), zero - largest - 1);
    return sum & -(uint32_t)(value == value) & ((1 << format.bits) - 1);
}

/* The bits that `type` stores for a value, or with by_table their index. Quantised types turn NaN
 * into code 0. */
SPECIALISED uint32_t encode(lq_type type, float value) {
    uint32_t bits = bits_of(value);
    if (by_table(type))
        return bits >> INDEX_SHIFT | (type != LQ_HIF8 && bits << (32 - INDEX_SHIFT) ? TOP_BITS : 0);
    switch (type) {
    case LQ_F32: return bits;
    case LQ_BF16: return (value == value ? bits + 0x7FFF + (bits >> 16 & 1) : 0x7FC00000) >> 16;
    case LQ_INT8:
    case LQ_INT4: return encode_integer(format_of(type), value);
    default: return encode_minifloat(format_of(type), value, type == LQ_F16 ? 0x7E00 : 0);
    }
}

SPECIALISED float decode(lq_type type, uint32_t code) {
    if (by_table(type)) return fp8_tables[type - LQ_E4M3].values[code];
    switch (type) {
    case LQ_F32: return float_of(code);
    case LQ_BF16: return float_of(code << 16);
    case LQ_INT8: return (float)(int8_t)code;
    case LQ_INT4: return (float)((int32_t)(code << 28) >> 28);
    default: return decode_minifloat(type, code);
    }
}

SPECIALISED float load(lq_type type, const void *x, int64_t i) {
    switch (format_of(type).bits) {
    case 32: return ((const float *)x)[i];
    case 16: return decode(type, ((const uint16_t *)x)[i]);
    default: return decode(type, ((const uint8_t *)x)[i]);
    }
}

SPECIALISED void store(lq_type type, void *y, int64_t i, float value) {
    switch (format_of(type).bits) {
    case 32: ((float *)y)[i] = value; break;
    case 16: ((uint16_t *)y)[i] = encode(type, value); break;
    default: ((uint8_t *)y)[i] = encode(type, value); break;
    }
}

#endif
