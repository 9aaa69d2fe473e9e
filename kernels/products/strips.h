/* What the microkernels share. A strip is the rows of x whose sums are in registers at once. */
#ifndef LQ_KERNELS_PRODUCTS_STRIPS_H
#define LQ_KERNELS_PRODUCTS_STRIPS_H

#include "kernels/products/panels.h"
#include "simd/lanes.h"

enum { NR = 2 * LANES };

/* What a strip's loop is compiled for. */
typedef struct {
    lq_type floats; /* the weights of a float microkernel, or */
    lq_codes codes; /* those of an integer one, with the next two fields */
    int run;
    bool has_shifts;
    /* A strip of at most this many rows holds its outputs in registers, or it would wait for each
     * store to come back. A taller one needs the registers for its sums. */
    int held_rows;
} strip_form;

/* How far a strip has got. */
typedef struct {
    strip_form form;
    int rows;
    const uint8_t *x[MOST_MR];
    const uint8_t *codes;
    const float *scales, *shifts;
    lq_block_cursor blocks;
    float *outputs;
    vf held[MOST_MR][2];
    uintptr_t ahead, ahead_end;
    uintptr_t fanned; /* where `ahead` must get to for the next fan */
} strip;

INLINE bool holds_outputs(const strip *t) { return t->rows <= t->form.held_rows; }

INLINE float *output_at(const strip *t, int64_t row, int64_t half) {
    return t->outputs + row * SUMS_STRIDE + half * LANES;
}

INLINE strip start_strip(const lq_microkernel_call *call, int64_t row, int rows, strip_form form) {
    strip t = {.form = form,
               .rows = rows,
               .codes = call->codes,
               .scales = call->scales,
               .shifts = call->shifts,
               .blocks = call->blocks,
               .outputs = call->sums + row * SUMS_STRIDE,
               .ahead = call->ahead,
               .ahead_end = call->ahead_end,
               .fanned = call->fans ? call->ahead : UINTPTR_MAX};
    UNROLLED_FOR (int r = 0; r < rows; r++) t.x[r] = call->x[row + r] + call->x_offset;
    if (call->is_first) {
        UNROLLED_FOR (int i = 0; i < 2 * rows; i++)
            f32_store(output_at(&t, i / 2, i % 2), f32_splat(0));
    }
    UNROLLED_FOR (int i = 0; i < 2 * rows; i++) {
        if (holds_outputs(&t)) t.held[i / 2][i % 2] = f32_load(output_at(&t, i / 2, i % 2));
    }
    return t;
}

INLINE void end_strip(const strip *t, lq_microkernel_call *call) {
    UNROLLED_FOR (int i = 0; i < 2 * t->rows; i++) {
        if (holds_outputs(t)) f32_store(output_at(t, i / 2, i % 2), t->held[i / 2][i % 2]);
    }
    call->ahead = t->ahead;
}

INLINE void add_to_output(strip *t, int row, int half, vf a, vf b) {
    if (holds_outputs(t))
        t->held[row][half] = f32_fma(a, b, t->held[row][half]);
    else
        f32_store(output_at(t, row, half), f32_fma(a, b, f32_load(output_at(t, row, half))));
}

INLINE void prefetch_codes(strip *t, int64_t bytes) {
    /* For a low strip, the test would cost more than it saves. */
    if (t->rows > 2 && t->ahead >= t->ahead_end) return;
    prefetch(t->ahead, bytes);
    t->ahead += bytes;
    if (!HAS_FANS || t->rows > STREAMING_ROWS) return;
    for (; RARELY(t->fanned < t->ahead); t->fanned += FAN_BYTES)
        fan_ahead_of(t->fanned - STREAM_AHEAD);
}

/* Scales the sums of the run whose headers are at `x_at`, and adds them to the outputs. */
INLINE void add_run(strip *t, int64_t x_at, int64_t block, vf sums[][2]) {
    const float *scales = t->scales + block * NR;
    const vf w_scales[] = {f32_load(scales), f32_load(scales + LANES)};
    UNROLLED_FOR (int r = 0; r < t->rows; r++) {
        const vf x_scale = f32_load_splat(t->x[r] + x_at + offsetof(lq_run_header, scale));
        UNROLLED_FOR (int half = 0; half < 2; half++)
            add_to_output(t, r, half, sums[r][half], w_scales[half] * x_scale);
    }
}

typedef void strip_function(lq_microkernel_call *call, int64_t row, int rows, strip_form form);

/* Covers the rows with strips of `tall`, 4 or 2 rows. `multiply` is compiled once for each. It returns
 * the next row, as one may be left. */
INLINE int64_t multiply_row_pairs(lq_microkernel_call *call, strip_function *multiply,
                                  strip_form form, int tall) {
    const int64_t rows = call->rows;
    int64_t row = 0;
    /* Two strips of four rows are quicker than one of six and one of two. */
    for (; tall > 4 && rows - row >= tall - 1 && (tall == 8 || rows - row != 8); row += tall)
        multiply(call, row, tall, form);
    for (; rows - row >= 3; row += 4) multiply(call, row, 4, form);
    if (rows - row != 2) return row;
    multiply(call, row, 2, form);
    return rows;
}

INLINE void multiply_strips(lq_microkernel_call *call, strip_function *multiply, strip_form form,
                            int tall) {
    const int64_t row = multiply_row_pairs(call, multiply, form, tall);
    if (row < call->rows) multiply(call, row, 1, form);
}

#endif
