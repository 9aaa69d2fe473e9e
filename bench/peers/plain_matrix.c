/* FlatQuant and matmul in plain C, on register tiles that the compiler vectorises. Compiled once
 * per instruction set. */
#include "plain_loops.h"

/* A tile's rows and floats per row: two vectors. */
#if defined(__AVX512F__)
enum { TILE_ROWS = 8, TILE_COLS = 32 };
#elif defined(__AVX2__)
enum { TILE_ROWS = 6, TILE_COLS = 16 };
#else
enum { TILE_ROWS = 4, TILE_COLS = 8 };
#endif

SPECIALISED float multiply_add(float a, float b, float c) {
#if defined(__FMA__) || defined(__aarch64__)
    return fmaf(a, b, c);
#else
    return a * b + c;
#endif
}

/* c = a * b for the top left corner of c. A tile at the edge repeats the last row of a and reads
 * on past the end of b's rows, and only the sums that belong to c are stored. */
static void multiply_tile(const float *a, const float *b, int64_t b_stride, float *c,
                          int64_t c_stride, int64_t rows, int64_t cols, int64_t depth) {
    float sums[TILE_ROWS][TILE_COLS] = {{0}};
    const float *a_rows[TILE_ROWS];
    for (int r = 0; r < TILE_ROWS; r++) a_rows[r] = a + up_to(r, rows - 1) * depth;
    for (int64_t k = 0; k < depth; k++) {
#pragma GCC unroll 8
        for (int r = 0; r < TILE_ROWS; r++) {
#pragma omp simd
            for (int j = 0; j < TILE_COLS; j++)
                sums[r][j] = multiply_add(a_rows[r][k], b[k * b_stride + j], sums[r][j]);
        }
    }
    for (int64_t r = 0; r < up_to(rows, TILE_ROWS); r++) {
        if (cols >= TILE_COLS)
            memcpy(c + r * c_stride, sums[r], sizeof sums[r]);
        else
            memcpy(c + r * c_stride, sums[r], cols * sizeof(float));
    }
}

static void multiply(const float *a, const float *b, float *c, int64_t rows, int64_t cols,
                     int64_t depth) {
    for (int64_t j = 0; j < cols; j += TILE_COLS)
        for (int64_t i = 0; i < rows; i += TILE_ROWS)
            multiply_tile(a + i * depth, b + j, cols, c + i * cols + j, cols, rows - i, cols - j,
                          depth);
}

static void widen(const void *bf16, float *y, int64_t count) {
    convert(LQ_BF16, LQ_F32, COPY, (plain_operands){0}, bf16, y, count);
}

/* The factors stay in the scratch memory, as packed ones do. */
static void widen_factors(const bench_job *job) {
    int64_t m = job->what.m, n = job->what.n;
    flat_scratch scratch = flat_scratch_of(job);
    widen(job->p1.data, scratch.p1, m * m);
    widen(job->p2.data, scratch.p2, n * n);
}

static void run_flat_quant(const bench_job *job, int method) {
    (void)method;
    int64_t m = job->what.m, n = job->what.n, count = m * n;
    flat_scratch scratch = flat_scratch_of(job);
    float *z = scratch.token;
    const float *channel_scale = job->channel_scale.data;
    if (job->what.variant != ONE_TOKEN) widen_factors(job);
    for (int64_t token = 0; token < job->rows; token++) {
        char *y = (char *)job->y.data + token * count / 2;
        widen((const uint16_t *)job->x.data + token * count, scratch.token, count);
        for (int64_t i = 0; channel_scale && i < count; i++) scratch.token[i] *= channel_scale[i];
        multiply(scratch.token, scratch.p2, scratch.token_p2, m, n, n);
        multiply(scratch.p1, scratch.token_p2, z, m, n, m);
        if (job->what.output == LQ_INT4) {
            float scale = float_of(amax_run(LQ_F32, z, count)) / 7;
            ((float *)job->scale.data)[token] = scale;
            convert_run(LQ_F32, LQ_INT4, DIVIDE, scale, z, y, count);
        } else {
            uint8_t *scales = (uint8_t *)job->scale.data + token * job->scale.shape[1] * 2;
            scales[job->scale.shape[1] * 2 - 1] = 0;
            mx_quantise_row(LQ_F32, LQ_E2M1, (const char *)z, y, scales, count);
        }
    }
}

