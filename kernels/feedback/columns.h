/* Moving rows of weights into lanes, and their codes and scales out again. */
#ifndef LQ_KERNELS_FEEDBACK_COLUMNS_H
#define LQ_KERNELS_FEEDBACK_COLUMNS_H

#include "codecs/float_vector.h"
#include "codecs/gguf_blocks.h"
#include "kernels/feedback/grids.h"
#include "simd/transpose.h"

/* Two vectors of rows go together, so that each entry of the factor is loaded once for both. */
enum { VECTORS = 2, ROWS = VECTORS * LANES };

typedef struct {
    vf v[VECTORS];
} column;

/* Rows past the last repeat it. */
static void load_columns(const lq_tile *tile, int64_t first, column *to) {
    for (int64_t v = 0; v < VECTORS; v++) {
        for (int64_t col = 0; col < tile->cols; col += LANES) {
            vi square[LANES];
            UNROLLED_FOR (int64_t i = 0; i < LANES; i++) {
                const int64_t row = min_i64(first + v * LANES + i, tile->rows - 1);
                const uint8_t *x = tile->x + row * tile->x_stride + bytes_of(tile->from, col);
                if (tile->from == LQ_F32)
                    square[i] = (vi)load_float_vector(LQ_F32, x);
                else if (tile->from == LQ_F16)
                    square[i] = (vi)load_float_vector(LQ_F16, x);
                else
                    square[i] = (vi)load_float_vector(LQ_BF16, x);
            }
            transpose_units(sizeof(float), square);
            UNROLLED_FOR (int i = 0; i < LANES; i++) to[col + i].v[v] = (vf)square[i];
        }
    }
}

/* Writes `count` columns of one vector of rows, whose values are exact in `type`. It reads whole
 * batches of columns. */
INLINE void store_rows(lq_type type, const column *from, int v, int64_t count, int64_t rows,
                       lq_grid to) {
    for (int64_t col = 0; col < count; col += BATCH) {
        floats batches[LANES];
        for (int64_t part = 0; part < 4; part++) {
            vi square[LANES];
            UNROLLED_FOR (int i = 0; i < LANES; i++)
                square[i] = (vi)from[col + part * LANES + i].v[v];
            transpose_units(sizeof(float), square);
            UNROLLED_FOR (int i = 0; i < LANES; i++) batches[i].v[part] = (vf)square[i];
        }
        for (int64_t row = 0; row < rows; row++) {
            _Alignas(VECTOR_BYTES) uint8_t bytes[BATCH * sizeof(float)];
            if (is_float(type))
                store_floats(type, bytes, batches[row]);
            else if (type == LQ_E8M0)
                vi_store(bytes, gather_from_floats(pack_unsigned((shorts){
                                    {u16_shift_right(high_shorts(batches[row]).v[0], 7),
                                     u16_shift_right(high_shorts(batches[row]).v[1], 7)}})));
            else
                store_codes(type, bytes,
                            encode(type, ROUND_NEAREST, batches[row], saturating_limit(type)));
            memcpy(to.data + row * to.stride + bytes_of(type, col), bytes,
                   (size_t)bytes_of(type, min_i64(BATCH, count - col)));
        }
    }
}

static void store_rows_as(const column *from, int v, int64_t count, int64_t rows, lq_grid to) {
    if (to.type == LQ_F32) store_rows(LQ_F32, from, v, count, rows, to);
    if (to.type == LQ_F16) store_rows(LQ_F16, from, v, count, rows, to);
    if (to.type == LQ_BF16) store_rows(LQ_BF16, from, v, count, rows, to);
    if (to.type == LQ_E4M3) store_rows(LQ_E4M3, from, v, count, rows, to);
    if (to.type == LQ_E8M0) store_rows(LQ_E8M0, from, v, count, rows, to);
    if (to.type == LQ_E2M1) store_rows(LQ_E2M1, from, v, count, rows, to);
    if (to.type == LQ_INT4) store_rows(LQ_INT4, from, v, count, rows, to);
    if (to.type == LQ_INT8) store_rows(LQ_INT8, from, v, count, rows, to);
}

/* One block of a K-quant in each row. `subs` are its sub-scales and then any sub-minimums, and
 * `factors` its d and dmin. */
INLINE void store_k_block(lq_type type, const column *codes, const column *subs,
                          const column *factors, int v, int64_t rows, lq_grid to) {
    gguf_parts parts[LANES];
    store_rows_as(codes, v, K_BLOCK, rows, (lq_grid){parts->codes, sizeof *parts, LQ_INT8});
    store_rows_as(subs, v, sub_factor_count(type), rows,
                  (lq_grid){parts->sub_factors, sizeof *parts, LQ_INT8});
    store_rows_as(factors, v, 2, rows, (lq_grid){parts->factors, sizeof *parts, LQ_F16});
    for (int64_t row = 0; row < rows; row++)
        move_blocks_of(type, JOIN, to.data + row * to.stride, K_BLOCK, &parts[row]);
}

#endif
