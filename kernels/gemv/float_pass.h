/* A pass over weights that are decoded to floating point. */
#ifndef LQ_KERNELS_GEMV_FLOAT_PASS_H
#define LQ_KERNELS_GEMV_FLOAT_PASS_H

#include <math.h>

#include "codecs/scrambled.h"
#include "kernels/gemv/passes.h"

INLINE vf computed_now(vf sum) {
    COMPUTE_NOW(sum);
    return sum;
}

/* How far a pass has got. */
typedef struct {
    const uint8_t *w[GEMV_W_ROWS], *a[PASS_A_ROWS];
    const float *scales[GEMV_W_ROWS];
    const uint16_t *block_of;
    int64_t offset; /* in w's bytes */
} cursor;

INLINE vf scales_at(lq_type weights, const cursor *at, int r) {
    const uint64_t run = (uint64_t)at->offset * batches_in_step(weights) / GEMV_FLOAT_RUN;
    return f32_by_parts(step_of(weights) / GEMV_FLOAT_RUN, at->scales[r], at->block_of + run);
}

/* Adds one step of each of the pass's rows to `sums`. */
typedef void step_function(gemv_pass pass, decoder *state, const cursor *at,
                           vf sums[][PASS_A_ROWS]);

INLINE void multiply_float_pass(const lq_gemv_call *call, gemv_pass pass,
                                step_function *add_steps) {
    decoder state = make_decoder(pass.weights, call->values);
    cursor at = {.block_of = call->block_of};
    vf sums[GEMV_W_ROWS][PASS_A_ROWS];
    UNROLLED_FOR (int r = 0; r < pass.rows; r++) {
        at.w[r] = call->w[pass.row + r];
        if (pass.is_scaled) at.scales[r] = call->scales[pass.row + r];
        UNROLLED_FOR (int i = 0; i < pass.a_rows; i++) sums[r][i] = f32_splat(0);
    }
    UNROLLED_FOR (int i = 0; i < pass.a_rows; i++)
        at.a[i] = call->a + a_row_of(call, pass, i) * call->a_stride;

    for (const int64_t end = bytes_of(pass.weights, call->cols); at.offset < end;
         at.offset += VECTOR_BYTES) {
        prefetch_step(call, pass, at.offset);
        add_steps(pass, &state, &at, sums);
    }
    add_sums(call, pass, sums, missing_factor(pass.weights));
    if (RARELY(vi_any(u8_subs(state.watch, u8_splat(0xFE))))) call->sums[0][0] = NAN;
}

#endif
