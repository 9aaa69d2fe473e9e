/* The kernels that find amax. Each reads a piece twice: for its amax, and then, from cache, to
 * encode it. The second pass prefetches what follows, so memory is busy while the CPU is. */
#include "kernels/elementwise/amax.h"
#include "kernels/elementwise/apply.h"
#include "kernels/elementwise/divide.h"
#include "kernels/elementwise/entries.h"
#include "kernels/elementwise/quotient_tables.h"
#include "kernels/elementwise/scales.h"

/* The distance to the tall piece after this one, which is beside it or starts the rows below. */
INLINE int64_t distance_to_next(const piece *p) {
    if (p->col + p->tile.cols < p->whole.cols) return bytes_of(p->tile.from, p->tile.cols);
    return p->tile.rows * p->tile.x_stride - bytes_of(p->tile.from, p->col);
}

void PER_TIER(lq_block_quant_tile)(const lq_tile *tile, lq_block block, const lq_scale_rule *rule,
                                   lq_grid scale) {
    _Alignas(CACHE_LINE) float amax[MOST_BLOCKS + SLACK], scales[MOST_BLOCKS + SLACK];
    piece p = plan_two_passes(tile, block, scale);
    /* A cap on powers of two could give results too large for the tables. */
    const table_set tables = rule->pow2_scale && rule->min_scale > 0
                                 ? (table_set){0}
                                 : find_tables(METHOD_QUOTIENT_TABLES, tile, p.block.width,
                                               rule->pow2_scale ? 0 : rule->largest);
    while (next_piece(&p)) {
        const int64_t count = block_count(&p);
        if (rule->amax)
            fill_slack(amax, *rule->amax);
        else
            piece_amax(&p, amax);
        const scale_traits traits = block_scales(amax, count, rule, scales);
        store_factors(&p, scale, scales, sizeof *scales);

        operands ops = operands_of(&p, scales);
        if (p.block.height > 1 && tile->stream) ops.ahead = distance_to_next(&p);
        if (!traits.regular)
            divide_irregular(&p.tile, &ops, amax, count, scales);
        else if (tables.run && (rule->pow2_scale || traits.proportional) &&
                 (tile->from != LQ_F16 || f16_tables_pay(amax, count)))
            encode_by_tables(&p.tile, &ops, count, &tables, rule->pow2_scale ? scales : amax);
        else
            divide_regular(&p.tile, &ops, count, scales);
    }
    end_lease(tables.lease);
    finish_tile(tile);
}

/* Here the scale is known, so encoding comes first; it hides the wait for memory better. */
float PER_TIER(lq_quant_max_tile)(const lq_tile *tile, float scale) {
    enum { IN_L1 = 16 << 10, AHEAD = 8 << 10 };
    const lq_tile flat = flattened(tile);
    operands ops = {.width = INT64_MAX,
                    .scale = &scale,
                    .ahead = AHEAD,
                    .limit = format_of(tile->to).largest_code};
    float amax = 0;
    if (!multiply_by_table(&flat, &ops, &amax)) {
        loop *run = find_block_loop(METHOD_ENCODE, tile);
        const int64_t capacity = IN_L1 * 8 / format_of(tile->from).bits;
        const int64_t most_cols = min_i64(capacity, flat.cols);
        const int64_t most_rows = flat.rows == 1 ? 1 : capacity / most_cols;
        for (int64_t row = 0; row < flat.rows; row += most_rows) {
            for (int64_t col = 0; col < flat.cols; col += most_cols) {
                const lq_tile part = sub_tile(&flat, row, min_i64(most_rows, flat.rows - row), col,
                                              min_i64(most_cols, flat.cols - col));
                apply_loop(run, &part, &ops);
                amax = larger_magnitude(amax, tile_amax(&part));
            }
        }
    }
    finish_tile(tile);
    return amax;
}
