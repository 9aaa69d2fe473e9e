/* The one elementwise loop. loops.h compiles it for each method and pair of formats. */
#ifndef LQ_KERNELS_WALK_H
#define LQ_KERNELS_WALK_H

#include "kernels/formulas.h"
#if HAS_LOOKUP
#include "codecs/lookup/quotients.h"
#endif

/* All constant in each compiled loop. */
typedef struct {
    method how;
    granularity per;
    lq_codec from, to;
    int64_t width; /* of every block, or 0 if that is not known */
} loop_kind;

/* What stays in registers through a block, or through two that share a batch. A loop uses few of
 * the fields, and the compiler drops the rest. */
typedef struct {
    floats scale, offset, reciprocal;
    vi is_nonzero;
#if HAS_LOOKUP
    scaled_encoder first, second;
    result_table results;
#endif
} block_state;

INLINE floats splat_halves(float first, float second) {
    return (floats){{f32_splat(first), f32_splat(first), f32_splat(second), f32_splat(second)}};
}

INLINE void begin_block(loop_kind kind, const operands *ops, int64_t first, int64_t second,
                        block_state *state) {
#if HAS_LOOKUP
    if (kind.how == METHOD_TABLE_ENCODE) {
        const quotient_plan *plan = ops->plan;
        const bool shared = kind.to == CODEC_E2M1;
        state->first =
            load_scaled_encoder(kind.to, plan->tables + (shared ? 0 : plan->table_offset[first]),
                                plan->bias[first], plan->sign_mask[first]);
        state->second =
            load_scaled_encoder(kind.to, plan->tables + (shared ? 0 : plan->table_offset[second]),
                                plan->bias[second], plan->sign_mask[second]);
        return;
    }
    if (kind.how == METHOD_TABLE_DECODE) state->results = load_result_table(ops->results[first]);
#endif
    const float neutral = neutral_offset(kind.how);
    state->scale = splat_halves(ops->scale[first], ops->scale[second]);
    state->offset = ops->offset ? splat_halves(ops->offset[first], ops->offset[second])
                                : splat_halves(neutral, neutral);
    vi scales = vi_halves((vi)state->scale.v[0], (vi)state->scale.v[2]);
    state->is_nonzero = i32_greater(scales & i32_splat(F32_MAGNITUDE), vi_zero());
    state->reciprocal = splat_halves(1 / ops->scale[first], 1 / ops->scale[second]);
}

INLINE void run_batch(loop_kind kind, const operands *ops, const block_state *state,
                      const uint8_t *x, uint8_t *y) {
#if HAS_LOOKUP
    if (kind.how == METHOD_TABLE_ENCODE) {
        store_codes(
            kind.to, y,
            encode_scaled_bf16(kind.to, x, &state->first, &state->second, kind.width == BATCH / 2));
        return;
    }
    if (kind.how == METHOD_TABLE_DECODE) {
        vi codes = spread_for_words(load_codes(kind.from, x));
        store_words(y, decode_by_table(kind.from, codes, state->results, state->is_nonzero));
        return;
    }
#endif
    if (kind.how == METHOD_DIVIDE && kind.per == BY_BLOCK)
        divide_batch(kind.from, kind.to, x, y, state->scale, state->reciprocal, state->is_nonzero);
    else
        convert_batch(kind.how, kind.from, kind.to, x, y, state->scale, state->offset, ops);
}

INLINE void prefetch_batch(lq_codec from, const uint8_t *x, int64_t ahead) {

    const int64_t bytes = bytes_of(from, BATCH);
    UNROLLED for (int64_t i = 0; i < bytes; i += CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)x + (uintptr_t)(ahead + i)));
}

INLINE void walk_row(loop_kind kind, const operands *ops, int64_t index, const uint8_t *x,
                     uint8_t *y, int64_t cols) {
    const int64_t width = kind.per == BY_ELEMENT ? cols : kind.width ? kind.width : ops->width;
    const bool may_pair = kind.width || (kind.per == BY_BLOCK && kind.how < METHOD_TABLE_ENCODE);
    const bool paired = may_pair && width < BATCH;
    const int64_t step = paired ? BATCH : width;
    for (int64_t begin = 0; begin < cols; begin += step, index += 1 + paired) {
        block_state state;
        if (kind.per == BY_BLOCK) begin_block(kind, ops, index, index + paired, &state);
        if (kind.width) {
            UNROLLED for (int64_t i = 0; i < step; i += BATCH) {
                prefetch_batch(kind.from, x + bytes_of(kind.from, begin + i), ops->ahead);
                run_batch(kind, ops, &state, x + bytes_of(kind.from, begin + i),
                          y + bytes_of(kind.to, begin) + bytes_of(kind.to, i));
            }
            continue;
        }
        /* A ragged block ends in a batch that overlaps the one before it. */
        const int64_t last = min_i64(begin + step, cols) - BATCH;
        for (int64_t col = begin;; col = min_i64(col + BATCH, last)) {
            if (kind.per == BY_ELEMENT) {
                state.scale = load_floats(CODEC_F32, (const uint8_t *)(ops->scale + index + col));
                state.offset = load_floats(CODEC_F32, (const uint8_t *)(ops->offset + index + col));
            }
            prefetch_batch(kind.from, x + bytes_of(kind.from, col), ops->ahead);
            run_batch(kind, ops, &state, x + bytes_of(kind.from, col), y + bytes_of(kind.to, col));
            if (col == last) break;
        }
    }
}

INLINE void walk_rows(loop_kind kind, const lq_tile *shared_tile, const operands *shared_ops) {
    /* Copies, because a store of bytes might otherwise change any field. */
    const lq_tile tile = *shared_tile;
    const operands ops = *shared_ops;
    for (int64_t row = 0; row < tile.rows; row++)
        walk_row(kind, &ops, ops.first + row * ops.row_step, tile.x + row * tile.x_stride,
                 tile.y + row * tile.y_stride, tile.cols);
}

/* A table's batch is so short that the loop's own work counts, so the usual widths are unrolled. */
INLINE void walk(method how, granularity per, lq_codec from, lq_codec to, const lq_tile *tile,
                 const operands *ops) {
    if (how == METHOD_TABLE_ENCODE && ops->width == 32 && tile->cols % 32 == 0)
        walk_rows((loop_kind){how, per, from, to, 32}, tile, ops);
    else if (how >= METHOD_TABLE_ENCODE && ops->width == 128 && tile->cols % 128 == 0)
        walk_rows((loop_kind){how, per, from, to, 128}, tile, ops);
    else
        walk_rows((loop_kind){how, per, from, to, 0}, tile, ops);
}

#endif
