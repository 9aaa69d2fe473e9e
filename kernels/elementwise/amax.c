/* Largest magnitudes. With the sign cleared, a float's bits order as integers do, and NaN comes out
 * on top; so f16 and bf16 never need widening. */
#include "kernels/elementwise/amax.h"

#include "codecs/f16.h"

/* Throughout this file, `wide` says that elements have 32 bits and not 16. */
INLINE vi magnitudes(vi bits, bool wide) {
    return bits & (wide ? i32_splat(F32_MAGNITUDE) : u16_splat(0x7FFF));
}

/* Each lane's maximum over `bytes` bytes, of which `readable` may be touched. */
INLINE vi lane_maxima(const uint8_t *x, int64_t bytes, int64_t readable, bool wide) {
    static const uint64_t ones_then_zeros[16] = {~0ULL, ~0ULL, ~0ULL, ~0ULL,
                                                 ~0ULL, ~0ULL, ~0ULL, ~0ULL};
    if (bytes < VECTOR_BYTES) {
        if (readable < VECTOR_BYTES) return magnitudes(vi_load_partial(x, bytes), wide);
        return magnitudes(vi_load(x) & vi_load((const uint8_t *)ones_then_zeros + 64 - bytes),
                          wide);
    }
    vi most = magnitudes(vi_load(x + bytes - VECTOR_BYTES), wide);
    int64_t i = 0;
    for (; i + 4 * VECTOR_BYTES < bytes; i += 4 * VECTOR_BYTES) {
        vi v[4];
        UNROLLED_FOR (int64_t k = 0; k < 4; k++)
            v[k] = magnitudes(vi_load(x + i + k * VECTOR_BYTES), wide);
        most = lanes_max(
            most, lanes_max(lanes_max(v[0], v[1], wide), lanes_max(v[2], v[3], wide), wide), wide);
    }
    /* Reading the last vector again costs less than a branch. */
    UNROLLED_FOR (int k = 0; k < 3; k++, i += VECTOR_BYTES) {
        if (!__builtin_constant_p(bytes) || i + VECTOR_BYTES < bytes)
            most = lanes_max(most, magnitudes(vi_load(x + min_i64(i, bytes - VECTOR_BYTES)), wide),
                             wide);
    }
    return most;
}

/* Turns the lane maxima of LANES blocks into their amax, as f32. */
INLINE vf finish_amax(lq_type type, vi *maxima, bool wide) {
    vi most = fold_all_max(maxima, wide);
    if (wide) return (vf)most;
    most = i16_max(most, i32_shift_right(most, 16)) & i32_splat(0xFFFF);
    return type == LQ_F16 ? widen_f16_magnitudes(most) : (vf)i32_shift_left(most, 16);
}

/* Whole groups of LANES blocks of a constant width, unrolled. Returns the blocks done. */
INLINE int64_t amax_of_groups(const lq_tile *tile, int64_t width, bool wide, float *amax) {
    const int64_t bytes = width * (wide ? 4 : 2), blocks = tile->cols / (width * LANES) * LANES;
    for (int64_t first = 0; first < blocks; first += LANES) {
        vi maxima[LANES];
        UNROLLED_FOR (int64_t i = 0; i < LANES; i++)
            maxima[i] = lane_maxima(tile->x + (first + i) * bytes, bytes, bytes, wide);
        f32_store(amax + first, finish_amax(tile->from, maxima, wide));
    }
    return blocks;
}

INLINE void amax_of_rows(const lq_tile *tile, int64_t width, bool wide, float *amax) {
    const int64_t size = wide ? 4 : 2, row_bytes = tile->cols * size;
    int64_t done = 0, pending = 0;
    if (tile->rows == 1 && width == 128) done = amax_of_groups(tile, 128, wide, amax);
    if (tile->rows == 1 && width == 64) done = amax_of_groups(tile, 64, wide, amax);
    if (tile->rows == 1 && width == 32) done = amax_of_groups(tile, 32, wide, amax);
    const int64_t start = done * width * size;
    vi maxima[LANES];
    for (int64_t row = 0; row < tile->rows; row++) {
        const uint8_t *x = tile->x + row * tile->x_stride;
        for (int64_t at = start; at < row_bytes; at += width * size) {
            if (RARELY(row_bytes - at < max_i64(width * size, VECTOR_BYTES)))
                maxima[pending++] = lane_maxima(x + at, min_i64(width * size, row_bytes - at),
                                                row_bytes - at, wide);
            else
                maxima[pending++] = lane_maxima(x + at, width * size, VECTOR_BYTES, wide);
            if (pending < LANES) continue;
            f32_store(amax + done, finish_amax(tile->from, maxima, wide));
            done += LANES;
            pending = 0;
        }
    }
    if (!pending) return;
    while (pending < LANES) maxima[pending++] = vi_zero();
    f32_store(amax + done, finish_amax(tile->from, maxima, wide));
}

