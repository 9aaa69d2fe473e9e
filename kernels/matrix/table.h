/* The matrix kernels that each back end provides, and their contracts. They trust their arguments
 * and expect the default floating-point mode. Strides count bytes, and any alignment will do. */
#ifndef LQ_KERNELS_MATRIX_TABLE_H
#define LQ_KERNELS_MATRIX_TABLE_H

#include <string.h>

#include "kernels/table.h"

enum {
    WORD = 4,        /* bytes in a vector's lane: one f32, or several integers */
    MOST_LANES = 16, /* on any back end */
    CACHE_LINE = 64
};

INLINE float load_f32(const uint8_t *source) {
    float value;
    memcpy(&value, source, sizeof value);
    return value;
}

/* Rows that will be needed next. They may lie past the end of their matrix. */
typedef struct lq_next_rows {
    uintptr_t first;
    int64_t stride, bytes;
} lq_next_rows;

/* These may be given any address. */
// NOLINTBEGIN(performance-no-int-to-ptr)
INLINE void prefetch_for_now(uintptr_t address) { __builtin_prefetch((const void *)address, 0, 3); }
INLINE void prefetch_for_later(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2);
}
// NOLINTEND(performance-no-int-to-ptr)

/* For a pass that only copies, and so outruns the hardware's prefetcher. */
INLINE void prefetch_ahead(const uint8_t *source, int64_t bytes) {
    enum { DISTANCE = 1024 };
    for (int64_t i = 0; i < bytes; i += CACHE_LINE)
        prefetch_for_now((uintptr_t)source + DISTANCE + (uintptr_t)i);
}

/* Fetches rows [row, row + rows) of the next ones into the level-2 cache. */
static inline void prefetch_rows(const lq_next_rows *next, int64_t row, int64_t rows) {
    for (int64_t r = row; r < row + rows && next->bytes; r++) {
        const uintptr_t first = next->first + (uintptr_t)r * next->stride,
                        end = first + next->bytes;
        for (uintptr_t line = first & -(uintptr_t)CACHE_LINE; line < end; line += CACHE_LINE)
            prefetch_for_later(line);
    }
}

/* ---- Many rows ---- */

/* A GEMM's right operand is cut into panels of 1 to `vectors` vectors of `lanes` columns. */
typedef struct lq_panel_shape {
    int lanes, vectors;
    int too_few_cols; /* up to this many rows of a, strips are quicker than panels */
} lq_panel_shape;

/* f32 values that wait to be divided by `scale` and stored as int4. No quotient may be NaN. A GEMM
 * leaves the divider idle, so it takes a few off the front after each tile at little cost. */
typedef struct lq_backlog {
    const uint8_t *values;
    uint8_t *codes;
    int64_t count;
    float scale;
} lq_backlog;

/* out = left * panel, or out += left * panel, in f32.
 *
 * Each sum starts from +0 or from `out`, and runs in ascending order with fused multiply-add
 * (which the portable back end may leave unfused), so the cut into tiles never shows. Nothing
 * but the three matrices and the backlog is touched. Rows of `out` are stored in ascending order, so without
 * `accumulate` they may overlap, and the later one wins. */
typedef struct lq_gemm {
    int64_t rows, cols, depth; /* any, except that `cols` is the width of a panel */
    const uint8_t *left;       /* rows x depth */
    const uint8_t *panel;      /* depth x cols, without gaps */
    uint8_t *out;              /* rows x cols */
    int64_t left_stride, out_stride;
    bool accumulate;
    lq_next_rows next;   /* one is prefetched with each row of the product */
    lq_backlog *backlog; /* or NULL */
} lq_gemm;

/* The scale of run i of row r is rows[r][block_of[i]]. Three more floats must be readable. */
typedef struct lq_row_scales {
    const float *const *rows;
    const uint16_t *block_of;
} lq_row_scales;

/* The same product, always accumulating, where `left` and `panel` hold words of unpacked values.
 * Each run is summed, exactly if they are integers, and then scaled. */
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
    MOST_STRIP_A_ROWS = 20,
    FLOAT_RUN = 32, /* columns that share a scale in a float product */
    MOST_STEP = 128
};

/* How far ahead of each row a strip prefetches, in bytes: `first` up to the row's byte `turn`, and
 * from there on `then`, which reaches into a later strip. */
typedef struct lq_lookahead {
    int64_t turn, first, then;
} lq_lookahead;

/* A strip's weights are decoded a step at a time, and the i-th comes from column columns[i] of the
 * step. The values of a must stand in the same order. */
typedef struct lq_order {
    int step;
    uint8_t columns[MOST_STEP];
} lq_order;

