/* The kernel for conversions whose factors are given. */
#include "kernels/apply.h"
#include "kernels/decode_tables.h"
#include "kernels/entries.h"
#include "kernels/pieces.h"

/* Converts the piece's entries of a grid to f32. */
static void load_factors(const piece *p, lq_grid grid, float *factors) {
    static const float one = 1;
    lq_tile tile = {.x = lq_grid_at(grid, p->block_row, p->block_col).data,
                    .y = (uint8_t *)factors,
                    .rows = p->blocks_down,
                    .cols = p->blocks_across,
                    .x_stride = grid.stride,
                    .y_stride = bytes_of(LQ_F32, p->blocks_across),
                    .from = grid.type,
                    .to = LQ_F32};
    tile = flattened(&tile);
    if (grid.type == LQ_F32) {
        for (int64_t row = 0; row < tile.rows; row++)
            memcpy(tile.y + row * tile.y_stride, tile.x + row * tile.x_stride,
                   (size_t)tile.cols * sizeof *factors);
    } else {
        const operands ops = {.width = max_i64(tile.cols, BATCH), .scale = &one};
        apply(is_float(tile.from) ? METHOD_ENCODE : METHOD_DECODE, &tile, &ops);
    }
}

static void load_deq_scales(const piece *p, lq_grid grid, float *scales, float *steps) {
    const uint8_t *first = lq_grid_at(grid, p->block_row, p->block_col).data;
    for (int64_t row = 0; row < p->blocks_down; row++) {
        for (int64_t col = 0; col < p->blocks_across; col++) {
            uint64_t word;
            memcpy(&word, first + row * grid.stride + col * (int64_t)sizeof word, sizeof word);
            *scales++ = float_of((uint32_t)word);
            *steps++ = float_of(power_of_two((uint8_t)(word >> 32)));
        }
    }
}

/* Returns whether there are offsets. */
static bool prepare_factors(const piece *p, const lq_conversion *conversion, float *scales,
                            float *offsets) {
    const int64_t count = block_count(p);
    const bool has_deq_scales = conversion->formula == FORMULA_AMCT_DEQUANT;
    if (has_deq_scales)
        load_deq_scales(p, conversion->scale, scales, offsets);
    else if (conversion->scale.data)
        load_factors(p, conversion->scale, scales);
    else
        for (int64_t i = 0; i < count; i += SLACK) fill_slack(scales + i, 1);
    if (conversion->offset.data) load_factors(p, conversion->offset, offsets);
    fill_slack(scales + count, 1);
    fill_slack(offsets + count, 1);

    for (int64_t i = 0; i < count; i += LANES) {
        if (conversion->tensor_scale)
            f32_store(scales + i, f32_load(scales + i) * *conversion->tensor_scale);
        if (conversion->square_scale)
            f32_store(scales + i, f32_load(scales + i) * f32_load(scales + i));
        if (conversion->invert_scale) f32_store(scales + i, 1 / f32_load(scales + i));
        if (conversion->negate_offset) f32_store(offsets + i, -f32_load(offsets + i));
    }
    return has_deq_scales || conversion->offset.data;
}

/* Prepares the piece's factors in the two arrays. */
static operands prepare_operands(const piece *p, const lq_conversion *conversion, float *scales,
                                 float *offsets) {
    operands ops = operands_of(p, scales);
    if (prepare_factors(p, conversion, scales, offsets)) ops.offset = offsets;
    ops.constant = conversion->constant;
    ops.nan_code = format_of(p->tile.to).nan_code;
    if (conversion->overflow) ops.limit = format_of(p->tile.to).overflow_code;
    return ops;
}

OWN_STACK_FRAME void convert_blocks(const lq_tile *tile, const lq_conversion *conversion) {
    _Alignas(CACHE_LINE) float scales[MOST_BLOCKS + SLACK], offsets[MOST_BLOCKS + SLACK];
    piece p = plan_pieces(tile, conversion->block, conversion->scale, conversion->offset, INT64_MAX,
                          MOST_BLOCKS);
    while (next_piece(&p)) {
        const operands ops = prepare_operands(&p, conversion, scales, offsets);
        if (conversion->formula == FORMULA_DECODE &&
            (decode_by_result_tables(&p.tile, &ops, block_count(&p)) ||
             decode_by_code_tables(&p.tile, &ops, block_count(&p))))
            continue;
        apply((method)conversion->formula, &p.tile, &ops);
    }
}

/* Long rows with a factor for each column take many at a time, so that memory is read in long runs. */
OWN_STACK_FRAME void convert_columns(const lq_tile *tile, const lq_conversion *conversion) {
    enum { MOST_COLUMNS = 2048 };
    _Alignas(CACHE_LINE) float scales[MOST_COLUMNS + SLACK], offsets[MOST_COLUMNS + SLACK];
    const method how = (method)conversion->formula;
    piece p = plan_pieces(tile, conversion->block, conversion->scale, conversion->offset, INT64_MAX,
                          MOST_COLUMNS);
    while (next_piece(&p)) {
        operands ops = prepare_operands(&p, conversion, scales, offsets);
        for (int64_t i = 0; !ops.offset && i < block_count(&p); i += SLACK)
            fill_slack(offsets + i, neutral_offset(how));
        ops.offset = offsets;
        apply_by_element(how, &p.tile, &ops);
    }
}

void PER_TIER(lq_convert_tile)(const lq_tile *tile, const lq_conversion *conversion) {
    if (conversion->block.width == 1 && tile->cols > MOST_BLOCKS)
        convert_columns(tile, conversion);
    else
        convert_blocks(tile, conversion);
    finish_tile(tile);
}
