/* NVFP4's plain rule. Like the other quantisers, it reads each piece twice: for its scales, and
 * then from cache for its codes. */
#include "codecs/f16.h"
#include "kernels/elementwise/amax.h"
#include "kernels/elementwise/apply.h"
#include "kernels/search/encode.h"
#include "kernels/search/entries.h"

/* Folds a batch into one vector, in which each 16 bytes hold the maxima of one block. */
INLINE vi fold_batch(const uint8_t *x, bool wide) {
    const vi magnitude = wide ? i32_splat(F32_MAGNITUDE) : u16_splat(0x7FFF);
    const int vectors = wide ? 4 : 2;
    vi v[4];
    UNROLLED_FOR (int64_t i = 0; i < vectors; i++) v[i] = vi_load(x + i * VECTOR_BYTES) & magnitude;
    const vi first = fold_max(2, v[0], v[1], wide);
    return wide ? fold_max(2, first, fold_max(2, v[2], v[3], wide), wide) : first;
}

/* The amax of LANES blocks, which fill four batches. */
INLINE vf amax_of_blocks(lq_type from, const uint8_t *x) {
    const bool wide = from == LQ_F32;
    vi v[4];
    UNROLLED_FOR (int64_t i = 0; i < 4; i++) v[i] = fold_batch(x + bytes_of(from, i * BATCH), wide);
    vi most = gather_from_floats(
        fold_max(1, fold_max(0, v[0], v[1], wide), fold_max(0, v[2], v[3], wide), wide));
    if (wide) return (vf)most;
    most = i16_max(most, i32_shift_left(most, 16)) & i32_splat(0xFFFF0000);
    return from == LQ_F16 ? widen_f16_magnitudes(i32_shift_right(most, 16)) : (vf)most;
}

/* The e4m3 scales of a batch of blocks. */
INLINE vi scales_of(floats amax, float g) {
    floats wanted;
    vi most = (vi)f32_splat(g) & i32_splat(F32_MAGNITUDE);
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        wanted.v[i] = amax.v[i] / format_of(LQ_E2M1).largest / g;
        most = i32_max(most, (vi)amax.v[i]);
    }
    const vi codes = i8_max(encode(LQ_E4M3, ROUND_NEAREST, wanted, saturating_limit(LQ_E4M3)),
                            u8_splat(1)); /* 2^-9 */
    if (!RARELY(vi_any(i32_greater(most, i32_splat(F32_INFINITY - 1))))) return codes;
    /* Zero times anything that isn't finite is NaN. */
    UNROLLED_FOR (int i = 0; i < 4; i++) wanted.v[i] = amax.v[i] * 0 * g;
    return vi_select(nan_bytes(wanted), u8_splat(format_of(LQ_E4M3).nan_code), codes);
}

/* Finds the scales of whole batches of blocks in one row, and returns their number. With both steps
 * in one loop, the divides overlap with the shuffles. */
INLINE int64_t scales_of_row(lq_type from, const lq_tile *row, float g, uint8_t *scales) {
    const uint8_t *x = row->x;
    const int64_t count = row->cols / (BATCH * NV_BLOCK) * BATCH;
    for (int64_t first = 0; first < count; first += BATCH) {
        floats amax;
        UNROLLED_FOR (int64_t i = 0; i < 4; i++)
            amax.v[i] = amax_of_blocks(from, x + bytes_of(from, (first + i * LANES) * NV_BLOCK));
        vi_store(scales + first, scales_of(amax, g));
    }
    return count;
}

/* Writes the scales of a piece, in row-major order. Writes into the slack. */
static void find_scales(const piece *p, float g, uint8_t *scales) {
    const lq_tile *tile = &p->tile;
    const int64_t count = block_count(p);
    int64_t done = 0;
    if (tile->rows == 1 && p->block.width == NV_BLOCK)
        done = tile->from == LQ_BF16  ? scales_of_row(LQ_BF16, tile, g, scales)
               : tile->from == LQ_F16 ? scales_of_row(LQ_F16, tile, g, scales)
                                      : scales_of_row(LQ_F32, tile, g, scales);
    if (done == count) return;
    _Alignas(CACHE_LINE) float amax[MOST_BLOCKS + SLACK];
    const lq_tile rest =
        sub_tile(tile, 0, tile->rows, done * NV_BLOCK, tile->cols - done * NV_BLOCK);
    row_block_amax(&rest, p->block.width, amax + done);
    fill_slack(amax + count, 0);
    for (; done < count; done += BATCH)
        vi_store(scales + done, scales_of(load_floats(LQ_F32, (const uint8_t *)(amax + done)), g));
}

void PER_TIER(lq_nv_quant_tile)(const lq_tile *tile, float tensor_scale, lq_grid scale,
                                bool with_codes) {
    _Alignas(CACHE_LINE) uint8_t scales[MOST_BLOCKS + SCALE_SLACK];
    scale_encoder encoder;
    if (with_codes) start_encoder(tile->from, LQ_E4M3, tensor_scale, &encoder);
    piece p = plan_two_passes(tile, (lq_block){1, NV_BLOCK}, scale);
    while (next_piece(&p)) {
        find_scales(&p, tensor_scale, scales);
        store_factors(&p, scale, scales, 1);
        if (with_codes) encode_piece(&encoder, &p, scales);
    }
    finish_tile(tile);
}
