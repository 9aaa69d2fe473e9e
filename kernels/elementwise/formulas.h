/* The floating-point methods, for one batch. */
#ifndef LQ_KERNELS_ELEMENTWISE_FORMULAS_H
#define LQ_KERNELS_ELEMENTWISE_FORMULAS_H

#include "codecs/subnormals.h"
#include "kernels/elementwise/operands.h"

INLINE vf invert_power_of_two(vf power) {
    return (vf)i32_sub(i32_splat(power_of_two(127)), (vi)power);
}

/* These round half away from zero, below 2^21, and give no -0. Setting the last bit moves a tie
 * away from zero and no other number across one. Adding a number whose step is 1 then rounds. */
INLINE vf round_small_f32(vf x) {
    return ((vf)((vi)x | (vi)f32_splat(0x1p-149F)) + 0x1.8p23F) - 0x1.8p23F;
}

INLINE vd round_small_f64(vd x) {
    return ((vd)((vi)x | (vi)f64_splat(0x1p-1074)) + 0x1.8p52) - 0x1.8p52;
}

/* For +0, and for normal numbers below 2^111. x - x * 2^16 has room for only the top eight bits of
 * its first x, which are rounded to even. The second x is then added back exactly. */
INLINE vf round_normal_to_bf16(vf x) { return f32_fma(x, f32_splat(0x1p16F), x * (1 - 0x1p16F)); }

INLINE vf evaluate_f32(method how, vf x, vf scale, vf offset, int64_t constant) {
    const vf c = f32_splat((float)constant);
    if (how == METHOD_ENCODE) return f32_multiply(x, scale) - offset;
    if (how == METHOD_DECODE) return f32_multiply(x + offset, scale);
    if (how == METHOD_DECODE_INTEGERS) return round_normal_to_bf16((x + offset) * scale);
    if (how == METHOD_WEIGHT_ENCODE) return (x - offset) / scale;
    if (how == METHOD_WEIGHT_DECODE)
        return (f32_multiply(x, scale) + offset) * float_of((uint32_t)constant);
    if (how == METHOD_CAST) return x;
    if (how == METHOD_ADD) return x + offset;
    if (how == METHOD_DIVIDE) return x / scale;
    if (how == METHOD_LIFTED_DIVIDE) return lifted(x, offset) / scale;
    if (how == METHOD_RECIPROCAL) return f32_fma(x, scale, x * offset);
    if (how == METHOD_AMCT_QUANT)
        return f32_clamp(f32_round_away(x * scale) + offset, -c, c - 1) - offset;
    if (how == METHOD_AMCT_WHOLE_OFFSET)
        return round_small_f32(f32_clamp(x * scale, -c - offset, c - 1 - offset));

    /* What remains is AMCT's dequantisation, where `offset` is 2^shift and c the window's area. */
    vf t = x;
    if (how != METHOD_AMCT_SHIFT) t *= c;
    vf shifted =
        f32_floor(f32_clamp(t * invert_power_of_two(offset), f32_splat(-32768), f32_splat(32767)));
    if (how == METHOD_AMCT_SHIFT) return shifted * scale * offset;
    t = (vf)vi_select((vi)(offset > 1), (vi)shifted, (vi)t) * scale * offset;
    if (constant != 1) t /= c;
    return t;
}

INLINE vd to_f64(vf v, int64_t half) { return half ? f32_second_f64(v) : f32_first_f64(v); }

/* The same in f64. x has half as many lanes, so it meets the first or the second half of the
 * factors. */
INLINE vd evaluate_f64(method how, vd x, vf scales, vf offsets, int64_t half, int64_t constant) {
    const vd c = f64_splat((double)constant), scale = to_f64(scales, half),
             offset = to_f64(offsets, half);
    if (how == METHOD_ENCODE) return x * scale - offset;
    if (how == METHOD_DECODE) return (x + offset) * scale;
    if (how == METHOD_AMCT_QUANT)
        return f64_clamp(f64_round_away(x * scale) + offset, -c, c - 1) - offset;
    if (how == METHOD_AMCT_WHOLE_OFFSET)
        return round_small_f64(f64_clamp(x * scale, -c - offset, c - 1 - offset));

    vd t = x * c;
    vd shifted = f64_floor(f64_clamp(t * to_f64(invert_power_of_two(offsets), half),
                                     f64_splat(-32768), f64_splat(32767)));
    t = (vd)vi_select((vi)(offset > 1), (vi)shifted, (vi)t) * scale * offset;
    if (constant != 1) t /= c;
    return t;
}

typedef struct {
    floats scale, offset;
} batch_factors;

typedef struct {
    vi limit, nan_code;
    int64_t constant;
    bool saturates;
} call_constants;

INLINE floats evaluate_batch(method how, floats x, const batch_factors *f, int64_t constant) {
    UNROLLED_FOR (int i = 0; i < 4; i++)
        x.v[i] = evaluate_f32(how, x.v[i], f->scale.v[i], f->offset.v[i], constant);
    return x;
}

INLINE void convert_batch(method how, lq_type from, lq_type to, lq_rounding rounding,
                          const uint8_t *x, uint8_t *y, const batch_factors *f,
                          call_constants call) {
    floats values = f->scale;
    if (from != LQ_F64) values = load_batch(from, x);
    if (to == LQ_F64) {
        UNROLLED_FOR (int64_t i = 0; i < 8; i++) {
            vd value = to_f64(values.v[i / 2], i % 2);
            if (from == LQ_F64) value = f64_load(x + i * VECTOR_BYTES);
            f64_store(y + i * VECTOR_BYTES, evaluate_f64(how, value, f->scale.v[i / 2],
                                                         f->offset.v[i / 2], i % 2, call.constant));
        }
        return;
    }
    /* An area of 1 is usual, and as a constant it saves a multiplication and a test. */
    if (how == METHOD_AMCT_DEQUANT && call.constant == 1)
        values = evaluate_batch(how, values, f, 1);
    else
        values = evaluate_batch(how, values, f, call.constant);
    if (how == METHOD_DECODE_INTEGERS) {
        store_shorts(y, high_shorts_in_order(values));
        return;
    }
    if (is_float(to)) {
        store_floats(to, y, values);
        return;
    }
    if (call.saturates && store_by_table(to, rounding, y, values)) return;
    vi codes = encode(to, rounding, values, call.limit);
    if (how != METHOD_RECIPROCAL && RARELY(any_nan(values)))
        codes = vi_select(nan_bytes(values), call.nan_code, codes);
    store_codes(to, y, codes);
}

#endif
