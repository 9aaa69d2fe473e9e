/* The loop of the two methods that work by table. Its batches are so cheap that the loop's own
 * work counts, so the usual widths of block are unrolled. */
#ifndef LQ_KERNELS_TABLE_WALK_H
#define LQ_KERNELS_TABLE_WALK_H

#include "codecs/lookup/quotients.h"
#include "kernels/batch.h"

typedef struct {
    scaled_encoder first, second;
    result_table results;
    vi is_nonzero;
    words exponents;
    vi twice_amax; /* of the bf16 so far, in 16-bit lanes; doubling drops the sign */
} block_tables;

INLINE scaled_encoder encoder_of(lq_codec to, const quotient_plan *plan, int64_t index) {
    const uint32_t offset = to == CODEC_E2M1 ? 0 : plan->table_offset[index];
    return load_scaled_encoder(to, plan->tables + offset, plan->bias[index],
                               plan->sign_mask[index]);
}

INLINE void table_batch(lq_codec from, lq_codec to, bool paired, block_tables *tables, cursor *at,
                        int64_t step) {
    stream_slot slot;
    uint8_t *target = begin_batch(at, from, to, &slot);
    if (from == CODEC_BF16) {
        words x = load_words(at->x);
#if defined(LQ_VBMI)
        __asm__("" : "+v"(x.v[0]), "+v"(x.v[1])); /* or gcc loads each three times */
#endif
        store_codes(to, target, encode_scaled_bf16(to, x, &tables->first, &tables->second, paired));
        vi twice = u16_max(u16_add(x.v[0], x.v[0]), u16_add(x.v[1], x.v[1]));
        tables->twice_amax = u16_max(tables->twice_amax, twice);
    } else {
        vi codes = spread_for_words(load_codes(from, at->x));
        store_words(target, from == CODEC_E2M1 ? decode_e2m1_by_exponents(codes, tables->exponents)
                                               : decode_by_table(from, codes, tables->results,
                                                                 tables->is_nonzero));
    }
    end_batch(at, from, to, &slot, step);
}

/* `width` is that of every block, or 0 if it is not a constant. Returns twice_amax, which costs
 * nothing if it is ignored. */
INLINE vi walk_blocks_of(int64_t width, lq_codec from, lq_codec to, const lq_tile *tile,
                         const operands *ops) {
    const bool paired = width == BATCH / 2;
    block_tables tables = {.twice_amax = vi_zero()};
    for (int64_t row = 0; row < tile->rows; row++) {
        cursor at = start_of_row(tile, ops, row);
        const quotient_plan *plan = ops->plan;
        int64_t index = ops->first + row * ops->row_step;
        for (int64_t row_left = tile->cols; row_left > 0; index += 1 + paired) {
            if (from == CODEC_BF16) {
                tables.first = encoder_of(to, plan, index);
                tables.second = encoder_of(to, plan, index + paired);
            } else if (from == CODEC_E2M1) {
                tables.exponents = (words){
                    {i32_splat(ops->exponents[index]), i32_splat(ops->exponents[index + paired])}};
            } else {
                tables.results = load_result_table(ops->results[index]);
                tables.is_nonzero = i32_greater((vi)f32_splat(ops->scale[index]), vi_zero());
            }
            const int64_t cols = width ? max_i64(width, BATCH) : min_i64(ops->width, row_left);
            row_left -= cols;
            if (width) {
                UNROLLED for (int64_t col = 0; col < cols; col += BATCH)
                    table_batch(from, to, paired, &tables, &at, BATCH);
            } else {
                for (int64_t left = cols, step; left > 0; left -= step) {
                    step = step_from(left);
                    table_batch(from, to, paired, &tables, &at, step);
                }
            }
        }
    }
    return tables.twice_amax;
}

INLINE void table_walk(lq_codec from, lq_codec to, const lq_tile *tile, const operands *ops) {
    if (from == CODEC_E2M1) {
        walk_blocks_of(MX_BLOCK, from, to, tile, ops);
    } else if (from == CODEC_BF16 && to != CODEC_E2M1 && ops->amax) {
        const uint32_t bits = (uint32_t)u16_largest(walk_blocks_of(0, from, to, tile, ops)) << 15;
        *ops->amax = larger_magnitude(*ops->amax, float_of(bits));
    } else if (from == CODEC_BF16 && ops->width == 32 && tile->cols % 32 == 0)
        walk_blocks_of(32, from, to, tile, ops);
    else if (BATCH == 64 && to != CODEC_E2M1 && ops->width == 64 && tile->cols % 64 == 0)
        walk_blocks_of(64, from, to, tile, ops);
    else if (to != CODEC_E2M1 && ops->width == 128 && tile->cols % 128 == 0)
        walk_blocks_of(128, from, to, tile, ops);
    else
        walk_blocks_of(0, from, to, tile, ops);
}

#endif
