/* Decoding follows each format's definition. Encoding knows nothing of bit layouts: it finds the
 * two decoded values around its input and picks one. */
#include "reference/formats.h"

#include <math.h>

static uint32_t sign_bit(lq_type type) { return (uint64_t)1 << (bits_of(type) - 1); }

static float minifloat(uint32_t code, int exponent_bits, int mantissa_bits) {
    int steps = 1 << mantissa_bits, bias = (1 << (exponent_bits - 1)) - 1;
    int exponent = (int)code / steps, mantissa = (int)code % steps;
    if (exponent == 0) return ldexpf(mantissa, 1 - bias - mantissa_bits);
    return ldexpf(steps + mantissa, exponent - bias - mantissa_bits);
}

static float minifloat_with_infinity(uint32_t code, int exponent_bits, int mantissa_bits) {
    uint32_t infinity = ((1u << exponent_bits) - 1) << mantissa_bits;
    if (code >= infinity) return code == infinity ? INFINITY : NAN;
    return minifloat(code, exponent_bits, mantissa_bits);
}

static float hifloat8(int code) {
    static const struct {
        int first_code, least_exponent, exponent_bits, mantissa_bits;
    } ranges[] = {{0x60, 8, 3, 1}, {0x40, 4, 2, 2}, {0x20, 2, 1, 3}, {0x10, 1, 0, 3}, {8, 0, 0, 3}};
    if (code == 0x6F) return INFINITY;
    if (code < 8) return code ? ldexpf(1, code - 23) : 0;
    int r = 0;
    while (code < ranges[r].first_code) r++;
    int steps = 1 << ranges[r].mantissa_bits, exponents = 1 << ranges[r].exponent_bits;
    int field = (code - ranges[r].first_code) / steps;
    int exponent = ranges[r].least_exponent + field % exponents;
    return ldexpf(1 + (float)(code % steps) / steps, field >= exponents ? -exponent : exponent);
}

static float decode(lq_type type, uint32_t code) {
    uint32_t sign = sign_bit(type), rest = code & (sign - 1);
    float magnitude;
    switch (type) {
    case LQ_INT8:
    case LQ_INT4: return (int)rest - (int)(code & sign);
    case LQ_E8M0: return code == 0xFF ? NAN : ldexpf(1, (int)code - 127);
    case LQ_F16: magnitude = minifloat_with_infinity(rest, 5, 10); break;
    case LQ_BF16: magnitude = minifloat_with_infinity(rest, 8, 7); break;
    case LQ_E5M2: magnitude = minifloat_with_infinity(rest, 5, 2); break;
    case LQ_E4M3: magnitude = rest == 0x7F ? NAN : minifloat(rest, 4, 3); break;
    case LQ_E2M1: magnitude = minifloat(rest, 2, 1); break;
    default: magnitude = code == 0x80 ? NAN : hifloat8((int)rest);
    }
    return code & sign ? -magnitude : magnitude;
}

float value_of(lq_type type, uint32_t code) {
    static float values[LQ_INT4 + 1][1 << 16];
    static bool ready[LQ_INT4 + 1];
    if (!ready[type]) {
        for (uint32_t c = 0; c < 2 * sign_bit(type); c++) values[type][c] = decode(type, c);
        ready[type] = true;
    }
    return values[type][code];
}

/* `beyond` is the value that would follow the largest, and `overflow` the code that stands in its
 * place. */
static const struct {
    float largest;
    double beyond;
    uint32_t overflow, nan;
} limits[] = {
    [LQ_F16] = {65504, 65536, 0x7C00, 0x7E00},
    [LQ_BF16] = {0x1.FEp127f, 0x1p128, 0x7F80, 0x7FC0},
    [LQ_E4M3] = {448, 480, 0x7F, 0x7F},
    [LQ_E5M2] = {57344, 65536, 0x7C, 0x7F},
    [LQ_HIF8] = {32768, 49152, 0x6F, 0x80},
    [LQ_E2M1] = {6, 8, 7, 0},
    [LQ_INT8] = {.largest = 127},
    [LQ_INT4] = {.largest = 7},
};

float largest_value(lq_type type) { return limits[type].largest; }

/* No format has more than ten mantissa bits, so the bits above these say where an f32 lies. */
enum { IGNORED_BITS = 13, PREFIXES = 1 << (31 - IGNORED_BITS) };

/* The rungs of a format's ladder are its finite magnitudes in ascending order, and then `beyond`. */
typedef struct ladder {
    int finite_rungs;
    double value[1 << 15];
    uint16_t code[1 << 15];
    uint16_t rung_below[PREFIXES]; /* by an f32's upper bits */
} ladder;

static const ladder *ladder_of(lq_type type) {
    static ladder ladders[LQ_E2M1 + 1];
    ladder *l = &ladders[type];
    if (l->finite_rungs) return l;
    for (uint32_t code = 0; code < sign_bit(type); code++) {
        float value = value_of(type, code);
        if (!isfinite(value)) continue;
        int at = l->finite_rungs++;
        for (; at > 0 && l->value[at - 1] > value; at--) {
            l->value[at] = l->value[at - 1];
            l->code[at] = l->code[at - 1];
        }
        l->value[at] = value;
        l->code[at] = code;
    }
    l->value[l->finite_rungs] = limits[type].beyond;
    l->code[l->finite_rungs] = limits[type].overflow;
    int rung = 0;
    for (uint32_t prefix = 0; prefix < PREFIXES; prefix++) {
        float value = f32_from_bits(prefix << IGNORED_BITS);
        while (rung + 1 < l->finite_rungs && l->value[rung + 1] <= value) rung++;
        l->rung_below[prefix] = rung;
    }
    return l;
}

/* In these ranges hif8's hybrid rounding doesn't pick the nearest value. It rounds up if the position
 * between the two neighbours reaches a threshold, which the input's own low bits give. */
static bool rounds_by_threshold(float magnitude) {
    return (magnitude >= 0x1p-23f && magnitude < 0.125f) || (magnitude >= 16 && magnitude < 40960);
}

static bool reaches_threshold(double position, uint32_t bits, rounding mode) {
    if (mode == HYBRID) return (uint32_t)(position * 16384) >= bits % 16384;
    uint32_t last_bit = bits >> (mode == HYBRID_FROM_F16 ? 13 : 16) & 1;
    return (uint32_t)(position * 4) >= 2 * last_bit + 1;
}

static uint32_t integer_code(lq_type type, float value) {
    float largest = limits[type].largest;
    if (value > largest) value = largest;
    if (value < -largest - 1) value = -largest - 1;
    return (uint32_t)(int)rintf(value) & (2 * sign_bit(type) - 1);
}

uint32_t code_of(lq_type type, float value, rounding mode, bool saturate) {
    if (isnan(value)) return limits[type].nan;
    if (is_integer(type)) return integer_code(type, value);

    const ladder *l = ladder_of(type);
    float magnitude = fabsf(value);
    int rung = l->rung_below[f32_bits(magnitude) >> IGNORED_BITS];
    double low = l->value[rung], high = l->value[rung + 1], middle = (low + high) / 2;
    if (mode != NEAREST && rounds_by_threshold(magnitude))
        rung += reaches_threshold((magnitude - low) / (high - low), f32_bits(value), mode);
    else if (magnitude == middle)
        rung += type == LQ_HIF8 || l->code[rung] % 2;
    else
        rung += magnitude > middle;

    if (rung == l->finite_rungs && saturate) rung--;
    if (rung == 0 && type == LQ_HIF8) return 0;
    return l->code[rung] | (signbit(value) ? sign_bit(type) : 0);
}
