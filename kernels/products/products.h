/* The kernels of lq_linear and lq_matmul, and their contracts. They trust their arguments, and
 * expect the default floating-point mode. Any alignment will do.
 *
 * A panel is NR rows of w, which give two vectors of outputs. Its rows are cut into units of a few
 * bytes, and it stores the first unit of each row, then the second of each, and so on. A vector of
 * weights therefore has a lane for each output.
 *
 * A run is a range of columns in which no scale changes. It has 16 or 32 columns, or in floating
 * point up to 128. A microkernel sums a run without its scales, exactly if it works in integers.
 * It then adds these two terms to the output, each with one fused multiply-add:
 *
 *     w's shift * (x's scale * the sum of x's values)
 *     sum * (w's scale * x's scale)
 *
 * It takes the runs in ascending order. None of this depends on the other rows, the width of a
 * vector or the length of a call. That is why a row has the same bytes in any batch, and on any
 * back end. */
#ifndef LQ_KERNELS_PRODUCTS_PRODUCTS_H
#define LQ_KERNELS_PRODUCTS_PRODUCTS_H

#include "kernels/tile.h"

enum {
    SHORT_RUN = 16,
    LONG_RUN = 32,
    LONGEST_FLOAT_RUN = 128,
    MOST_NR = 32,
    MOST_BATCH = 2 * MOST_NR,
    MOST_MR = 8, /* rows of x in a microkernel's registers */
    NC = 256     /* outputs in a row of sums */
};

/* ---- Activations ---- */

/* A prepared row of x is a series of runs. Each has this header, and then its values in the type
 * and order that the microkernel wants. */
typedef struct lq_run_header {
    float scale;
    uint32_t excess; /* see simd/dot.h */
    float sum, scaled_sum;
} lq_run_header;

INLINE int64_t run_bytes(int64_t run, int value_bytes) {
    return (int64_t)sizeof(lq_run_header) + run * value_bytes;
}

/* Follows the blocks of an operand from run to run. */
typedef struct lq_block_cursor {
    int64_t block;
    int64_t runs_left, runs_per_block; /* both positive */
} lq_block_cursor;

INLINE int64_t next_block(lq_block_cursor *at) {
    const int64_t block = at->block;
    if (--at->runs_left == 0) {
        at->runs_left = at->runs_per_block;
        at->block++;
    }
    return block;
}

/* A row to prepare. Integer microkernels take int8, int4 or e2m1, and the others f32. */
typedef struct lq_x_row {
    lq_type type;
    const uint8_t *values;
    int64_t cols;
    int run;
    const float *scales;
    lq_block_cursor blocks;
} lq_x_row;

/* ---- Microkernels ---- */

/* sums[i][j] += row i of x times row j of a panel, over some runs. */
typedef struct lq_microkernel_call {
    /* Prepared rows, to be read from `x_offset` on. One further row may be multiplied too, so
     * it needs a pointer here and room in `sums`. */
    const uint8_t *const *x;
    int64_t rows, x_offset;
    /* A multiple of SHORT_RUN. Only a float microkernel's last run may be cut short. */
    int64_t cols;
    int run;
    /* Where blocks are wide, an integer microkernel adds up several runs exactly, and scales them
     * together. It then uses `carried`, which holds MOST_MR * NR zeros before and after
     * the call. */
    int runs_together;
    int32_t *carried;
    const uint8_t *codes;
    const uint8_t *scales, *shifts; /* NR f32 for each block; shifts may be NULL */
    lq_block_cursor blocks;         /* runs that go together count as one here */
    float *sums;                    /* rows are NC apart */
    bool is_first;                  /* whether the sums start from 0, whatever they hold */
    uintptr_t ahead; /* the call prefetches from here as many bytes as it reads packed codes */
} lq_microkernel_call;

typedef void lq_multiply(const lq_microkernel_call *call);

