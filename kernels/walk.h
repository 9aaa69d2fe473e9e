/* The loop of the floating-point methods. loops.h compiles it for each method and pair of formats.
 */
#ifndef LQ_KERNELS_WALK_H
#define LQ_KERNELS_WALK_H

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

INLINE void walk(method how, granularity per, lq_codec from, lq_codec to,
                 const lq_tile *shared_tile, const operands *shared_ops) {
    /* Copies, because a store of bytes might otherwise change any field. */
    const lq_tile tile = *shared_tile;
    const operands ops = *shared_ops;
    const bool paired = per == BY_BLOCK && ops.width < BATCH;
    const int64_t step = per == BY_ELEMENT ? tile.cols : max_i64(ops.width, BATCH);
    for (int64_t row = 0; row < tile.rows; row++) {
        const uint8_t *x = tile.x + row * tile.x_stride;
        uint8_t *y = tile.y + row * tile.y_stride;
        int64_t index = ops.first + row * ops.row_step;
        for (int64_t begin = 0; begin < tile.cols; begin += step, index += 1 + paired) {
            batch_factors factors = block_factors(how, &ops, index, index + paired);
            const int64_t last = min_i64(begin + step, tile.cols) - BATCH;
            for (int64_t col = begin; col <= last; col = next_batch(col, last)) {
                if (per == BY_ELEMENT) {
                    factors.scale =
                        load_floats(CODEC_F32, (const uint8_t *)(ops.scale + index + col));
                    factors.offset =
                        load_floats(CODEC_F32, (const uint8_t *)(ops.offset + index + col));
                }
                prefetch_batch(from, x + bytes_of(from, col), ops.ahead);
                convert_batch(how, from, to, x + bytes_of(from, col), y + bytes_of(to, col),
                              &factors, &ops);
            }
        }
    }
}

#endif