void row_block_amax(const lq_tile *tile, int64_t width, float *amax) {
    if (tile->from == LQ_F32)
        amax_of_rows(tile, width, true, amax);
    else
        amax_of_rows(tile, width, false, amax);
}

/* Raises `maxima` to the magnitudes in a few rows. */
INLINE void raise_column_maxima(const uint8_t *x, int64_t stride, int64_t rows, int64_t bytes,
                                bool wide, uint8_t *maxima) {
    const bool is_short = bytes < VECTOR_BYTES;
    for (int64_t at = 0; at < bytes; at += VECTOR_BYTES) {
        const int64_t start = is_short ? 0 : min_i64(at, bytes - VECTOR_BYTES);
        vi most = vi_load(maxima + start);
        UNROLLED_FOR (int64_t row = 0; row < rows; row++) {
            const uint8_t *source = x + row * stride + start;
            most = lanes_max(
                most,
                magnitudes(RARELY(is_short) ? vi_load_partial(source, bytes) : vi_load(source),
                           wide),
                wide);
        }
        vi_store(maxima + start, most);
    }
}

INLINE void column_maxima(const lq_tile *tile, bool wide, uint8_t *maxima) {
    enum { ROWS_AT_ONCE = 4 };
    const int64_t bytes = tile->cols * (wide ? 4 : 2);
    memset(maxima, 0, (size_t)max_i64(bytes, VECTOR_BYTES));
    int64_t row = 0;
    for (; row + ROWS_AT_ONCE <= tile->rows; row += ROWS_AT_ONCE)
        raise_column_maxima(tile->x + row * tile->x_stride, tile->x_stride, ROWS_AT_ONCE, bytes,
                            wide, maxima);
    for (; row < tile->rows; row++)
        raise_column_maxima(tile->x + row * tile->x_stride, 0, 1, bytes, wide, maxima);
}

/* The amax of each block of `width` columns and all rows. Writes into the slack. */
OWN_STACK_FRAME void tall_block_amax(const lq_tile *tile, int64_t width, float *amax) {
    enum { BUFFER_BYTES = 4096 };
    _Alignas(CACHE_LINE) uint8_t maxima[BUFFER_BYTES];
    const int64_t capacity = BUFFER_BYTES / (tile->from == LQ_F32 ? 4 : 2);
    for (int64_t col = 0, cols; col < tile->cols; col += cols) {
        /* The buffer takes as many whole blocks as fit, or else a part of one. */
        cols =
            min_i64(tile->cols - col, width <= capacity ? capacity - capacity % width
                                                        : min_i64(capacity, width - col % width));
        lq_tile part = sub_tile(tile, 0, tile->rows, col, cols);
        if (tile->from == LQ_F32)
            column_maxima(&part, true, maxima);
        else
            column_maxima(&part, false, maxima);
        part.x = maxima;
        part.rows = 1;
        float *first = amax + col / width;
        const float so_far = col % width ? *first : 0;
        row_block_amax(&part, width, first);
        *first = larger_magnitude(*first, so_far);
    }
}

void piece_amax(const piece *p, float *amax) {
    if (p->block.height == 1) {
        /* Long rows go one at a time, which lets them take the unrolled path. */
        const int64_t rows = p->blocks_across >= LANES ? 1 : p->tile.rows;
        for (int64_t row = 0; row < p->tile.rows; row += rows) {
            const lq_tile part = sub_tile(&p->tile, row, rows, 0, p->tile.cols);
            row_block_amax(&part, p->block.width, amax + row * p->blocks_across);
        }
    } else {
        tall_block_amax(&p->tile, p->block.width, amax);
    }
    fill_slack(amax + block_count(p), 0);
}

float tile_amax(const lq_tile *tile) {
    float amax[LANES] = {0};
    const lq_tile flat = flattened(tile);
    if (flat.rows == 1)
        row_block_amax(&flat, flat.cols, amax);
    else
        tall_block_amax(&flat, flat.cols, amax);
    return amax[0];
}
