/* The kernels that find amax. Each reads a piece twice: for its amax, and then, from cache, to
 * encode it. The second pass prefetches the next piece, so memory is busy while the CPU is. */
#ifndef LQ_KERNELS_QUANTISE_H
#define LQ_KERNELS_QUANTISE_H

#include "kernels/amax.h"
#include "kernels/quotient_tables.h"

static piece plan_two_passes(const lq_tile *tile, lq_block block, lq_grid scale) {
    enum { L1_PIECE_BYTES = 8 << 10, L2_PIECE_BYTES = 256 << 10, LEAST_ROW_BYTES = 8 << 10 };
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
    if (!traits.regular) {
        apply_by_element(METHOD_DIVIDE, &p->tile, &ops);
        return;
    }
#if HAS_LOOKUP
    if (can_encode_by_table(&p->tile, ops.width) && (rule->pow2_scale || traits.proportional)) {
        const uint8_t *tables = rule->pow2_scale ? power_of_two_table(p->tile.to)
                                                 : tables_by_amax(p->tile.to, rule->largest);
        if (tables) {
            encode_by_tables(&p->tile, ops, block_count(p), tables, rule->pow2_scale ? NULL : amax);
            return;
        }
    }
#endif
    (void)rule, (void)amax;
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
            encode_by_tables(&p.tile, ops, count, table, NULL);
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
    float amax = 0;
#if HAS_LOOKUP
    /* scale is 2^k times a significand in (1/2, 1], which the table multiplies by. */
    enum { WORTH_A_TABLE = 2048 };
    _Alignas(CACHE_LINE) uint8_t table[LARGEST_TABLE];
    float divisor[SLACK];
    const bool by_table = can_encode_by_table(tile, RUN) &&
                          flat.rows * flat.cols >= WORTH_A_TABLE &&
                          scale >= float_of(power_of_two(-REGULAR_EXPONENT)) &&
                          scale <= float_of(power_of_two(REGULAR_EXPONENT));
    if (by_table) {
        fill_slack(divisor, 1 / float_of((bits_of(scale) + F32_MANTISSA) & F32_INFINITY));
        build_table(tile->to, scale * divisor[0], 1, table);
    }
#endif
    for (piece p = plan_two_passes(&flat, (lq_block){1, RUN}, (lq_grid){0}); next_piece(&p);) {
        const float most = tile_amax(&p.tile);
        amax = larger_magnitude(amax, most);
        operands ops = operands_of(&p, &scale);
        ops.row_step = 0;
        ops.width = max_i64(p.tile.cols, BATCH);
#if HAS_LOOKUP
        if (by_table && is_finite(most)) {
            ops.scale = divisor;
            encode_by_tables(&p.tile, ops, 1, table, NULL);
            continue;
        }
#endif
        apply(METHOD_ENCODE, &p.tile, &ops);
    }
    finish_tile(tile);
    return amax;
}

#endif
