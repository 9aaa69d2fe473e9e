/* The kernels of lq_matmul for a few rows of a, where packing w would cost more than it saves. They
 * read a few rows of w as they are stored, and decode them in registers. Like a matrix-vector
 * product (GEMV), they sum along each row. They trust their arguments, and expect the default
 * floating-point mode. */
#ifndef LQ_KERNELS_GEMV_GEMV_H
#define LQ_KERNELS_GEMV_GEMV_H

#include "kernels/tile.h"

enum {
    GEMV_W_ROWS = 4,
    MOST_GEMV_A_ROWS = 12,
    GEMV_FLOAT_RUN = 32, /* columns that share a scale, unless the kernel takes integers */
    MOST_STEP = 128
};

/* How many bytes ahead of each row to prefetch. The distance is `first` up to the row's byte
 * `turn`. From there it would pass the row's end, so it becomes `then`, which reaches a later
 * call's row. */
typedef struct lq_lookahead {
    int64_t turn, first, then;
} lq_lookahead;

/* Weights are decoded a step at a time, and the i-th comes from column columns[i] of the step. The
 * values of a must stand in the same order. */
typedef struct lq_order {
    int step;
    uint8_t columns[MOST_STEP];
} lq_order;

/* sums[i][r] += row i of a times row r of w. A row's sum doesn't depend on its r. If a code is NaN,
 * some sum becomes NaN, but not always its own. */
typedef struct lq_gemv_call {
    lq_type weights;
    const uint8_t *w[GEMV_W_ROWS];
    /* Run j of row r has the scale scales[r][block_of[j]], and three more floats must be readable.
     * For 8-bit weights, a kernel with scale_runs also takes NULL. */
    const float *const *scales;
    const uint16_t *block_of;
    int64_t cols; /* whole steps */
    const uint8_t *a;
    int64_t a_rows, a_stride;
    float (*sums)[GEMV_W_ROWS];
    lq_lookahead ahead;
    const uint16_t *values; /* for the 8-bit floats: each of the 256 codes as bf16 */

    /* For integers only. */
    int64_t run;             /* in columns: whole steps */
    const uint8_t *a_scales; /* an f32 for each run, in rows that are a_stride apart */
} lq_gemv_call;

/* How a kernel takes one type of weights. */
typedef struct lq_gemv_form {
    lq_order order;
    int value_bytes; /* of a */
    int longest_run; /* a power of two */
} lq_gemv_form;

typedef struct lq_gemv_kernel {
    const char *name;
    lq_type a_type;                  /* f32, bf16, or int8, which may be stored in two bytes */
    int most_rows;                   /* of a; more are quicker through packed panels */
    bool (*suits)(const lq_tile *a); /* for bf16: whether its values are in range */
    lq_gemv_form (*form_for)(lq_type weights);
    void (*multiply)(const lq_gemv_call *call);
    /* Multiplies a row of a, in the order for any 8-bit weights, by the scales of a row of w. It
     * may be NULL. */
    void (*scale_runs)(const uint8_t *from, uint8_t *to, int64_t cols, const float *scales,
                       const uint16_t *block_of);
} lq_gemv_kernel;

extern const lq_gemv_kernel lq_gemv_float_portable, lq_gemv_float_avx2, lq_gemv_float_avx512,
    lq_gemv_float_avx512_vbmi, lq_gemv_float_neon;

/* For int8 and int4 on both sides. */
extern const lq_gemv_kernel lq_gemv_integer_portable, lq_gemv_integer_avx2,
    lq_gemv_integer_avx2_vnni, lq_gemv_integer_avx512, lq_gemv_integer_avx512_vnni,
    lq_gemv_integer_neon, lq_gemv_integer_neon_dotprod;

/* For all weights but int8. vdpbf16ps flushes subnormals, so a must pass `suits`. */
extern const lq_gemv_kernel lq_gemv_bf16_avx512;

#endif
