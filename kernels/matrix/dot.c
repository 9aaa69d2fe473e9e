/* Products with int8 or int4 on both sides. Each run of columns that shares its scales is summed
 * exactly, in integers, and then scaled. */
#define TILE_OF_DOTS

#include "kernels/matrix/dot_words.h"
#include "kernels/matrix/passes.h"

INLINE void unpack_batches(lq_type codec, int bias, const uint8_t *codes, int64_t count,
                           uint8_t *to) {
    for (int64_t col = 0; col < count; col += BATCH) {
        shorts integers = to_integers(codec, load_codes(codec, codes + bytes_of(codec, col)), bias);
        UNROLLED for (int h = 0; h < INTEGER_BYTES; h++)
            vi_store(to + col * INTEGER_BYTES + h * VECTOR_BYTES, integers.v[h]);
    }
}

static void unpack(lq_type codec, bool weights, const uint8_t *codes, int64_t count, uint8_t *to) {
    if (codec == LQ_INT4)
        unpack_batches(LQ_INT4, weights ? WEIGHT_BIAS : 0, codes, count, to);
    else
        unpack_batches(LQ_INT8, weights ? WEIGHT_BIAS : 0, codes, count, to);
}

/* ---- Many rows ---- */

static void find_excess(const lq_dot_gemm *dots, int32_t *excess) {
    const lq_gemm *gemm = &dots->gemm;
    for (int64_t start = 0; start < gemm->depth; start += dots->run) {
        int64_t end = min_i64(start + dots->run, gemm->depth);
        for (int64_t col = 0; col < gemm->cols; col += LANES, excess += LANES) {
            dot_sums sums = dot_zero();
            for (int64_t k = start; k < end; k++)
                sums = dot(sums, u8_splat(WEIGHT_BIAS),
                           vi_load(gemm->panel + (k * gemm->cols + col) * WORD));
            vi_store(excess, dot_total(sums));
        }
    }
}

INLINE vf value_of_run(dot_sums sums, const int32_t *excess) {
    const vi total = dot_total(sums);
    return i32_to_f32(WEIGHT_BIAS != 0 ? i32_sub(total, vi_load(excess)) : total);
}

#include "kernels/matrix/dot_tile.h"

/* ---- Few rows ---- */

/* The row after the pass's last holds the bias alone, and so finds the excess. */
INLINE void add_step(const lq_strip *strip, lq_type codec, strip_pass pass, int64_t offset,
                     dot_sums sums[][MOST_A_ROWS]) {
    UNROLLED for (int r = 0; r < pass.rows + (WEIGHT_BIAS != 0); r++) {
        UNROLLED for (int half = 0; half < batches_in_step(codec); half++) {
            const int64_t col = offset * batches_in_step(codec) + half * BATCH;
            shorts w = {{u8_splat(WEIGHT_BIAS)}};
            if (r < pass.rows)
                w = to_integers(codec, codes_of_batch(codec, strip->w[pass.row + r] + offset, half),
                                WEIGHT_BIAS);
            UNROLLED for (int i = 0; i < pass.a_rows; i++) {
                const uint8_t *a =
                    strip->a + a_row_of(strip, pass, i) * strip->a_stride + col * INTEGER_BYTES;
                UNROLLED for (int h = 0; h < INTEGER_BYTES; h++) sums[r][i] =
                    dot(sums[r][i], w.v[h], vi_load(a + h * VECTOR_BYTES));
            }
        }
    }
}

INLINE void add_run(const lq_strip *strip, lq_type codec, strip_pass pass, int64_t run,
                    vf totals[][MOST_A_ROWS]) {
    dot_sums sums[STRIP_ROWS + 1][MOST_A_ROWS];
    UNROLLED for (int r = 0; r <= pass.rows; r++) {
        UNROLLED for (int i = 0; i < pass.a_rows; i++) sums[r][i] = dot_zero();
    }
    const int64_t end = bytes_of(codec, min_i64((run + 1) * strip->run, strip->cols));
    int64_t offset = bytes_of(codec, run * strip->run);
    do {
        prefetch_step(strip, pass, offset);
        add_step(strip, codec, pass, offset, sums);
    } while ((offset += VECTOR_BYTES) < end);

    UNROLLED for (int r = 0; r < pass.rows; r++) {
        vf w_scale = f32_splat(strip->w_scales.rows[pass.row + r][strip->w_scales.block_of[run]]);
        UNROLLED for (int i = 0; i < pass.a_rows; i++) {
            vf scale = w_scale *
                       f32_splat(strip->a_scales[run * strip->a_rows + a_row_of(strip, pass, i)]);
            vi sum = i32_sub(dot_total(sums[r][i]), dot_total(sums[pass.rows][i]));
            totals[r][i] = f32_fma(i32_to_f32(sum), scale, totals[r][i]);
        }
    }
}

INLINE void multiply_pass(const lq_strip *strip, pass_kind kind, strip_pass pass) {
    vf totals[STRIP_ROWS][MOST_A_ROWS];
    UNROLLED for (int r = 0; r < pass.rows; r++) {
        UNROLLED for (int i = 0; i < pass.a_rows; i++) totals[r][i] = f32_splat(0);
    }
    for (int64_t run = 0; run * strip->run < strip->cols; run++)
        add_run(strip, kind.codec, pass, run, totals);
    add_sums(strip, pass, totals, 1);
}

static void multiply_strip(const lq_strip *strip) {
#if !defined(DOT_INT4)
    if (strip->codec == LQ_INT8) {
        multiply_passes(strip, (pass_kind){LQ_INT8, true});
        return;
    }
#endif
    multiply_passes(strip, (pass_kind){LQ_INT4, true});
}

static lq_order order_of(lq_type codec) {
    lq_order order = {.step = step_of(codec)};
    for (int i = 0; i < order.step; i++)
        order.columns[i] = (uint8_t)(i % BATCH * batches_in_step(codec) + i / BATCH);
    return order;
}

const lq_dot_kernels LQ_KERNELS = {
    {LANES, PANEL_VECTORS, STRIP_A_ROWS},  INTEGER_BYTES,  LONGEST_RUN, unpack,
    WEIGHT_BIAS != 0 ? find_excess : NULL, multiply_panel, order_of,    multiply_strip};
