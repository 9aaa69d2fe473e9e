/* The floating-point methods, for one batch. */
#ifndef LQ_KERNELS_FORMULAS_H
#define LQ_KERNELS_FORMULAS_H

#include "kernels/operands.h"

/* Division is slow enough to replace on these two. */
#if defined(LQ_AVX512) || defined(LQ_NEON)
enum { PREFERS_RECIPROCAL = true };
#else
enum { PREFERS_RECIPROCAL = false };
#endif

/* The correctly rounded x / s, from an estimate, its exact remainder and one correction. A sweep
 * proves it for every 16-bit x and f32 s, barring overflow and underflow. The signs are arranged so
 * that -0 survives. */
INLINE vf divide_by_reciprocal(vf x, vf s, vf reciprocal) {
    vf estimate = x * reciprocal;
    return f32_fma(f32_fma(estimate, s, -x), -reciprocal, estimate);
}

INLINE vf invert_power_of_two(vf power) {
    return (vf)i32_sub(i32_splat(power_of_two(127)), (vi)power);
}

INLINE vf evaluate_f32(method how, vf x, vf scale, vf offset, int64_t constant) {
    const vf c = f32_splat((float)constant);
    if (how == METHOD_ENCODE) return x * scale - offset;
    if (how == METHOD_DECODE) return (x + offset) * scale;
    if (how == METHOD_DIVIDE) return x / scale;
    if (how == METHOD_AMCT_QUANT)
        return f32_clamp(f32_round_away(x * scale) + offset, -c, c - 1) - offset;

    vf t = x * c;
    vf shifted =
        f32_clamp(f32_floor(t * invert_power_of_two(offset)), f32_splat(-32768), f32_splat(32767));
    t = (vf)vi_select((vi)(offset > 1), (vi)shifted, (vi)t) * scale * offset;
    if (constant != 1) t /= c;
    return t;
}

INLINE vd to_f64(vf v, int64_t half) { return half ? f32_second_f64(v) : f32_first_f64(v); }

/* The same for x, which matches one half of the factors. */
INLINE vd evaluate_f64(method how, vd x, vf scales, vf offsets, int64_t half, int64_t constant) {
    const vd c = f64_splat((double)constant), scale = to_f64(scales, half),
             offset = to_f64(offsets, half);
    if (how == METHOD_ENCODE) return x * scale - offset;
    if (how == METHOD_DECODE) return (x + offset) * scale;
    if (how == METHOD_AMCT_QUANT)
        return f64_clamp(f64_round_away(x * scale) + offset, -c, c - 1) - offset;

    vd t = x * c;
    vd shifted = f64_clamp(f64_floor(t * to_f64(invert_power_of_two(offsets), half)),
                           f64_splat(-32768), f64_splat(32767));
    t = (vd)vi_select((vi)(offset > 1), (vi)shifted, (vi)t) * scale * offset;
    if (constant != 1) t /= c;
    return t;
}

typedef struct {
    floats scale, offset, reciprocal;
    vi is_nonzero;
} batch_factors;

INLINE void convert_batch(method how, granularity per, lq_codec from, lq_codec to, const uint8_t *x,
                          uint8_t *y, const batch_factors *f, const operands *ops) {
    floats values = f->scale;
    if (from != CODEC_F64) values = load_batch(from, x);
    if (to == CODEC_F64) {
        UNROLLED for (int64_t i = 0; i < 8; i++) {
            vd value = to_f64(values.v[i / 2], i % 2);
            if (from == CODEC_F64) value = f64_load(x + i * VECTOR_BYTES);
            f64_store(y + i * VECTOR_BYTES, evaluate_f64(how, value, f->scale.v[i / 2],
                                                         f->offset.v[i / 2], i % 2, ops->constant));
        }
        return;
    }
    const bool is_regular = how == METHOD_DIVIDE && per == BY_BLOCK;
    UNROLLED for (int i = 0; i < 4; i++) {
        if (is_regular && PREFERS_RECIPROCAL && from != CODEC_F32)
            values.v[i] = divide_by_reciprocal(values.v[i], f->scale.v[i], f->reciprocal.v[i]);
        else
            values.v[i] =
                evaluate_f32(how, values.v[i], f->scale.v[i], f->offset.v[i], ops->constant);
    }
    if (is_float(to)) {
        store_floats(to, y, values);
        return;
    }
    vi codes = encode(to, values, u8_splat(ops->limit));
    /* Regular blocks hold no NaN, but one of zeros divides 0 by 0. */
    if (is_regular)
        codes &= f->is_nonzero;
    else if (RARELY(any_nan(values)))
        codes = vi_select(nan_bytes(values), u8_splat(ops->nan_code), codes);
    store_codes(to, y, codes);
}

#endif
