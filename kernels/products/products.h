/* The kernels of lq_linear and lq_matmul, and their contracts. They trust their arguments, and
 * expect the default floating-point mode. Any alignment will do.
 *
 * A panel is NR rows of w, which give two vectors of outputs. Its rows are cut into units of a few
 * bytes, and it stores the first unit of each row, then the second of each, and so on. A vector of
 * weights therefore has a lane for each output.
 *
 * A panel of integer codes in narrow blocks is cut into stretches of 256 columns. Each stretch has
 * a head, which holds its scales and shifts, and then its codes. The panel is then one stream.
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

#include "codecs/gguf.h"
#include "kernels/tile.h"

enum {
    SHORT_RUN = 16,
    LONG_RUN = 32,
    LONGEST_FLOAT_RUN = 128,
    MOST_NR = 32,
    MOST_BATCH = 2 * MOST_NR,
    MOST_MR = 8,           /* rows of x in a microkernel's registers */
    NC = 256,              /* outputs in a row of sums */
    SUMS_STRIDE = NC + 16, /* a further cache line keeps those rows out of each other's sets */
    STREAMING_ROWS = 4,    /* which any microkernel takes in one tile */
    STRETCH = 256,
    STREAM_AHEAD = 8192 /* in bytes: what memory delivers in twice its latency */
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

/* ---- Heads ---- */

/* The scales of a stretch's blocks come first, as a panel of their own. Any shifts follow, and then
 * any sub-factors, as bit fields. Places and sizes are in bytes. */
typedef struct lq_head {
    lq_type weights, scale_type, shift_type;
    int blocks;
    int shifts_at, sub_factors_at, bytes;
} lq_head;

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
    float *scales, *shifts;     /* NR f32 for each block; shifts may be NULL */
    lq_block_cursor blocks;     /* runs that go together count as one here */
    float *sums;                /* rows are SUMS_STRIDE apart */
    bool is_first;              /* whether the sums start from 0, whatever they hold */
    uintptr_t ahead, ahead_end; /* what to prefetch. The call moves `ahead` on. */
    bool fans;                  /* whether to prefetch in fans too; see simd/cache.h */
    /* If not NULL, `codes` are whole stretches, and the call widens their heads into `scales` and
     * `shifts`. Those need room for them all if there are more rows than STREAMING_ROWS. */
    const lq_head *head, *last_head;
} lq_microkernel_call;

typedef void lq_multiply(lq_microkernel_call *call);

/* One of a microkernel's loops, for a range of rows. It has no name if there is no such loop. */
typedef struct lq_variant {
    const char *name;
    lq_multiply *multiply;
} lq_variant;

/* How a microkernel wants its operands, for one type of weights. */
typedef struct lq_operand_form {
    int bits, unit;  /* of a packed code, and of the panel in bytes */
    uint8_t flip;    /* packing XORs each byte of codes with this */
    int value_bytes; /* of a prepared activation */
    float factor;    /* what the sums must still be multiplied by */
} lq_operand_form;

/* All that is needed to multiply by some codes on one tier. Its variants give the same bytes. */
typedef struct lq_microkernel {
    lq_codes codes;
    lq_type floats; /* the type of weights, with NO_CODES */
    lq_operand_form (*form)(lq_type weights);
    bool (*suits)(const lq_tile *x); /* for pairs of bf16: whether x's values are in range */
    void (*prepare)(const lq_x_row *row, lq_type weights, uint8_t *to);

    /* The lengths of run, ORed together, for which a call that scales each run on its own may have
     * heads. `one_row` takes only such calls. */
    int usual_runs;
    lq_variant one_row, direct;
    /* With at least `expand_from` rows, it pays to decode the codes once, into `expanded_bytes`
     * each, and multiply by those. */
    lq_variant expanded;
    void (*expand)(const uint8_t *codes, int64_t cols, uint8_t *to);
    int expand_from, expanded_bytes;
} lq_microkernel;

/* Each tier's microkernels are an array, which ends with one that has no `form`. */
extern const lq_microkernel lq_integer_portable[], lq_integer_avx2[], lq_integer_avx2_vnni[],
    lq_integer_avx512[], lq_integer_avx512_vnni[], lq_integer_neon[], lq_integer_neon_dotprod[],
    lq_integer_neon_i8mm[];
extern const lq_microkernel lq_float_portable[], lq_float_avx2[], lq_float_avx512[],
    lq_float_avx512_vbmi[], lq_float_neon[];
/* These read the panels of the float microkernels, and give the same bytes. They take codes, or
 * a bf16 x that passes the test below. */
extern const lq_microkernel lq_bf16_pairs_avx512[];
bool lq_suits_bf16_pairs_avx512(const lq_tile *x);

#endif
