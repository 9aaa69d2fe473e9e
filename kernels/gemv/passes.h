/* What the GEMV kernels share. A pass goes once along the columns, with the sums of some rows of w
 * and of a in registers. */
#ifndef LQ_KERNELS_GEMV_PASSES_H
#define LQ_KERNELS_GEMV_PASSES_H

#include "codecs/steps.h"
#include "kernels/gemv/gemv.h"
#include "simd/lanes.h"

enum {
    PASS_A_ROWS = 4,
    /* On the portable back end decoding is the whole cost, so more sums would only add code. */
    PASS_SUMS = HAS_LOOKUP ? VECTOR_REGISTERS / 2 : 1
};

/* Three rows of a go as four: the last is repeated, and its second sums are dropped. */
typedef struct {
    lq_type weights;
    bool is_scaled; /* whether the call has scales */
    int row, rows;
    int64_t a_row;
    int a_rows;
} gemv_pass;

typedef void pass_function(const lq_gemv_call *call, gemv_pass pass);

INLINE void multiply_a_rows(const lq_gemv_call *call, pass_function *multiply, gemv_pass pass,
                            int a_rows) {
    const int fitting = PASS_SUMS / a_rows;
    pass.a_rows = a_rows;
    pass.rows = fitting < 1 ? 1 : fitting < GEMV_W_ROWS ? fitting : GEMV_W_ROWS;
    for (; pass.row < GEMV_W_ROWS; pass.row += pass.rows) multiply(call, pass);
}

/* The first pass brings the weights into cache, and the others find them there. `multiply` is
 * compiled once for each size of pass. */
INLINE void multiply_passes(const lq_gemv_call *call, pass_function *multiply, lq_type weights,
                            bool is_scaled) {
    for (int64_t i = 0; i < call->a_rows; i += PASS_A_ROWS) {
        const gemv_pass pass = {weights, is_scaled, .a_row = i};
        switch (call->a_rows - i) {
        case 1: multiply_a_rows(call, multiply, pass, 1); break;
        case 2: multiply_a_rows(call, multiply, pass, 2); break;
        default: multiply_a_rows(call, multiply, pass, PASS_A_ROWS); break;
        }
    }
}

INLINE int64_t a_row_of(const lq_gemv_call *call, gemv_pass pass, int i) {
    return i < PASS_A_ROWS - 1 ? pass.a_row + i : min_i64(pass.a_row + i, call->a_rows - 1);
}

INLINE void prefetch_step(const lq_gemv_call *call, gemv_pass pass, int64_t offset) {
    offset += offset < call->ahead.turn ? call->ahead.first : call->ahead.then;
    UNROLLED_FOR (int r = 0; r < pass.rows; r++)
        prefetch((uintptr_t)call->w[pass.row + r] + offset, VECTOR_BYTES);
}

INLINE float sum_of_lanes(vf lanes) {
    typedef float four_floats __attribute__((vector_size(4 * sizeof(float))));
    union {
        vf whole;
        four_floats parts[LANES / 4];
    } split = {lanes};
    four_floats sum = split.parts[0];
    UNROLLED_FOR (int i = 1; i < LANES / 4; i++) sum += split.parts[i];
    sum += (four_floats){sum[2], sum[3], sum[0], sum[1]};
    return sum[0] + sum[1];
}

INLINE void add_sums(const lq_gemv_call *call, gemv_pass pass, vf sums[][PASS_A_ROWS],
                     float factor) {
    UNROLLED_FOR (int i = 0; i < pass.a_rows; i++) {
        if (a_row_of(call, pass, i) < pass.a_row + i) break;
        UNROLLED_FOR (int r = 0; r < pass.rows; r++) {
            call->sums[pass.a_row + i][pass.row + r] += factor * sum_of_lanes(sums[r][i]);
        }
    }
}

#endif
