/* A pass over a strip whose weights are decoded to floats. The including file defines add_steps. */
#ifndef LQ_KERNELS_MATRIX_FLOAT_PASSES_H
#define LQ_KERNELS_MATRIX_FLOAT_PASSES_H

#include <math.h>

#include "kernels/matrix/passes.h"
#include "kernels/matrix/weights.h"

/* Keeping a in registers for the next rows of w would spill the sums. */
INLINE void forget_loads(void) { __asm__ volatile("" ::: "memory"); }

/* Otherwise gcc puts off each sum's multiply-adds until the last, and spills their operands. */
INLINE vf computed_now(vf sum) {
#if defined(LQ_AVX512) || defined(LQ_AVX2)
    __asm__ volatile("" : "+v"(sum));
#endif
    return sum;
}

/* Where a pass has got to. */
typedef struct {
    const uint8_t *w[STRIP_ROWS], *a[MOST_A_ROWS];
    const float *scales[STRIP_ROWS];
    const uint16_t *block_of;
    int64_t offset; /* in w's bytes */
} cursor;

INLINE vf scales_at(lq_type codec, const cursor *at, int r) {
    const uint64_t run = (uint64_t)at->offset * batches_in_step(codec) / FLOAT_RUN;
    return step_scales(codec, at->scales[r], at->block_of + run);
}

/* Adds one step of each of the pass's rows to `sums`. */
INLINE void add_steps(pass_kind kind, strip_pass pass, decoder *state, const cursor *at,
                      vf sums[][MOST_A_ROWS]);

__attribute__((cold, noinline)) static void mark_nans(const lq_strip *strip) {
    int nan_code = format_of(strip->codec).nan_code;
    size_t count = (size_t)strip->cols;
    for (int r = 0; r < STRIP_ROWS; r++) {
        if (!memchr(strip->w[r], nan_code, count) && !memchr(strip->w[r], nan_code | 0x80, count))
            continue;
        for (int64_t i = 0; i < strip->a_rows; i++) strip->sums[i][r] = NAN;
    }
}

INLINE void multiply_pass(const lq_strip *strip, pass_kind kind, strip_pass pass) {
    decoder state = make_decoder(kind.codec, strip->values);
    cursor at = {.block_of = strip->w_scales.block_of};
    vf sums[STRIP_ROWS][MOST_A_ROWS];
    UNROLLED for (int r = 0; r < pass.rows; r++) {
        at.w[r] = strip->w[pass.row + r];
        if (kind.scaled) at.scales[r] = strip->w_scales.rows[pass.row + r];
        UNROLLED for (int i = 0; i < pass.a_rows; i++) sums[r][i] = f32_splat(0);
    }
    UNROLLED for (int i = 0; i < pass.a_rows; i++) at.a[i] =
        strip->a + a_row_of(strip, pass, i) * strip->a_stride;

    for (const int64_t end = bytes_of(kind.codec, strip->cols); at.offset < end;
         at.offset += VECTOR_BYTES) {
        prefetch_step(strip, pass, at.offset);
        add_steps(kind, pass, &state, &at, sums);
    }
    add_sums(strip, pass, sums, missing_factor(kind.codec));
    if (RARELY(vi_any(u8_subs(state.watch, u8_splat(0xFE))))) mark_nans(strip);
}

#endif