/* sums[i][r] += the product of row i of a and row r of w. A row's sum doesn't depend on its place
 * in the strip. */
typedef struct lq_strip {
    lq_type codec;
    const uint8_t *w[STRIP_ROWS]; /* codes, as stored */
    lq_row_scales w_scales;       /* in a float product, 8-bit codes may have no `rows` */
    int64_t cols;                 /* whole steps */
    const uint8_t *a;             /* f32, bf16 or unpacked integers */
    int64_t a_rows, a_stride;
    float (*sums)[STRIP_ROWS];
    lq_lookahead ahead;
    const uint16_t *values; /* for the 8-bit floats: each of the 256 codes as bf16 */

    /* For integers only. */
    int64_t run;           /* in columns: whole steps */
    const float *a_scales; /* runs x a_rows */
} lq_strip;

/* ---- Tables ---- */

typedef struct lq_gemm_kernels {
    lq_panel_shape panel;
    void (*multiply)(const lq_gemm *gemm);
    /* From a float or e8m0 to f32, with none of the set-up of the general `convert`. */
    void (*widen)(const lq_tile *tile);
    /* to[col][row] = from[row][col], for words. */
    void (*transpose)(const uint8_t *from, int64_t from_stride, uint8_t *to, int64_t to_stride,
                      int64_t rows, int64_t cols);
} lq_gemm_kernels;

/* lq_gemm for bf16, where each word of `left` and `panel` holds two consecutive steps of a sum.
 *
 * vdpbf16ps is two fused multiply-adds, the high halves first, so with the earlier step there it
 * gives the f32 GEMM's bytes, except that it flushes subnormals. None can arise if every magnitude
 * is 0 or at least LEAST_PAIRED: values are then multiples of 2^-63, and products and sums of
 * 2^-126. Both functions that make pairs return whether that holds, and pad with zeros. */
typedef struct lq_pair_kernels {
    /* The left operand, from bf16. It writes whole cache lines. */
    bool (*pair_columns)(const lq_tile *tile);
    /* A panel, from one of bf16 widened to f32. */
    bool (*pair_rows)(const uint8_t *panel, int64_t rows, int64_t cols, uint8_t *to);
    void (*multiply)(const lq_gemm *gemm);
} lq_pair_kernels;

#define LEAST_PAIRED 0x1p-56F

typedef struct lq_strip_kernels {
    lq_order (*order_of)(lq_type codec);
    /* Multiplies a row of a, in the order of any 8-bit format, by the scales of a row of w. */
    void (*scale_runs)(const uint8_t *from, uint8_t *to, int64_t cols, const float *scales,
                       const uint16_t *block_of);
    void (*multiply)(const lq_strip *strip);
} lq_strip_kernels;

/* x86 multiplies unsigned by signed bytes, so unpacked weights may carry a bias. The bias times the
 * sum of the activations is a dot product's excess. */
typedef struct lq_dot_kernels {
    lq_panel_shape panel;
    int value_bytes; /* once unpacked: 1 or 2 */
    int longest_run; /* in columns: a power of two */
    /* `count` is a multiple of MOST_STEP. */
    void (*unpack)(lq_type codec, bool weights, const uint8_t *codes, int64_t count, uint8_t *to);
    void (*find_excess)(const lq_dot_gemm *product, int32_t *excess); /* NULL without a bias */
    void (*multiply_panel)(const lq_dot_gemm *product);
    lq_order (*order_of)(lq_type codec);
    void (*multiply_strip)(const lq_strip *strip);
} lq_dot_kernels;

extern const lq_gemm_kernels lq_gemm_portable, lq_gemm_avx2, lq_gemm_avx512, lq_gemm_neon;

extern const lq_pair_kernels lq_pairs_avx512;

extern const lq_strip_kernels lq_strip_portable, lq_strip_avx2, lq_strip_avx512,
    lq_strip_avx512_vbmi, lq_strip_neon;

/* Takes a in bf16, whose magnitudes must be 0 or at least LEAST_BF16_A, so that no product or sum
 * is subnormal. It has neither int8 weights nor scale_runs. */
extern const lq_strip_kernels lq_bf16_strip_avx512;
#define LEAST_BF16_A 0x1p-90F

/* Takes such an a, or a quantised one, and any weights. It has panels, but no strips. */
extern const lq_dot_kernels lq_bf16_dot_avx512;

/* The `int4` tables need int4 on both sides. */
extern const lq_dot_kernels lq_dot_portable, lq_dot_avx2, lq_dot_avx2_int4, lq_dot_avx2_vnni,
    lq_dot_avx512, lq_dot_avx512_int4, lq_dot_avx512_vnni, lq_dot_neon, lq_dot_neon_dotprod;

#endif