static void decode_to_f32(const lq_tensor *x, const lq_tensor *scales, int64_t row,
                          int64_t scale_row, int64_t width, float *y) {
    switch (x->type) {
    case LQ_E4M3: decode_row(LQ_E4M3, LQ_F32, x, scales, row, scale_row, width, y); break;
    case LQ_E5M2: decode_row(LQ_E5M2, LQ_F32, x, scales, row, scale_row, width, y); break;
    case LQ_HIF8: decode_row(LQ_HIF8, LQ_F32, x, scales, row, scale_row, width, y); break;
    case LQ_E2M1: decode_row(LQ_E2M1, LQ_F32, x, scales, row, scale_row, width, y); break;
    case LQ_INT8: decode_row(LQ_INT8, LQ_F32, x, scales, row, scale_row, width, y); break;
    case LQ_INT4: decode_row(LQ_INT4, LQ_F32, x, scales, row, scale_row, width, y); break;
    default: widen((const uint16_t *)x->data + row * x->shape[1], y, x->shape[1]); break;
    }
}

static float dot(const float *a, const float *b, int64_t count) {
    enum { LANES = 4 * TILE_COLS };
    float sums[LANES] = {0}, total = 0;
    int64_t k = 0;
    for (; k + LANES <= count; k += LANES) {
#pragma omp simd
        for (int j = 0; j < LANES; j++) sums[j] = multiply_add(a[k + j], b[k + j], sums[j]);
    }
    for (int j = 0; k < count; j++, k++) sums[j] += a[k] * b[k];
#pragma omp simd reduction(+ : total)
    for (int j = 0; j < LANES; j++) total += sums[j];
    return total;
}

/* Few rows: decode a row of w, and take its dot product with each row of a. */
static void run_matmul_by_rows(const bench_job *job, int method) {
    (void)method;
    int64_t m = job->what.m, depth = job->cols;
    float *a = job->scratch, *w = a + m * depth, *y = job->y.data;
    for (int64_t i = 0; i < m; i++)
        decode_to_f32(&job->a, &job->a_scale, i, i, job->block_cols, a + i * depth);
    for (int64_t j = 0; j < job->rows; j++) {
        decode_to_f32(&job->x, &job->scale, j, j / job->block_rows, job->block_cols, w);
        for (int64_t i = 0; i < m; i++) y[i * job->rows + j] = dot(a + i * depth, w, depth);
    }
}

/* Many rows: transpose a into panels one tile wide, and compute y's transpose a few rows of w at a
 * time. */
static void run_matmul_by_tiles(const bench_job *job, int method) {
    (void)method;
    int64_t m = job->what.m, depth = job->cols;
    float *panels = job->scratch, *w = panels + (m + TILE_COLS) * depth, *y = job->y.data;
    for (int64_t i = 0; i < m; i++) {
        float *column = panels + i / TILE_COLS * TILE_COLS * depth + i % TILE_COLS;
        decode_to_f32(&job->a, &job->a_scale, i, i, job->block_cols, w);
        for (int64_t k = 0; k < depth; k++) column[k * TILE_COLS] = w[k];
    }
    for (int64_t top = 0; top < job->rows; top += TILE_ROWS) {
        int64_t rows = up_to(job->rows - top, TILE_ROWS);
        for (int64_t j = top; j < top + rows; j++)
            decode_to_f32(&job->x, &job->scale, j, j / job->block_rows, job->block_cols,
                          w + (j - top) * depth);
        for (int64_t left = 0; left < m; left += TILE_COLS) {
            float tile[TILE_ROWS][TILE_COLS];
            multiply_tile(w, panels + left * depth, TILE_COLS, tile[0], TILE_COLS, rows, TILE_COLS,
                          depth);
            for (int64_t i = 0; i < up_to(m - left, TILE_COLS); i++)
                for (int64_t j = 0; j < rows; j++) y[(left + i) * job->rows + top + j] = tile[j][i];
        }
    }
}

void PER_ISA(enter_plain_matrix)(bench_race *race, const bench_job *job) {
    const bench_case *what = &job->what;
    if (what->input == LQ_F32 || what->input == LQ_F16 || job->groups.data) return;
    if (what->op == FLAT_QUANT) {
        widen_factors(job);
        race_enter(race, PLAIN_C, run_flat_quant, 1);
    } else if (what->op == MATMUL) {
        race_enter(race, PLAIN_C, what->m < TILE_COLS ? run_matmul_by_rows : run_matmul_by_tiles,
                   1);
    }
}
