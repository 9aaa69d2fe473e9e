/* Products with int8 or int4 on both sides. Each run of columns that shares its scales is summed
 * exactly, in integers, and then scaled. */
#define TILE_OF_INTEGERS

#include "kernels/matrix/dot_words.h"
#include "kernels/matrix/passes.h"

INLINE void unpack_batches(lq_codec codec, int bias, const uint8_t *codes, int64_t count,
                           uint8_t *to) {
    for (int64_t col = 0; col < count; col += BATCH) {
        words integers = load_integers(codec, codes + bytes_of(codec, col), bias);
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
    const lq_gemm *gemm = &dots->gemm;
    for (int64_t start = 0; start < gemm->depth; start += dots->run) {
        int64_t end = min_i64(start + dots->run, gemm->depth);
        for (int64_t col = 0; col < gemm->cols; col += LANES, excess += LANES) {
            dot_sums sums = dot_zero();
            for (int64_t k = start; WEIGHT_BIAS != 0 && k < end; k++)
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
    const float *panel_scales = dots->panel_scales + run * vectors * LANES;
    const int32_t *excess = dots->excess + run * vectors * LANES;
    const uint8_t *const *left_scales = dots->left_scales.rows + row;
    uint8_t *out = dots->gemm.out + row * stride;
    UNROLLED for (int r = 0; r < rows; r++, out += stride) {
        vf left_scale = f32_splat(load_f32(left_scales[r], block));
        UNROLLED for (int v = 0; v < vectors; v++) {
            vi sum = dot_total(sums[r][v]);
            if (WEIGHT_BIAS != 0) sum = i32_sub(sum, vi_load(excess + v * LANES));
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

static void multiply_panel(const lq_dot_gemm *dots) {
    multiply_tiles(dots, dots->gemm.rows, dots->gemm.cols);
}

/* ---- Few rows ---- */

/* Adds the scaled sums of columns [start, end), which lie in one run. The row after the pass's last
 * holds the bias alone, and so finds the excess. */
INLINE void add_run(const lq_strip *strip, lq_codec codec, strip_pass pass, lq_prefetch *ahead,
                    int64_t run, int64_t start, int64_t end, vf totals[][MOST_A_ROWS]) {
    const int rows = pass.rows + (WEIGHT_BIAS != 0);
    dot_sums sums[STRIP_ROWS + 1][MOST_A_ROWS];
    UNROLLED for (int r = 0; r <= pass.rows; r++) {
        UNROLLED for (int i = 0; i < pass.a_rows; i++) sums[r][i] = dot_zero();
    }
    int64_t col = start, offset = bytes_of(codec, start - strip->start);
    do {
        prefetch_next(ahead, pass.rows * bytes_of(codec, BATCH));
        UNROLLED for (int r = 0; r < rows; r++) {
            words w = r < pass.rows
                          ? load_integers(codec, strip->w[pass.row + r] + offset, WEIGHT_BIAS)
                          : (words){{u8_splat(WEIGHT_BIAS)}};
            UNROLLED for (int i = 0; i < pass.a_rows; i++) {
                const uint8_t *a =
                    strip->a + a_row_of(strip, pass, i) * strip->a_stride + col * INTEGER_BYTES;
                UNROLLED for (int h = 0; h < INTEGER_BYTES; h++) sums[r][i] =
                    dot(sums[r][i], w.v[h], vi_load(a + h * VECTOR_BYTES));
            }
        }
        offset += bytes_of(codec, BATCH);
    } while ((col += BATCH) < end);

    UNROLLED for (int r = 0; r < pass.rows; r++) {
        vf w_scale =
            f32_splat(load_f32(strip->w_scales.rows[pass.row + r], strip->w_scales.block_of[run]));
        UNROLLED for (int i = 0; i < pass.a_rows; i++) {
            vf scale = w_scale *
                       f32_splat(strip->a_scales[run * strip->a_rows + a_row_of(strip, pass, i)]);
            vi sum = i32_sub(dot_total(sums[r][i]), dot_total(sums[pass.rows][i]));
            totals[r][i] = f32_fma(i32_to_f32(sum), scale, totals[r][i]);
        }
    }
}

INLINE void multiply_pass(const lq_strip *strip, lq_codec codec, strip_pass pass,
                          lq_prefetch *ahead) {
    vf totals[STRIP_ROWS][MOST_A_ROWS];
    UNROLLED for (int r = 0; r < pass.rows; r++) {
        UNROLLED for (int i = 0; i < pass.a_rows; i++) totals[r][i] = f32_splat(0);
    }
    for (int64_t col = strip->start, run = col / strip->run; col < strip->end;
         col = ++run * strip->run)
        add_run(strip, codec, pass, ahead, run, col, min_i64((run + 1) * strip->run, strip->end),
                totals);
    add_sums(strip, pass, totals, 1);
}

static void multiply_strip(const lq_strip *strip) {
    if (strip->codec == CODEC_INT4 || WEIGHT_BIAS == 8)
        multiply_passes(strip, CODEC_INT4);
    else
        multiply_passes(strip, CODEC_INT8);
}

const lq_dot_kernels LQ_KERNELS = {
    {LANES, PANEL_VECTORS}, BATCH,         INTEGER_BYTES, LONGEST_RUN, unpack, find_excess,
    multiply_panel,         multiply_strip};
