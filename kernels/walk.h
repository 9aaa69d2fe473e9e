/* The loop of the floating-point methods. loops.h compiles it for each method and pair of formats.
 */
#ifndef LQ_KERNELS_WALK_H
#define LQ_KERNELS_WALK_H

#include "kernels/batch.h"
#include "kernels/formulas.h"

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

INLINE void walk(method how, granularity per, lq_codec from, lq_codec to, const lq_tile *tile,
                 const operands *ops) {
    stream_slot slot;
    const call_constants constants = {u8_splat(ops->limit), u8_splat(ops->nan_code), ops->constant};
    for (int64_t row = 0; row < tile->rows; row++) {
        cursor at = start_of_row(tile, ops, row);
        int64_t index = ops->first + row * ops->row_step;
        for (int64_t row_left = tile->cols; row_left > 0;) {
            int64_t left =
                per == BY_ELEMENT ? row_left : min_i64(max_i64(ops->width, BATCH), row_left);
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
                    factors.scale = load_floats(CODEC_F32, (const uint8_t *)(ops->scale + index));
                    factors.offset = load_floats(CODEC_F32, (const uint8_t *)(ops->offset + index));
                    index += step;
                }
                convert_batch(how, from, to, at.x, begin_batch(&at, from, to, &slot), &factors,
                              constants);
                end_batch(&at, from, to, &slot, step);
                left -= step;
            } while (left > 0);
        }
    }
}

#endif
