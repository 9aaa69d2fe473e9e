/* The loop of the two methods that work by table. Its batches are so cheap that the loop's own
 * work counts, so the usual widths of block are unrolled. */
#ifndef LQ_KERNELS_TABLE_WALK_H
#define LQ_KERNELS_TABLE_WALK_H

#include "codecs/lookup/quotients.h"
#include "kernels/operands.h"

typedef struct {
    scaled_encoder first, second;
    result_table results;
    vi is_nonzero;
} block_tables;

INLINE scaled_encoder encoder_of(lq_codec to, const operands *ops, int64_t index) {
    const quotient_plan *plan = ops->plan;
    const uint32_t offset = to == CODEC_E2M1 ? 0 : plan->table_offset[index];
    return load_scaled_encoder(to, ops->tables + offset, plan->bias[index], plan->sign_mask[index]);
}

INLINE void table_batch(lq_codec from, lq_codec to, bool paired, const block_tables *tables,
                        const uint8_t *x, uint8_t *y, int64_t ahead) {
    prefetch_batch(from, x, ahead);
    if (from == CODEC_BF16)
        store_codes(to, y, encode_scaled_bf16(to, x, &tables->first, &tables->second, paired));
    else
        store_words(y, decode_by_table(from, spread_for_words(load_codes(from, x)), tables->results,
                                       tables->is_nonzero));
}

/* `width` is that of every block, or 0 if it is not a constant. */
INLINE void walk_blocks_of(int64_t width, lq_codec from, lq_codec to, const lq_tile *shared_tile,
                           const operands *shared_ops) {
    const lq_tile tile = *shared_tile;
    const operands ops = *shared_ops;
    const bool paired = width == BATCH / 2;
    const int64_t step = width ? max_i64(width, BATCH) : ops.width;
    for (int64_t row = 0; row < tile.rows; row++) {
        const uint8_t *x = tile.x + row * tile.x_stride;
        uint8_t *y = tile.y + row * tile.y_stride;
        int64_t index = ops.first + row * ops.row_step;
        for (int64_t left = tile.cols; left > 0; left -= step, index += 1 + paired) {
            block_tables tables;
            if (from == CODEC_BF16) {
                tables.first = encoder_of(to, &ops, index);
                tables.second = encoder_of(to, &ops, index + paired);
            } else {
                tables.results = load_result_table(ops.results[index]);
                tables.is_nonzero = i32_greater((vi)f32_splat(ops.scale[index]), vi_zero());
            }
            const int64_t cols = width ? step : min_i64(step, left);
            if (width) {
                UNROLLED for (int64_t col = 0; col < cols; col += BATCH)
                    table_batch(from, to, paired, &tables, x + bytes_of(from, col),
                                y + bytes_of(to, col), ops.ahead);
            } else {
                for (int64_t col = 0; col <= cols - BATCH; col = next_batch(col, cols - BATCH))
                    table_batch(from, to, paired, &tables, x + bytes_of(from, col),
                                y + bytes_of(to, col), ops.ahead);
            }
            x += bytes_of(from, cols);
            y += bytes_of(to, cols);
        }
    }
}

INLINE void table_walk(lq_codec from, lq_codec to, const lq_tile *tile, const operands *ops) {
    if (from == CODEC_BF16 && ops->width == 32 && tile->cols % 32 == 0)
        walk_blocks_of(32, from, to, tile, ops);
    else if (to != CODEC_E2M1 && ops->width == 128 && tile->cols % 128 == 0)
        walk_blocks_of(128, from, to, tile, ops);
    else
        walk_blocks_of(0, from, to, tile, ops);
}

#endif
