/* Products with int8 or int4 on both sides. Each run of columns that shares its scales is summed
 * exactly, in integers, and then scaled. */
#define TILE_OF_INTEGERS

#include "kernels/matrix/dot_words.h"
#include "kernels/matrix/passes.h"

INLINE void unpack_batches(lq_codec codec, int bias, const uint8_t *codes, int64_t count,
                           uint8_t *to) {
    for (int64_t col = 0; col < count; col += BATCH) {
        words integers = to_integers(codec, load_codes(codec, codes + bytes_of(codec, col)), bias);
        UNROLLED for (int h = 0; h < INTEGER_BYTES; h++)
            vi_store(to + col * INTEGER_BYTES + h * VECTOR_BYTES, integers.v[h]);
    }
}

static void unpack(lq_codec codec, bool weights, const uint8_t *codes, int64_t count, uint8_t *to) {
    int64_t whole = count / MOST_STEP * MOST_STEP;
    if (codec == CODEC_INT4)
        unpack_batches(CODEC_INT4, weights ? WEIGHT_BIAS : 0, codes, whole, to);
    else
        unpack_batches(CODEC_INT8, weights ? WEIGHT_BIAS : 0, codes, whole, to);
    if (whole == count) return;
    uint8_t tail[MOST_STEP] = {0};
    memcpy(tail, codes + bytes_of(codec, whole), (size_t)bytes_of(codec, count - whole));
    unpack(codec, weights, tail, MOST_STEP, to + whole * INTEGER_BYTES);
}

/* ---- Many rows ---- */

static void find_excess(const lq_dot_gemm *dots, int32_t *excess) {
    if (WEIGHT_BIAS == 0) return;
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

typedef lq_dot_gemm product;

INLINE void add_scaled_run(const lq_dot_gemm *dots, int64_t row, int rows, int vectors, int64_t run,
                           dot_sums sums[][PANEL_VECTORS]) {
    const int64_t block = dots->left_scales.block_of[run], stride = dots->gemm.out_stride;
    const int64_t first = run * vectors * LANES;
    const float *panel_scales = dots->panel_scales + first;
    const float *const *left_scales = dots->left_scales.rows + row;
    uint8_t *out = dots->gemm.out + row * stride;
    UNROLLED for (int r = 0; r < rows; r++, out += stride) {
        vf left_scale = f32_splat(left_scales[r][block]);
        UNROLLED for (int v = 0; v < vectors; v++) {
            vi sum = dot_total(sums[r][v]);
            if (WEIGHT_BIAS != 0) sum = i32_sub(sum, vi_load(dots->excess + first + v * LANES));
            vf scale = left_scale * f32_load(panel_scales + v * LANES);
            f32_store(out + v * VECTOR_BYTES,
                      f32_fma(i32_to_f32(sum), scale, f32_load(out + v * VECTOR_BYTES)));
        }
    }
}

INLINE void multiply_tile(const lq_dot_gemm *dots, int64_t row, int rows, int vectors) {
    const int64_t stride = dots->gemm.left_stride, depth = dots->gemm.depth;
    const uint8_t *left = dots->gemm.left + row * stride, *panel = dots->gemm.panel;
    for (int64_t run = 0, start = 0; start < depth; run++, start += dots->run) {
        dot_sums sums[MOST_TILE_ROWS][PANEL_VECTORS];
        UNROLLED for (int r = 0; r < rows; r++) {
            UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = dot_zero();
        }
        int64_t k = min_i64(dots->run, depth - start);
        do {
            vi right[PANEL_VECTORS];
            UNROLLED for (int v = 0; v < vectors; v++) right[v] = vi_load(panel + v * VECTOR_BYTES);
            UNROLLED for (int r = 0; r < rows; r++) {
                UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] =
                    dot_by_word(sums[r][v], left + r * stride, right[v]);
            }
            left += WORD;
            panel += vectors * VECTOR_BYTES;
        } while (--k);
        add_scaled_run(dots, row, rows, vectors, run, sums);
    }
}

#include "kernels/matrix/tiles.h"

static void multiply_panel(const lq_dot_gemm *dots) { multiply_tiles(dots, &dots->gemm); }

/* ---- Few rows ---- */

/* The row after the pass's last holds the bias alone, and so finds the excess. */
INLINE void add_step(const lq_strip *strip, lq_codec codec, strip_pass pass, int64_t offset,
                     dot_sums sums[][MOST_A_ROWS]) {
    UNROLLED for (int r = 0; r < pass.rows + (WEIGHT_BIAS != 0); r++) {
        UNROLLED for (int half = 0; half < batches_in_step(codec); half++) {
            const int64_t col = offset * batches_in_step(codec) + half * BATCH;
            words w = {{u8_splat(WEIGHT_BIAS)}};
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

INLINE void add_run(const lq_strip *strip, lq_codec codec, strip_pass pass, int64_t run,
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
    if (strip->codec == CODEC_INT8) {
        multiply_passes(strip, (pass_kind){CODEC_INT8, true});
        return;
    }
#endif
    multiply_passes(strip, (pass_kind){CODEC_INT4, true});
}

static lq_order order_of(lq_codec codec) {
    lq_order order = {.step = step_of(codec)};
    for (int i = 0; i < order.step; i++)
        order.columns[i] = (uint8_t)(i % BATCH * batches_in_step(codec) + i / BATCH);
    return order;
}

const lq_dot_kernels LQ_KERNELS = {{LANES, PANEL_VECTORS, STRIP_A_ROWS},
                                   INTEGER_BYTES,
                                   LONGEST_RUN,
                                   unpack,
                                   find_excess,
                                   multiply_panel,
                                   order_of,
                                   multiply_strip};
