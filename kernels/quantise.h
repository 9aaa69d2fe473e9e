/* The kernels that find amax. Each reads a piece twice: for its amax, and then, from cache, to
 * encode it. The second pass prefetches the next piece, so memory is busy while the CPU is. */
#ifndef LQ_KERNELS_QUANTISE_H
#define LQ_KERNELS_QUANTISE_H

#include "kernels/amax.h"
#include "kernels/quotient_tables.h"

static piece plan_two_passes(const lq_tile *tile, lq_block block, lq_grid scale) {
    enum { L1_PIECE_BYTES = 16 << 10, L2_PIECE_BYTES = 256 << 10, LEAST_ROW_BYTES = 8 << 10 };
    const int64_t height = min_i64(block.height, tile->rows);
    const int64_t bytes =
        height == 1 ? L1_PIECE_BYTES
                    : min_i64(min_i64(height, L2_PIECE_BYTES) * LEAST_ROW_BYTES, L2_PIECE_BYTES);
    piece p = plan_pieces(tile, block, scale, scale, bytes / bytes_of(tile->from, 1), MOST_BLOCKS);
    if (p.block.height == 1 && bytes_of(tile->from, p.most_cols) <= L2_PIECE_BYTES)
        p.ahead = max_i64(p.ahead, bytes_of(tile->from, p.most_cols));
    return p;
}

static void encode_blocks(const piece *p, const lq_scale_rule *rule, const float *amax,
                          const float *scales, scale_traits traits) {
    operands ops = operands_of(p, scales);
    if (p->block.height > 1) /* the next piece is beside this one, or starts the rows below */
        ops.ahead = p->col + p->tile.cols < p->whole.cols
                        ? bytes_of(p->tile.from, p->tile.cols)
                        : p->tile.rows * p->tile.x_stride - bytes_of(p->tile.from, p->col);
#if HAS_LOOKUP
    const bool has_tables = rule->pow2_scale ? rule->min_scale == 0 : traits.proportional;
    if (traits.regular && has_tables && can_encode_by_table(&p->tile, ops.width)) {
        const uint8_t *tables = rule->pow2_scale ? power_of_two_table(p->tile.to)
                                                 : tables_by_amax(p->tile.to, rule->largest);
        if (tables) {
            encode_by_tables(&p->tile, &ops, block_count(p), tables,
                             rule->pow2_scale ? scales : amax);
            return;
        }
    }
#endif
#if !defined(LQ_PORTABLE)
    loop *run = find_loop(METHOD_RECIPROCAL, BY_BLOCK, p->tile.from, p->tile.to);
    if (traits.regular && run && suits_block_loops(ops.width)) {
        _Alignas(CACHE_LINE) float high[MOST_BLOCKS + SLACK], low[MOST_BLOCKS + SLACK];
        split_reciprocals(scales, block_count(p), high, low);
        ops.scale = high;
        ops.offset = low;
        apply_loop(run, &p->tile, &ops);
        return;
    }
#endif
    (void)rule, (void)amax, (void)traits;
    apply(METHOD_DIVIDE, &p->tile, &ops);
}

static void block_quant(const lq_tile *tile, lq_block block, const lq_scale_rule *rule,
                        lq_grid scale) {
    _Alignas(CACHE_LINE) float amax[MOST_BLOCKS + SLACK], scales[MOST_BLOCKS + SLACK];
    for (piece p = plan_two_passes(tile, block, scale); next_piece(&p);) {
        if (rule->amax)
            fill_slack(amax, *rule->amax);
        else
            piece_amax(&p, amax);
        scale_traits traits = block_scales(amax, block_count(&p), rule, scales);
        store_factors(&p, scale, scales, sizeof *scales);
        encode_blocks(&p, rule, amax, scales, traits);
    }
    finish_tile(tile);
}

static void mx_quant(const lq_tile *tile, float dst_type_max, lq_grid scale) {
    _Alignas(CACHE_LINE) float amax[MOST_BLOCKS + SLACK], scales[MOST_BLOCKS + SLACK];
    uint8_t codes[MOST_BLOCKS + SLACK];
    const uint32_t addend = mx_addend(tile->to, dst_type_max);
    for (piece p = plan_two_passes(tile, (lq_block){1, MX_BLOCK}, scale); next_piece(&p);) {
        const int64_t count = block_count(&p);
        piece_amax(&p, amax);
        const bool regular = mx_scales(amax, count, addend, codes, scales);
        fill_slack(scales + count, 1);
        store_factors(&p, scale, codes, 1);
        operands ops = operands_of(&p, scales);
#if HAS_LOOKUP
        const uint8_t *table = regular && can_encode_by_table(&p.tile, ops.width)
                                   ? power_of_two_table(tile->to)
                                   : NULL;
        if (table) {
            encode_by_tables(&p.tile, &ops, count, table, scales);
            continue;
        }
#endif
        (void)regular;
        invert_mx_scales(scales, count);
        apply(METHOD_ENCODE, &p.tile, &ops);
    }
    finish_tile(tile);
}

static float quant_max(const lq_tile *tile, float scale) {
    enum { RUN = 1024 }; /* stands in for a block, to get pieces that fit in L1 */
    const lq_tile flat = flattened(tile);
    loop *by_table = NULL,
         *by_arithmetic = find_loop(METHOD_ENCODE, BY_BLOCK, tile->from, tile->to);
    piece p = plan_two_passes(&flat, (lq_block){1, RUN}, (lq_grid){0});
    operands ops = {.width = INT64_MAX,
                    .scale = &scale,
                    .ahead = p.ahead,
                    .limit = format_of(tile->to).largest_code};
#if HAS_LOOKUP
    enum { WORTH_A_TABLE = 2048 };
    _Alignas(CACHE_LINE) uint8_t table[LARGEST_TABLE];
    _Alignas(CACHE_LINE) quotient_plan plan;
    if (can_encode_by_table(tile, RUN) && flat.rows * flat.cols >= WORTH_A_TABLE &&
        is_regular_scale(scale)) {
        by_table = plan_multiplier(tile->to, scale, table, &plan);
        ops.tables = table;
        ops.plan = &plan;
    }
#endif
    /* Encoding comes first, as it hides the wait for memory better. If amax then shows that the
     * table couldn't cope, the piece is done again. */
    float amax = 0;
    while (next_piece(&p)) {
        apply_loop(by_table ? by_table : by_arithmetic, &p.tile, &ops);
        const float most = tile_amax(&p.tile);
        if (by_table && !(most * scale < 0x1p32F)) apply_loop(by_arithmetic, &p.tile, &ops);
        amax = larger_magnitude(amax, most);
    }
    finish_tile(tile);
    return amax;
}

#endif
