/* The scale search over a tile: it cuts the blocks into groups, improves their scales, and encodes
 * x again. choose.h has the method. */
#include "kernels/elementwise/apply.h"
#include "kernels/search/choose.h"
#include "kernels/search/encode.h"
#include "kernels/search/entries.h"
#include "simd/lanes.h"

/* Improves the group's scales, which are `stride` bytes apart. */
INLINE void search_group(lq_scheme scheme, const lq_search *search, block_group *group,
                         uint8_t *stored, int64_t stride) {
    const int64_t lanes = group->lanes;
    /* Filling the lanes in registers saves waiting for a vector load of scalar stores. */
    i32_lanes plain = {0};
    UNROLLED_FOR (int64_t lane = 0; lane < LANES; lane++) {
        const uint8_t *scale = stored + min_i64(lane, lanes - 1) * stride;
        plain[lane] = scheme == SCHEME_INT4 ? (int32_t)bits_of(f32_at(scale, 0)) : *scale;
    }
    uint32_t scales[LANES];
    vi_store(scales, best_scales(scheme, search, group, (vi)plain));
    for (int64_t lane = 0; lane < lanes; lane++) {
        if (scheme == SCHEME_INT4)
            memcpy(stored + lane * stride, &scales[lane], sizeof(float));
        else
            stored[lane * stride] = (uint8_t)scales[lane];
    }
}

/* Searches a tile that makes one group, and starts at column `col`. It is either one block wide, or
 * one row of equally long blocks. */
static void search_tile_as_group(const lq_tile *tile, int64_t col, const lq_search *search,
                                 lq_grid scale, block_group *group) {
    const bool down = tile->rows > 1;
    group->length = min_i64(search->width, tile->cols);
    group->lanes = down ? tile->rows : tile->cols / group->length;
    group->loaded = -1;
    group->x_source.start = tile->x;
    group->x_source.stride = down ? tile->x_stride : bytes_of(tile->from, group->length);
    if (search->importance)
        group->importance_source.start = search->importance + bytes_of(LQ_F32, col);
    group->importance_source.stride = down ? 0 : bytes_of(LQ_F32, group->length);
    const int64_t stride = down ? scale.stride : factor_bytes(scale);
    switch (search->scheme) {
    case SCHEME_INT4: search_group(SCHEME_INT4, search, group, scale.data, stride); break;
    case SCHEME_MXFP4: search_group(SCHEME_MXFP4, search, group, scale.data, stride); break;
    case SCHEME_NVFP4: search_group(SCHEME_NVFP4, search, group, scale.data, stride); break;
    }
}

/* Searches up to LANES rows, with one in each lane; or a lone row, with LANES of its blocks. */
OWN_STACK_FRAME void search_rows(const lq_tile *tile, const lq_search *search, lq_grid scale) {
    block_group group;
    const vi all = ~vi_zero();
    /* e2m1 is symmetric, so its search needs no signs. */
    group.x_source = (lane_source){.type = tile->from,
                                   .mask = tile->to == LQ_E2M1 ? i32_splat(F32_MAGNITUDE) : all};
    group.importance_source =
        (lane_source){.type = LQ_F32,
                      .mask = all,
                      .factor = normaliser(f32_splat(search->largest_importance), 64)};
    const int64_t width = search->width;
    if (!search->importance)
        for (int64_t i = 0; i < min_i64(width + 3, CHUNK); i++)
            group.importance[i] = f32_splat(0x1p64F);

    for (int64_t block = 0, blocks; block * width < tile->cols; block += blocks) {
        const int64_t col = block * width, left = tile->cols - col;
        // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a block is never empty
        blocks = tile->rows > 1 ? 1 : max_i64(min_i64(left / width, LANES), 1);
        const lq_tile part = sub_tile(tile, 0, tile->rows, col, min_i64(blocks * width, left));
        search_tile_as_group(&part, col, search, lq_grid_at(scale, 0, block), &group);
    }
}

OWN_STACK_FRAME void encode_again(const lq_tile *tile, const lq_search *search, lq_grid scale) {
    _Alignas(CACHE_LINE) uint8_t scales[(MOST_BLOCKS + SCALE_SLACK) * sizeof(float)];
    scale_encoder encoder;
    start_encoder(tile->from, scale.type, search->tensor_scale, &encoder);
    piece p = plan_pieces(tile, (lq_block){1, search->width}, scale, scale, INT64_MAX, MOST_BLOCKS);
    while (next_piece(&p)) {
        const int64_t row_bytes = bytes_of(scale.type, p.blocks_across);
        const uint8_t *first =
            scale.data + p.block_row * scale.stride + bytes_of(scale.type, p.block_col);
        for (int64_t row = 0; row < p.blocks_down; row++)
            memcpy(scales + row * row_bytes, first + row * scale.stride, (size_t)row_bytes);
        encode_piece(&encoder, &p, scales);
    }
    finish_tile(tile);
}

void PER_TIER(lq_search_tile)(const lq_tile *tile, const lq_search *search, lq_grid scale) {
    const int64_t blocks_across = divide_up(tile->cols, search->width);
    for (int64_t row = 0, rows; row < tile->rows; row += rows) {
        rows = min_i64(tile->rows - row, LANES);
        /* The last few rows go one at a time if that fills more lanes. */
        if (rows < LANES && rows * divide_up(blocks_across, LANES) < blocks_across) rows = 1;
        const lq_tile band = sub_tile(tile, row, rows, 0, tile->cols);
        search_rows(&band, search, lq_grid_at(scale, row, 0));
    }
    encode_again(tile, search, scale);
}
