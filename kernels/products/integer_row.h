/* The integer microkernels' loop for a single row of x, which is how an engine generates text. It
 * waits for memory, and memory idles whenever the loop stops. So it takes a whole panel in one go,
 * and widens each stretch's head on the way. */
#ifndef LQ_KERNELS_PRODUCTS_INTEGER_ROW_H
#define LQ_KERNELS_PRODUCTS_INTEGER_ROW_H

#include "kernels/products/integer_tile.h"

INLINE void multiply_row(lq_microkernel_call *call, tile_form form) {
    _Alignas(VECTOR_BYTES) float scales[STRETCH / SHORT_RUN * NR], shifts[STRETCH / SHORT_RUN * NR];
    const lq_heads *heads = call->heads;
    const int block_shift = __builtin_ctzll(call->blocks.runs_per_block);
    tile t = start_tile(call, 0, 1, form);
    t.scales = (const uint8_t *)scales;
    t.shifts = (const uint8_t *)shifts;
    for (int64_t left = call->cols; left > 0; left -= STRETCH) {
        const lq_head *head = left > STRETCH ? &heads->whole : &heads->last;
        heads->widen(head, t.codes, scales, shifts);
        t.codes += head->bytes;
        t.ahead = (uintptr_t)t.codes + STREAM_AHEAD;
        multiply_runs(&t, min_i64(left, STRETCH) / form.run, block_shift);
        t.x[0] += STRETCH / form.run * x_run_bytes(form.codes, form.run);
    }
    end_tile(&t, call);
}

#endif
