/* The loop of the floating-point methods, which is compiled for each method and pair of formats. */
#ifndef LQ_KERNELS_ELEMENTWISE_WALK_H
#define LQ_KERNELS_ELEMENTWISE_WALK_H

#include "kernels/elementwise/batch.h"
#include "kernels/elementwise/formulas.h"
#include "kernels/elementwise/loops.h"

INLINE floats splat_halves(float first, float second) {
    return (floats){{f32_splat(first), f32_splat(first), f32_splat(second), f32_splat(second)}};
}

/* For one block, or for two that share a batch. */
INLINE batch_factors block_factors(method how, const operands *ops, int64_t first, int64_t second) {
    batch_factors f = {.scale = splat_halves(ops->scale[first], ops->scale[second])};
    if (how == METHOD_RECIPROCAL || ops->offset)
        f.offset = splat_halves(ops->offset[first], ops->offset[second]);
    else
        f.offset = splat_halves(neutral_offset(how), neutral_offset(how));
    return f;
}

INLINE batch_factors factors_by_sixteen(method how, const float *scales) {
    batch_factors f = {.offset = splat_halves(neutral_offset(how), neutral_offset(how))};
    UNROLLED_FOR (int i = 0; i < 4; i++) f.scale.v[i] = f32_splat(scales[i * LANES / 16]);
    return f;
}

INLINE void walk(method how, granularity per, lq_type from, lq_type to, lq_rounding rounding,
                 const lq_tile *tile, const operands *ops) {
    stream_slot slot;
    const call_constants constants = {u8_splat(ops->limit), u8_splat(ops->nan_code), ops->constant,
                                      ops->limit == format_of(to).largest_code};
    for (int64_t row = 0; row < tile->rows; row++) {
        cursor at = start_of_row(tile, ops, row);
        int64_t index = ops->first + row * ops->row_step;
        for (int64_t row_left = tile->cols; row_left > 0;) {
            int64_t left =
                per == BY_BLOCK ? min_i64(max_i64(ops->width, BATCH), row_left) : row_left;
            row_left -= left;
            batch_factors factors;
            if (per == BY_BLOCK) {
                const int64_t second = index + (ops->width < BATCH);
                factors = block_factors(how, ops, index, second);
                index = second + 1;
            }
            do {
                const int64_t step = step_from(left);
                if (per == BY_ELEMENT) {
                    factors.scale = load_floats(LQ_F32, (const uint8_t *)(ops->scale + index));
                    factors.offset = load_floats(LQ_F32, (const uint8_t *)(ops->offset + index));
                    index += step;
                }
                if (per == BY_SIXTEEN) {
                    factors = factors_by_sixteen(how, ops->scale + index);
                    index += BATCH / 16;
                }
                convert_batch(how, from, to, rounding, at.x, begin_batch(&at, from, to, &slot),
                              &factors, constants);
                end_batch(&at, from, to, &slot, step);
                left -= step;
            } while (left > 0);
        }
    }
}

/* Defines a loop named like ENCODE_BY_BLOCK_BF16_E4M3_NEAREST, and gives its case in a switch. */
#define DEFINE_FLOAT_LOOP(condition, how, per, from, to, rounding)                \
    static void how##_##per##_##from##_##to##_##rounding(const lq_tile *tile,     \
                                                         const operands *ops) {   \
        walk(METHOD_##how, per, LQ_##from, LQ_##to, ROUND_##rounding, tile, ops); \
    }
#define FLOAT_LOOP_CASE(condition, how, per, from, to, rounding)            \
    case LOOP_KEY(METHOD_##how, per, LQ_##from, LQ_##to, ROUND_##rounding): \
        return (condition) ? how##_##per##_##from##_##to##_##rounding : NULL;

#endif
