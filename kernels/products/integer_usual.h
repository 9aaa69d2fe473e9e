/* The integer microkernels' loop for the usual call, which scales each run on its own and has blocks
 * of 2^n runs. It needs next to no bookkeeping, which would otherwise take half of a low strip's time.
 *
 * With few rows, as when an engine generates text, it waits for memory, and memory idles whenever the
 * loop stops. So it can take a whole panel in one go, and widens each stretch's head on the way. */
#ifndef LQ_KERNELS_PRODUCTS_INTEGER_USUAL_H
#define LQ_KERNELS_PRODUCTS_INTEGER_USUAL_H

#include "kernels/products/integer_strip.h"
#include "kernels/products/scales.h"

static inline bool lies_in_one_block(const lq_microkernel_call *call) {
    return call->blocks.runs_left >= call->cols / SHORT_RUN >> (call->run == LONG_RUN);
}

static inline bool is_usual(const lq_microkernel_call *call, int run) {
    const int64_t runs = call->blocks.runs_per_block;
    if (call->run != run || call->runs_together > 1) return false;
    return lies_in_one_block(call) || (call->blocks.runs_left == runs && !(runs & (runs - 1)));
}

/* A run's share of the bytes of a block's scales. A block that ends inside a call has at most 32
 * runs, so the share is a whole number. */
INLINE size_t share_of_run(const lq_microkernel_call *call, lq_codes codes) {
    if (!is_expanded(codes) && !has_any_scales(codes)) return NR * sizeof(float);
    if (lies_in_one_block(call)) return 0;
    return NR * sizeof(float) >> __builtin_ctzll(call->blocks.runs_per_block);
}

/* Takes the runs from `x_at` to `x_end`, of which the first starts a block. `place` moves on by a
 * run's share, and is rounded down to find the block. */
INLINE void multiply_runs(strip *t, int64_t x_at, int64_t x_end, size_t share) {
    const strip_form f = t->form;
    /* A short run of three bits doesn't fill whole slabs, so two go together. */
    const int64_t together = code_bits(f.codes) * f.run % 32 ? 2 : 1;
    for (size_t place = 0; x_at < x_end; t->codes += packed_bytes(f.codes, together * f.run)) {
        UNROLLED_FOR (int64_t i = 0; i < together; i++) {
            const int64_t block = (int64_t)(place / (NR * sizeof(float)));
            if (f.has_shifts) add_shifts(t, x_at, block);
            multiply_run(t, i * f.run, x_at, block);
            x_at += x_run_bytes(f.codes, f.run);
            place += share;
        }
    }
}

/* The first strip widens the heads, and keeps them if there are other strips to come. */
INLINE void multiply_usual_strip(lq_microkernel_call *call, int64_t row, int rows,
                                 strip_form form) {
    const lq_head *head = is_expanded(form.codes) ? NULL : call->head;
    const int64_t runs = call->cols / form.run, step = head ? STRETCH / form.run : runs;
    const int64_t x_step = x_run_bytes(form.codes, form.run);
    const size_t share = share_of_run(call, form.codes);
    const bool keeps_factors = call->rows > rows || row;
    float *scales = call->scales, *shifts = call->shifts;
    strip t = start_strip(call, row, rows, form);
    for (int64_t first = 0; first < runs; first += step) {
        if (head) {
            if (first + step >= runs) head = call->last_head;
            if (!row)
                widen_head_of(form.codes, form.has_shifts, head, t.codes,
                              t.ahead - (uintptr_t)t.codes, scales, shifts);
            t.codes += head->bytes;
            t.ahead += head->bytes;
        }
        t.scales = scales;
        t.shifts = shifts;
        multiply_runs(&t, first * x_step, min_i64(first + step, runs) * x_step, share);
        if (head && keeps_factors) {
            scales += (int64_t)head->blocks * NR;
            if (form.has_shifts) shifts += (int64_t)head->blocks * NR;
        }
    }
    end_strip(&t, call);
}

#endif
