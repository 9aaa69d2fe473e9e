/* The loop of the methods that work by table. Its batches are so cheap that the loop's own work
 * counts, so the usual widths of block are unrolled. */
#ifndef LQ_KERNELS_TABLE_WALK_H
#define LQ_KERNELS_TABLE_WALK_H

#include "codecs/lookup/decoders.h"
#include "codecs/scaled.h"
#include "kernels/batch.h"

/* What a loop is compiled for. */
typedef struct {
    method how;
    lq_type from, to;
    lq_rounding rounding;
} table_job;

INLINE bool encodes_by_table(method how) {
    return how == METHOD_QUOTIENT_TABLES || how == METHOD_MX_TABLE;
}

typedef struct {
    scaled_encoder first, second;
    result_table results;
    vi is_nonzero;
    shorts exponents;
    vi twice_amax; /* of the bf16 so far, in 16-bit lanes; doubling drops the sign */
} block_tables;

/* MX scales share a table, and are never 0. */
INLINE scaled_encoder encoder_of(table_job job, const quotient_plan *plan, int64_t index) {
    if (job.how == METHOD_MX_TABLE)
        return load_scaled_encoder(job.rounding, plan->tables, plan->bias[index], 0x80808080);
    return load_scaled_encoder(job.rounding, plan->tables + plan->table_offset[index],
                               plan->bias[index], plan->sign_mask[index]);
}

INLINE void table_batch(table_job job, bool paired, block_tables *tables, cursor *at,
                        int64_t step) {
    stream_slot slot;
    uint8_t *target = begin_batch(at, job.from, job.to, &slot);
    if (encodes_by_table(job.how)) {
        const shorts x = load_shorts(at->x);
        const pairing pair = !paired                      ? UNPAIRED
                             : job.how == METHOD_MX_TABLE ? PAIRED_WITH_ONE_TABLE
                                                          : PAIRED;
        store_codes(
            job.to, target,
            encode_scaled_bf16(job.to, job.rounding, x, &tables->first, &tables->second, pair));
        vi twice = u16_max(u16_add(x.v[0], x.v[0]), u16_add(x.v[1], x.v[1]));
        tables->twice_amax = u16_max(tables->twice_amax, twice);
    } else {
        vi codes = spread_for_shorts(load_codes(job.from, at->x));
        store_shorts(target,
                     job.how == METHOD_MX_EXPONENTS
                         ? decode_e2m1_by_exponents(codes, tables->exponents)
                         : decode_by_table(job.from, codes, tables->results, tables->is_nonzero));
    }
    end_batch(at, job.from, job.to, &slot, step);
}

/* `width` is that of every block, or 0 if it is not a constant. Returns twice_amax, which costs
 * nothing if it is ignored. */
INLINE vi walk_blocks_of(int64_t width, table_job job, const lq_tile *tile, const operands *ops) {
    const bool paired = width == BATCH / 2;
    block_tables tables = {.twice_amax = vi_zero()};
    for (int64_t row = 0; row < tile->rows; row++) {
        cursor at = start_of_row(tile, ops, row);
        const quotient_plan *plan = ops->plan;
        int64_t index = ops->first + row * ops->row_step;
        for (int64_t row_left = tile->cols; row_left > 0; index += 1 + paired) {
            if (encodes_by_table(job.how)) {
                tables.first = encoder_of(job, plan, index);
                tables.second = encoder_of(job, plan, index + paired);
            } else if (job.how == METHOD_MX_EXPONENTS) {
                tables.exponents = (shorts){
                    {i32_splat(ops->exponents[index]), i32_splat(ops->exponents[index + paired])}};
            } else {
                tables.results = load_result_table(ops->results[index]);
                tables.is_nonzero = i32_greater((vi)f32_splat(ops->scale[index]), vi_zero());
            }
            const int64_t cols = width ? max_i64(width, BATCH) : min_i64(ops->width, row_left);
            row_left -= cols;
            if (width) {
                UNROLLED for (int64_t col = 0; col < cols; col += BATCH)
                    table_batch(job, paired, &tables, &at, BATCH);
            } else {
                for (int64_t left = cols, step; left > 0; left -= step) {
                    step = step_from(left);
                    table_batch(job, paired, &tables, &at, step);
                }
            }
        }
    }
    return tables.twice_amax;
}

INLINE bool has_whole_blocks_of(int64_t width, const lq_tile *tile, const operands *ops) {
    return ops->width == width && tile->cols % width == 0;
}

INLINE void table_walk(table_job job, const lq_tile *tile, const operands *ops) {
    if (job.how == METHOD_MX_TABLE || job.how == METHOD_MX_EXPONENTS) {
        if (has_whole_blocks_of(MX_BLOCK, tile, ops))
            walk_blocks_of(MX_BLOCK, job, tile, ops);
        else
            walk_blocks_of(0, job, tile, ops);
    } else if (encodes_by_table(job.how) && ops->amax) {
        const uint32_t bits = (uint32_t)u16_largest(walk_blocks_of(0, job, tile, ops)) << 15;
        *ops->amax = larger_magnitude(*ops->amax, float_of(bits));
    } else if (encodes_by_table(job.how) && has_whole_blocks_of(32, tile, ops))
        walk_blocks_of(32, job, tile, ops);
    else if (BATCH == 64 && has_whole_blocks_of(64, tile, ops))
        walk_blocks_of(64, job, tile, ops);
    else if (has_whole_blocks_of(128, tile, ops))
        walk_blocks_of(128, job, tile, ops);
    else
        walk_blocks_of(0, job, tile, ops);
}

#endif
