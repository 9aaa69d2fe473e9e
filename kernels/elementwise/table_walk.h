/* The loop of the methods that work by table. Its batches are so cheap that the loop's own work
 * counts, so the usual widths of block are unrolled. */
#ifndef LQ_KERNELS_ELEMENTWISE_TABLE_WALK_H
#define LQ_KERNELS_ELEMENTWISE_TABLE_WALK_H

#include "codecs/lookup/decoders.h"
#include "codecs/lookup/scaled_f16.h"
#include "codecs/scaled.h"
#include "kernels/elementwise/batch.h"

/* What a loop is compiled for. */
typedef struct {
    method how;
    lq_type from, to;
    lq_rounding rounding;
    bool may_overflow; /* false if each scale is amax / largest */
    streamed_rows streamed;
} table_job;

/* What a loop keeps in registers for the current block, or pair of blocks. Each method uses a
 * few. */
typedef struct {
    scaled_encoder first, second;
    f16_encoder f16;
    const float *scale;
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

INLINE void load_tables(table_job job, bool paired, const operands *ops, const quotient_plan *plan,
                        int64_t index, block_tables *tables) {
    if (job.how == METHOD_MX_EXPONENTS) {
        tables->exponents =
            (shorts){{i32_splat(ops->exponents[index]), i32_splat(ops->exponents[index + paired])}};
    } else if (job.how == METHOD_RESULT_TABLES) {
        tables->results = load_result_table(ops->results[index]);
        tables->is_nonzero = i32_greater((vi)f32_splat(ops->scale[index]), vi_zero());
    } else if (job.from == LQ_F16) {
        tables->f16 = (f16_encoder){table16(plan->tables + plan->table_offset[index]),
                                    i32_splat(plan->bias[index]), i32_splat(plan->threshold[index]),
                                    i32_splat(plan->sign_mask[index])};
        tables->scale = ops->scale + index;
    } else {
        tables->first = encoder_of(job, plan, index);
        tables->second = encoder_of(job, plan, index + paired);
    }
}

INLINE vi encode_batch_by_table(table_job job, bool paired, block_tables *tables,
                                const uint8_t *source) {
    const shorts x = load_shorts(source);
    if (job.from == LQ_F16) {
        vi codes;
        if (encode_scaled_f16(job.to, x, &tables->f16, &codes)) return codes;
        floats values = load_floats(LQ_F16, source);
        UNROLLED_FOR (int i = 0; i < 4; i++) values.v[i] /= *tables->scale;
        return encode_minifloat(job.to, values, saturating_limit(job.to));
    }
    const vi twice = u16_max(u16_add(x.v[0], x.v[0]), u16_add(x.v[1], x.v[1]));
    tables->twice_amax = u16_max(tables->twice_amax, twice);
    const pairing pair = !paired                      ? UNPAIRED
                         : job.how == METHOD_MX_TABLE ? PAIRED_WITH_ONE_TABLE
                                                      : PAIRED;
    return encode_scaled_bf16(job.to, job.rounding, x, &tables->first, &tables->second, pair,
                              job.may_overflow);
}

INLINE shorts decode_batch_by_table(table_job job, const block_tables *tables,
                                    const uint8_t *source) {
    const vi codes = spread_for_shorts(load_codes(job.from, source));
    if (job.how == METHOD_MX_EXPONENTS) return decode_e2m1_by_exponents(codes, tables->exponents);
    return decode_by_table(job.from, codes, tables->results, tables->is_nonzero);
}

INLINE void table_batch(table_job job, bool paired, block_tables *tables, cursor *at,
                        int64_t step) {
    stream_slot slot;
    uint8_t *target = begin_batch(at, job.from, job.to, &slot);
    if (job.how == METHOD_QUOTIENT_TABLES || job.how == METHOD_MX_TABLE)
        store_codes(job.to, target, encode_batch_by_table(job, paired, tables, at->x));
    else
        store_shorts(target, decode_batch_by_table(job, tables, at->x));
    end_batch(at, job.from, job.to, &slot, step);
}

/* `width` is that of every block, or 0 if it isn't known at compile time. Returns twice_amax. If
 * the caller ignores that, the compiler leaves out the work for it. */
INLINE vi walk_blocks_of(int64_t width, table_job job, const lq_tile *tile, const operands *ops) {
    const bool paired = width == BATCH / 2;
    block_tables tables = {.twice_amax = vi_zero()};
    for (int64_t row = 0; row < tile->rows; row++) {
        cursor at = start_of_row(tile, ops, row);
        at.streamed = job.streamed;
        const quotient_plan *plan = ops->plan;
        int64_t index = ops->first + row * ops->row_step;
        for (int64_t row_left = tile->cols; row_left > 0; index += 1 + paired) {
            load_tables(job, paired, ops, plan, index, &tables);
            const int64_t cols = width ? max_i64(width, BATCH) : min_i64(ops->width, row_left);
            row_left -= cols;
            if (width) {
                UNROLLED_FOR (int64_t col = 0; col < cols; col += BATCH)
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

INLINE table_job streaming(streamed_rows rows, table_job job) {
    job.streamed = rows;
    return job;
}

INLINE void table_walk(table_job job, const lq_tile *tile, const operands *ops) {
    const table_job saturating = {job.how, job.from, job.to, job.rounding, .may_overflow = true};
    /* Encoding blocks of 128 is so common that it has loops which never ask whether to stream. */
    const bool is_usual = has_whole_blocks_of(128, tile, ops),
               has_own_loops = job.how == METHOD_QUOTIENT_TABLES && HAS_STREAMING_STORES;
    if (job.how == METHOD_MX_TABLE || job.how == METHOD_MX_EXPONENTS) {
        if (has_whole_blocks_of(MX_BLOCK, tile, ops))
            walk_blocks_of(MX_BLOCK, saturating, tile, ops);
        else
            walk_blocks_of(0, saturating, tile, ops);
    } else if (job.from == LQ_BF16 && ops->amax) {
        const uint32_t bits = (uint32_t)u16_largest(walk_blocks_of(0, saturating, tile, ops)) << 15;
        *ops->amax = larger_magnitude(*ops->amax, float_of(bits));
    } else if (job.from == LQ_BF16 && has_whole_blocks_of(32, tile, ops))
        walk_blocks_of(32, job, tile, ops);
    else if (BATCH == 64 && has_whole_blocks_of(64, tile, ops))
        walk_blocks_of(64, job, tile, ops);
    else if (is_usual && !has_own_loops)
        walk_blocks_of(128, job, tile, ops);
    else if (is_usual && !tile->stream)
        walk_blocks_of(128, streaming(NO_ROWS, job), tile, ops);
    else if (is_usual && ((uintptr_t)tile->y | (uintptr_t)tile->y_stride) % 16 == 0)
        walk_blocks_of(128, streaming(ALL_ROWS, job), tile, ops);
    else
        walk_blocks_of(0, job, tile, ops);
}

#endif
