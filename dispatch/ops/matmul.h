/* matmul.c checks the arguments and cuts the product into pieces. A piece with few rows of a goes
 * to matmul_strips.c, and any other to matmul_panels.c. Both read through matmul_operand.c. */
#ifndef LQ_DISPATCH_OPS_MATMUL_H
#define LQ_DISPATCH_OPS_MATMUL_H

#include "dispatch/matrix.h"

enum {
    MOST_PIECE_ROWS = 256, /* of a */
    W_ROW_GRAIN = 16,      /* pieces start at multiples of this: a cache line of y */
    SPARE_RUNS = MOST_STEP / FLOAT_RUN - 1, /* that a padded step may reach */
    MATMUL_SLOT_BYTES = 2 << 20
};

/* A matrix and its block scales, which floats lack. */
typedef struct lq_operand {
    const uint8_t *data;
    int64_t stride;
    lq_type codec;
    lq_grid scale;
    lq_block block;
} lq_operand;

/* Some rows of a times some rows of one weight matrix, over all columns. */
typedef struct lq_piece {
    const lq_runner *runner;
    const lq_gemm_kernels *kernels;
    lq_operand a, w;
    int64_t a_row, a_rows, w_row, w_rows, depth;
    uint8_t *y; /* at this piece's corner */
    int64_t y_stride;
    const lq_dot_kernels *dots; /* NULL for a product in f32 */
    int64_t run;                /* for `dots`: a power of two of columns that share their scales */
} lq_piece;

/* Each output depends on the piece's rows of a, but not on where its rows of w start or end. */
void lq_multiply_strips(const lq_piece *piece, uint8_t *slot);
void lq_multiply_panels(const lq_piece *piece, uint8_t *slot);

static inline lq_panel_shape panel_shape_of(const lq_piece *piece) {
    return piece->dots ? piece->dots->panel : piece->kernels->panel;
}

static inline const uint8_t *codes_at(const lq_operand *operand, int64_t row, int64_t col) {
    return operand->data + row * operand->stride + bytes_of(operand->codec, col);
}

/* The largest power of two that is at most `limit`. */
static inline int64_t power_of_two_within(int64_t limit) {
    return INT64_C(1) << (63 - __builtin_clzll((uint64_t)limit));
}

/* Whether the part is bf16, with no magnitude between 0 and LEAST_BF16_A. */
bool lq_is_safe_bf16(const lq_operand *operand, lq_part part);

/* Writes part of a or w as the kernels multiply it: scaled f32, or else unpacked for `dots` and
 * padded with zeros to a multiple of MOST_STEP. */
void lq_expand(const lq_piece *piece, const lq_operand *operand, lq_part part, uint8_t *to,
               int64_t to_stride);

/* Widens the part's scales into `buffer`, and points rows[r] at those of each row. */
void lq_find_scales(const lq_piece *piece, const lq_operand *operand, lq_part part, float *buffer,
                    const float **rows);

/* Which of those scales each run of the part's columns uses, and then SPARE_RUNS repeats. */
void lq_index_blocks(const lq_operand *operand, lq_part part, int64_t run, uint16_t *block_of);

/* Copies the scales of part of a, or else ones, to scales[run * pitch + row]. `buffer` holds one
 * row's. */
void lq_gather_a_scales(const lq_piece *piece, lq_part part, int64_t run, float *buffer,
                        float *scales, int64_t pitch);

#endif
