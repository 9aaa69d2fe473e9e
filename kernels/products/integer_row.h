/* The usual loop for a single row, where each run has a scale of its own and no shift. Storing those
 * scales would add a sixth to its work, so it decodes them in registers, two at a time. */
#ifndef LQ_KERNELS_PRODUCTS_INTEGER_ROW_H
#define LQ_KERNELS_PRODUCTS_INTEGER_ROW_H

#include "kernels/products/integer_strip.h"
#include "kernels/products/scales.h"

/* Whether the call is such a row, with `scales` as load_scales_of means them. */
static inline bool is_plain_row(const lq_microkernel_call *call, int run, lq_type scales) {
    const lq_head *head = call->head;
    return head->blocks == STRETCH / run && !head->shift_type && call->run == run &&
           scales_of(head) == scales;
}

INLINE void multiply_plain_row(lq_microkernel_call *call, strip_form form, lq_type scale_type) {
    const int64_t x_step = x_run_bytes(form.codes, form.run),
                  pair_bytes = scale_pair_bytes(scale_type);
    strip t = start_strip(call, 0, 1, form);
    for (int64_t left = call->cols / form.run; left > 0; left -= STRETCH / form.run) {
        const uint8_t *scales = t.codes;
        const int64_t runs = min_i64(left, STRETCH / form.run);
        t.ahead = (uintptr_t)t.codes + STREAM_AHEAD;
        t.codes += (left > runs ? call->head : call->last_head)->bytes;
        for (int64_t first = 0; first < runs; first += 2, scales += pair_bytes) {
            prefetch_codes(&t, pair_bytes); /* in address order, or memory gives a sixth less */
            const floats pair = load_scales_of(scale_type, scales);
            t.scales = (const float *)pair.v;
            UNROLLED_FOR (int64_t i = 0; i < 2; i++) {
                if (i && first + i == runs) break;
                multiply_run(&t, 0, 0, i);
                t.codes += packed_bytes(form.codes, form.run);
                t.x[0] += x_step;
            }
        }
    }
    end_strip(&t, call);
}

#endif