/* All that is needed to multiply by one type of weights on one tier. */
typedef struct lq_microkernel {
    const char *name;
    lq_type weights;
    bool takes_integers;
    int unit;                        /* of the packed codes, in bytes */
    uint8_t flip;                    /* packing XORs each byte of codes with this */
    int value_bytes;                 /* of a prepared activation */
    float factor;                    /* what the sums must still be multiplied by */
    bool (*suits)(const lq_tile *x); /* for pairs of bf16: whether x's values are in range */
    void (*prepare)(const lq_x_row *row, lq_type weights, uint8_t *to);
    lq_multiply *multiply;

    /* A quicker `multiply` for one row, or NULL. It takes no shifts, each block must be one run,
     * and `scales` are as they were packed. It returns false for a type of scale that it has no
     * loop for. */
    bool (*stream_row)(const lq_microkernel_call *call, lq_type weights, lq_type scale_type);

    /* With at least `expand_from` rows, it pays to decode the codes once, into `expanded_bytes`
     * each, and multiply by those. The results are the same. `expand` is NULL if there is no such
     * form. */
    int expand_from, expanded_bytes;
    void (*expand)(const uint8_t *codes, int64_t cols, uint8_t *to);
    lq_multiply *multiply_expanded;
} lq_microkernel;

/* Each tier's microkernels are an array, which ends with one that has no name. */
extern const lq_microkernel lq_integer_portable[], lq_integer_avx2[], lq_integer_avx2_vnni[],
    lq_integer_avx512[], lq_integer_avx512_vnni[], lq_integer_neon[], lq_integer_neon_dotprod[],
    lq_integer_neon_i8mm[];
extern const lq_microkernel lq_float_portable[], lq_float_avx2[], lq_float_avx512[],
    lq_float_avx512_vbmi[], lq_float_neon[];
/* These read the panels of the float microkernels, and give the same bytes. They take codes, or
 * a bf16 x that passes the test below. */
extern const lq_microkernel lq_bf16_pairs_avx512[];
bool lq_suits_bf16_pairs_avx512(const lq_tile *x);

/* ---- Around the microkernels ---- */

/* NR rows of `bytes` bytes. As a panel, each is padded with zeros to `padded_bytes`. Unpacking
 * skips rows that are NULL, which may lie at either end. */
typedef struct lq_panel_rows {
    uint8_t *rows[MOST_NR];
    int64_t bytes, padded_bytes;
    int unit;
    uint8_t flip;
} lq_panel_rows;

/* y = sums * factor * scales + bias, narrowed. Whole batches of the f32 arrays are read. */
typedef struct lq_epilogue {
    const float *sums, *more_sums; /* `more_sums` are added to `sums` first, unless NULL */
    float factor;
    const uint8_t *scales; /* or NULL */
    const float *bias;     /* or NULL */
    uint8_t *y;
    const uint8_t *later_y; /* a later row of y to prefetch, or NULL */
    lq_type type;
    int64_t count;
} lq_epilogue;

/* The unit of a panel of scales. Scales of one byte go in pairs. */
INLINE int scale_unit(lq_type type) { return type == LQ_F32 ? 4 : 2; }

typedef struct lq_panel_kernels {
    int nr;
    void (*pack)(const lq_panel_rows *from, uint8_t *panel);
    void (*unpack)(const uint8_t *panel, const lq_panel_rows *to);
    /* A panel of scales, as NR f32 for each block. It reads and writes an even number of blocks. */
    void (*widen_scales)(lq_type type, const uint8_t *panel, int64_t blocks, float *to);
    /* Each value, NR times over. */
    void (*repeat)(const float *values, int64_t count, float *to);
    /* From any type of at most 32 bits. It writes whole batches. */
    void (*widen)(lq_type type, const uint8_t *from, int64_t count, float *to);
    /* Leaves what quantising to int8 has lost: values -= codes * scale, in whole batches. */
    void (*subtract)(const lq_x_row *codes, float *values);
    /* Returns whether all the sums were finite. */
    bool (*finish)(const lq_epilogue *epilogue);
} lq_panel_kernels;

extern const lq_panel_kernels lq_panels_portable, lq_panels_avx2, lq_panels_avx512, lq_panels_neon;

#endif
