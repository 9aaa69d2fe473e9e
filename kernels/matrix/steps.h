/* A product with few rows reads its weights in steps of one vector of codes. */
#ifndef LQ_KERNELS_MATRIX_STEPS_H
#define LQ_KERNELS_MATRIX_STEPS_H

#include "codecs/vector.h"
#include "kernels/matrix/table.h"

INLINE int batches_in_step(lq_type codec) { return format_of(codec).bits == 4 ? 2 : 1; }

/* In columns. */
INLINE int step_of(lq_type codec) { return BATCH * batches_in_step(codec); }

/* One code in each byte. Half 0 of a 4-bit step is its even columns, and half 1 its odd ones. */
INLINE vi codes_of_batch(lq_type codec, const uint8_t *source, int half) {
    vi codes = vi_load(source);
    if (format_of(codec).bits == 8) return codes;
    if (half) return u8_shift_right(codes, 4);
    return codes & u8_splat(0x0F);
}

#endif
