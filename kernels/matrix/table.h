/* The matrix kernels that each back end provides, and their contracts. They trust their arguments
 * and expect the default floating-point mode. Strides count bytes, and any alignment will do. */
#ifndef LQ_KERNELS_MATRIX_TABLE_H
#define LQ_KERNELS_MATRIX_TABLE_H

#include <string.h>

#include "codecs/formats.h"

enum {
    WORD = 4,        /* bytes in a vector's lane: one f32, or several integers */
    MOST_LANES = 16, /* on any back end */
    CACHE_LINE = 64
};

INLINE float load_f32(const uint8_t *values, int64_t index) {
    float value;
    memcpy(&value, values + index * WORD, sizeof value);
    return value;
}

/* ---- Many rows ---- */

/* A GEMM's right operand is cut into panels of 1 to `vectors` vectors of `lanes` columns. */
typedef struct lq_panel_shape {
    int lanes, vectors;
} lq_panel_shape;

/* out = left * panel, or out += left * panel, in f32.
 *
 * Each sum starts from +0 or from `out`, and runs in ascending order with fused multiply-add
 * (which the portable back end may leave unfused), so the cut into tiles never shows. Nothing
 * outside the three matrices is touched. Rows of `out` are stored in ascending order, so without
 * `accumulate` they may overlap, and the later one wins. */
typedef struct lq_gemm {
    int64_t rows, cols, depth; /* any, except that `cols` is the width of a panel */
    const uint8_t *left;       /* rows x depth */
    const uint8_t *panel;      /* depth x cols, without gaps */
    uint8_t *out;              /* rows x cols */
    int64_t left_stride, out_stride;
    bool accumulate;
} lq_gemm;

/* The f32 scale of run `i` of row `r` is element block_of[i] of rows[r]. */
typedef struct lq_row_scales {
    const uint8_t *const *rows;
    const uint16_t *block_of;
} lq_row_scales;

/* The same product, always accumulating, where `left` and `panel` hold words of unpacked integers.
 * Each run is summed exactly, and then scaled. */
typedef struct lq_dot_gemm {
    lq_gemm gemm;
    int64_t run; /* in words; the last may be shorter */
    lq_row_scales left_scales;
    const float *panel_scales; /* runs x cols */
    const int32_t *excess;     /* runs x cols, from find_excess */
} lq_dot_gemm;

/* ---- Few rows ---- */

enum {
    STRIP_ROWS = 4,
    FLOAT_RUN = 32, /* columns that share a scale in a float product */
    MOST_STEP = 64
};

/* A walk over the rows that will be needed next. It may point anywhere. */
typedef struct lq_prefetch {
    uintptr_t at, row_end;
    int64_t stride, gap;
} lq_prefetch;

/* sums[i][r] += the product of row i of a and row r of w, over columns [start, end). Both bounds
 * are multiples of the table's `step`. A row's sum doesn't depend on its place in the strip. */
typedef struct lq_strip {
    lq_codec codec;
    const uint8_t *w[STRIP_ROWS]; /* codes as stored, from column `start` */
    lq_row_scales w_scales;
    int64_t start, end;
    const uint8_t *a; /* arranged f32, or unpacked integers, from column 0 */
    int64_t a_rows, a_stride;
    float (*sums)[STRIP_ROWS];
    lq_prefetch ahead;

    /* For integers only. */
    int64_t run;           /* in columns: a multiple of `step` */
    const float *a_scales; /* runs x a_rows */
} lq_strip;

/* ---- Tables ---- */

typedef struct lq_gemm_kernels {
    lq_panel_shape panel;
    void (*multiply)(const lq_gemm *gemm);
    /* to[col][row] = from[row][col], for words. */
    void (*transpose)(const uint8_t *from, int64_t from_stride, uint8_t *to, int64_t to_stride,
                      int64_t rows, int64_t cols);
} lq_gemm_kernels;

typedef struct lq_strip_kernels {
    int step;
    /* Puts f32 values in the order in which that format is decoded. `count` is whole runs. */
    void (*arrange)(lq_codec codec, float *values, int64_t count);
    void (*multiply)(const lq_strip *strip);
} lq_strip_kernels;

/* x86 multiplies unsigned by signed bytes, so unpacked weights may carry a bias. The bias times the
 * sum of the activations is a dot product's excess. */
typedef struct lq_dot_kernels {
    lq_panel_shape panel;
    int step;
    int integer_bytes; /* once unpacked: 1 or 2 */
    int longest_run;   /* in columns: a power of two */
    /* Unpacks `count` int8 or int4 codes, and pads them to a multiple of MOST_STEP with zeros. */
    void (*unpack)(lq_codec codec, bool weights, const uint8_t *codes, int64_t count, uint8_t *to);
    void (*find_excess)(const lq_dot_gemm *product, int32_t *excess);
    void (*multiply_panel)(const lq_dot_gemm *product);
    void (*multiply_strip)(const lq_strip *strip);
} lq_dot_kernels;

extern const lq_gemm_kernels lq_gemm_portable, lq_gemm_avx2, lq_gemm_avx512, lq_gemm_neon;

extern const lq_strip_kernels lq_strip_portable, lq_strip_avx2, lq_strip_avx512,
    lq_strip_avx512_vbmi, lq_strip_neon;

/* The `int4` tables need int4 on both sides. */
extern const lq_dot_kernels lq_dot_portable, lq_dot_avx2, lq_dot_avx2_int4, lq_dot_avx2_vnni,
    lq_dot_avx512, lq_dot_avx512_int4, lq_dot_avx512_vnni, lq_dot_neon, lq_dot_neon_dotprod;

#endif
