/* What the float and the integer products of a strip share. The including file defines
 * multiply_pass, which is compiled here once for each size of pass. */
#ifndef LQ_KERNELS_MATRIX_PASSES_H
#define LQ_KERNELS_MATRIX_PASSES_H

#include "kernels/matrix/steps.h"
#include "kernels/matrix/tile_sizes.h"

/* One sweep along the strip's columns, with sums for rows x a_rows in registers. Three rows of a go
 * as four: the last is repeated, and its second sums are dropped. */
typedef struct {
    int row, rows;
    int64_t a_row;
    int a_rows;
} strip_pass;

enum { MOST_A_ROWS = 4 };

typedef struct {
    lq_type codec;
    bool scaled; /* whether w_scales apply */
} pass_kind;

INLINE void multiply_pass(const lq_strip *strip, pass_kind kind, strip_pass pass);

/* Covers the strip for `a_rows` rows of a. */
INLINE void multiply_a_rows(const lq_strip *strip, pass_kind kind, int64_t a_row, int a_rows) {
    const int fitting = PASS_SUMS / a_rows;
    const int rows = fitting < 1 ? 1 : fitting < STRIP_ROWS ? fitting : STRIP_ROWS;
    for (int row = 0; row < STRIP_ROWS; row += rows)
        multiply_pass(strip, kind, (strip_pass){row, rows, a_row, a_rows});
}

/* The first pass brings the weights into cache, and the others find them there. */
INLINE void multiply_passes(const lq_strip *strip, pass_kind kind) {
    for (int64_t i = 0; i < strip->a_rows; i += MOST_A_ROWS) {
        switch (strip->a_rows - i) {
        case 1: multiply_a_rows(strip, kind, i, 1); break;
        case 2: multiply_a_rows(strip, kind, i, 2); break;
        default: multiply_a_rows(strip, kind, i, MOST_A_ROWS); break;
        }
    }
}

INLINE int64_t a_row_of(const lq_strip *strip, strip_pass pass, int i) {
    return i < MOST_A_ROWS - 1 ? pass.a_row + i : min_i64(pass.a_row + i, strip->a_rows - 1);
}

INLINE void prefetch_step(const lq_strip *strip, strip_pass pass, int64_t offset) {
    offset += offset < strip->ahead.turn ? strip->ahead.first : strip->ahead.then;
    UNROLLED for (int r = 0; r < pass.rows; r++)
        prefetch_for_now((uintptr_t)strip->w[pass.row + r] + offset);
}

INLINE float sum_of_lanes(vf lanes) {
    typedef float four_floats __attribute__((vector_size(4 * WORD)));
    union {
        vf whole;
        four_floats parts[LANES / 4];
    } split = {lanes};
    four_floats sum = split.parts[0];
    UNROLLED for (int i = 1; i < LANES / 4; i++) sum += split.parts[i];
    sum += (four_floats){sum[2], sum[3], sum[0], sum[1]};
    return sum[0] + sum[1];
}

INLINE void add_sums(const lq_strip *strip, strip_pass pass, vf sums[][MOST_A_ROWS], float factor) {
    UNROLLED for (int i = 0; i < pass.a_rows; i++) {
        if (a_row_of(strip, pass, i) < pass.a_row + i) break;
        UNROLLED for (int r = 0; r < pass.rows; r++) {
            strip->sums[pass.a_row + i][pass.row + r] += factor * sum_of_lanes(sums[r][i]);
        }
    }
}

#endif
