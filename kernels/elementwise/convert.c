/* The kernel for conversions whose factors are given. */
#include "kernels/elementwise/apply.h"
#include "kernels/elementwise/decode_tables.h"
#include "kernels/elementwise/entries.h"
#include "kernels/elementwise/pieces.h"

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

    const bool adjusts = conversion->tensor_scale || conversion->square_scale ||
                         conversion->invert_scale || conversion->negate_offset;
    for (int64_t i = 0; adjusts && i < count; i += LANES) {
        if (conversion->tensor_scale)
            f32_store(scales + i, f32_load(scales + i) * *conversion->tensor_scale);
        if (conversion->tensor_scale && conversion->offset.data)
            f32_store(offsets + i, f32_load(offsets + i) * *conversion->tensor_scale);
        if (conversion->square_scale)
            f32_store(scales + i, f32_load(scales + i) * f32_load(scales + i));
        if (conversion->invert_scale) f32_store(scales + i, 1 / f32_load(scales + i));
        if (conversion->negate_offset) f32_store(offsets + i, -f32_load(offsets + i));
    }
    return has_deq_scales || conversion->offset.data;
}

/* Prepares the piece's factors in the two arrays. */
INLINE operands prepare_operands(const piece *p, const lq_conversion *conversion, float *scales,
                                 float *offsets) {
    operands ops = operands_of(p, scales);
    if (prepare_factors(p, conversion, scales, offsets)) ops.offset = offsets;
    if (!p->tile.stream && p->whole.rows == 1 && format_of(p->tile.to).bits >= 32)
        ops.ahead = NEARBY;
    ops.constant = conversion->constant;
    if (conversion->formula != FORMULA_WEIGHT_ENCODE) ops.nan_code = format_of(p->tile.to).nan_code;
    if (conversion->overflow) ops.limit = format_of(p->tile.to).overflow_code;
    return ops;
}

/* Whether (integer + offset) * scale is sure to be +0, or normal and far from overflow. */
static bool gives_normal_results(const operands *ops, int64_t count) {
    const vi least = i32_splat(power_of_two(-40)), most = i32_splat(power_of_two(40));
    vi unsuited = vi_zero();
    for (int64_t i = 0; i < count; i += LANES) {
        const vi scale = vi_load(ops->scale + i);
        const vi offset =
            (ops->offset ? vi_load(ops->offset + i) : vi_zero()) & i32_splat(F32_MAGNITUDE);
        unsuited |= i32_greater(least, scale) | (i32_greater(least, offset) & offset) |
                    i32_greater(i32_max(scale, offset), most);
    }
    return !vi_any(unsuited);
}

static bool has_whole_offsets(const operands *ops, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const float offset = ops->offset[i];
        if (magnitude_bits(offset) > power_of_two(20) || offset != (float)(int32_t)offset)
            return false;
    }
    return true;
}

static bool shifts_every_block(const operands *ops, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (ops->offset[i] == 1) return false;
    return true;
}

/* The formula's method, or a shorter one that the piece's factors allow. */
static method choose_method(const lq_conversion *conversion, const piece *p, const operands *ops) {
    const method general = (method)conversion->formula;
    const int64_t count = block_count(p);
    const lq_tile *tile = &p->tile;
    const bool has_scales = conversion->scale.data;
    if (general == METHOD_DECODE && find_block_loop(METHOD_DECODE_INTEGERS, tile) &&
        gives_normal_results(ops, count))
        return METHOD_DECODE_INTEGERS;

    method shorter = general;
    if (general == METHOD_DECODE && !has_scales) shorter = METHOD_ADD;
    if (!has_scales && !ops->offset) shorter = METHOD_CAST;
    if (general == METHOD_AMCT_QUANT && ops->offset && has_whole_offsets(ops, count))
        shorter = METHOD_AMCT_WHOLE_OFFSET;
    if (general == METHOD_AMCT_DEQUANT && ops->offset && ops->constant == 1 &&
        shifts_every_block(ops, count))
        shorter = METHOD_AMCT_SHIFT;
    return shorter != general && suits_block_loops(ops->width) && find_block_loop(shorter, tile)
               ? shorter
               : general;
}

OWN_STACK_FRAME void convert_blocks(const lq_tile *tile, const lq_conversion *conversion) {
    _Alignas(CACHE_LINE) float scales[MOST_BLOCKS + SLACK], offsets[MOST_BLOCKS + SLACK];
    piece p = plan_pieces(tile, conversion->block, conversion->scale, conversion->offset, INT64_MAX,
                          MOST_BLOCKS);
    while (next_piece(&p)) {
        const operands ops = prepare_operands(&p, conversion, scales, offsets);
        const method how = (method)conversion->formula;
        if ((how == METHOD_DECODE || how == METHOD_WEIGHT_DECODE) &&
            (decode_by_result_tables(how, &p.tile, &ops, block_count(&p)) ||
             decode_by_code_tables(how, &p.tile, &ops, block_count(&p))))
            continue;
        apply(choose_method(conversion, &p, &ops), &p.tile, &ops);
    }
}

/* Long rows with a factor for each column take many at a time, so that memory is read in long
 * runs. */
OWN_STACK_FRAME void convert_columns(const lq_tile *tile, const lq_conversion *conversion) {
    enum { MOST_COLUMNS = 2048 };
    _Alignas(CACHE_LINE) float scales[MOST_COLUMNS + SLACK], offsets[MOST_COLUMNS + SLACK];
    piece p = plan_pieces(tile, conversion->block, conversion->scale, conversion->offset, INT64_MAX,
                          MOST_COLUMNS);
    while (next_piece(&p)) {
        operands ops = prepare_operands(&p, conversion, scales, offsets);
        const method how = choose_method(conversion, &p, &ops);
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
