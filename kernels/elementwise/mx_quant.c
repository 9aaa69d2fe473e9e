/* The kernel for MX blocks: 32 elements that share a power of two. */
#include "kernels/elementwise/amax.h"
#include "kernels/elementwise/apply.h"
#include "kernels/elementwise/divide.h"
#include "kernels/elementwise/entries.h"
#include "kernels/elementwise/mxfp4.h"
#include "kernels/elementwise/quotient_tables.h"
#include "kernels/elementwise/scales.h"

/* Both MX rules are an addition to amax's bits, whose exponent field is then the e8m0 code. With
 * dst_type_max, the mantissas carry into it if amax's is the larger. */
INLINE uint32_t mx_addend(lq_type type, float dst_type_max) {
    if (dst_type_max == 0)
        return power_of_two(0) - (bits_of(format_of(type).largest) & F32_INFINITY);
    return power_of_two(0) - bits_of(dst_type_max) + F32_MANTISSA;
}

/* Writes the e8m0 codes, and the same as f32 exponent fields, with 1 for blocks of zeros. Returns
 * whether the blocks are regular. */
static bool mx_scales(const float *amax, int64_t count, uint32_t addend, uint8_t *codes,
                      float *scales) {
    vi irregular = vi_zero();
    for (int64_t first = 0; first < count; first += BATCH) {
        floats fields;
        UNROLLED_FOR (int64_t i = 0; i < 4; i++) {
            vi most = (vi)f32_load(amax + first + i * LANES);
            vi is_special = i32_greater(most, i32_splat(F32_INFINITY - 1));
            vi scale = (i32_max(i32_add(most, i32_splat(addend)), vi_zero()) | is_special) &
                       i32_splat(F32_INFINITY);
            irregular |= is_irregular(most, scale);
            fields.v[i] = (vf)i32_shift_right(scale, 7);
            f32_store(scales + first + i * LANES,
                      (vf)vi_select(i32_greater(most, vi_zero()), scale, (vi)f32_splat(1)));
        }
        vi_store(codes + first, gather_from_floats(pack_unsigned(high_shorts(fields))));
    }
    return !vi_any(irregular);
}

/* Turns the fields of regular blocks into multipliers. */
static void invert_mx_scales(float *scales, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES)
        vi_store(scales + i, i32_sub(i32_splat(power_of_two(127)), vi_load(scales + i)));
}

/* Turns any fields into divisors: 0 gives 2^-127, and FF gives NaN. */
static void decode_mx_scales(float *scales, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        const vi field = vi_load(scales + i);
        const vi at_either_end =
            i32_greater(i32_splat(1), field) | i32_greater(field, i32_splat(F32_INFINITY - 1));
        vi_store(scales + i, field | (at_either_end & i32_splat(1 << 22)));
    }
}

OWN_STACK_FRAME void quantise_in_two_passes(const lq_tile *tile, uint32_t addend, lq_grid scale) {
    _Alignas(CACHE_LINE) float amax[MOST_BLOCKS + SLACK], scales[MOST_BLOCKS + SLACK];
    _Alignas(CACHE_LINE) uint8_t codes[MOST_BLOCKS + SLACK];
    piece p = plan_two_passes(tile, (lq_block){1, MX_BLOCK}, scale);
    const table_set tables = find_tables(METHOD_MX_TABLE, tile, p.block.width, 0);
    while (next_piece(&p)) {
        const int64_t count = block_count(&p);
        piece_amax(&p, amax);
        const bool regular = mx_scales(amax, count, addend, codes, scales);
        fill_slack(scales + count, 1);
        store_factors(&p, scale, codes, 1);

        operands ops = operands_of(&p, scales);
        if (!regular) {
            decode_mx_scales(scales, count);
            divide_irregular(&p.tile, &ops, amax, count, scales);
        } else if (tables.run) {
            encode_by_tables(&p.tile, &ops, count, &tables, scales);
        } else {
            invert_mx_scales(scales, count);
            apply(METHOD_ENCODE, &p.tile, &ops);
        }
    }
    end_lease(tables.lease);
}

/* Gives the one-pass loop each row's whole groups, and takes over those that it leaves. */
static void quantise_bf16_to_mxfp4(const lq_tile *tile, uint32_t addend, lq_grid scale) {
    const piece p =
        plan_pieces(tile, (lq_block){1, MX_BLOCK}, scale, scale, INT64_MAX, MOST_BLOCKS);
    const lq_tile *whole = &p.whole;
    const int64_t cols = whole->cols - whole->cols % MXFP4_GROUP;
    for (int64_t row = 0; cols && row < whole->rows; row++) {
        for (int64_t col = 0; col < cols; col += MXFP4_GROUP) {
            lq_tile part = sub_tile(whole, row, 1, col, cols - col);
            col += quantise_mxfp4_groups(&part, addend, p.ahead,
                                         lq_grid_at(scale, row, col / MX_BLOCK).data);
            if (col == cols) break;
            part = sub_tile(whole, row, 1, col, MXFP4_GROUP);
            quantise_in_two_passes(&part, addend, lq_grid_at(scale, row, col / MX_BLOCK));
        }
    }
    const lq_tile rest = sub_tile(whole, 0, whole->rows, cols, whole->cols - cols);
    if (rest.cols) quantise_in_two_passes(&rest, addend, lq_grid_at(scale, 0, cols / MX_BLOCK));
}

void PER_TIER(lq_mx_quant_tile)(const lq_tile *tile, float dst_type_max, lq_grid scale) {
    const uint32_t addend = mx_addend(tile->to, dst_type_max);
    if (HAS_LOOKUP && tile->from == LQ_BF16 && tile->to == LQ_E2M1 && tile->cols >= MX_BLOCK)
        quantise_bf16_to_mxfp4(tile, addend, scale);
    else
        quantise_in_two_passes(tile, addend, scale);
    finish_tile(tile);
}
