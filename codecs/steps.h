/* Reading a row of codes in steps. A step is one vector of them, which is one batch of 8-bit codes,
 * or two batches of 4-bit codes: the low nibbles and the high. */
#ifndef LQ_CODECS_STEPS_H
#define LQ_CODECS_STEPS_H

#include "codecs/vector.h"

INLINE int batches_in_step(lq_type type) { return format_of(type).bits == 4 ? 2 : 1; }

/* In columns. */
INLINE int step_of(lq_type type) { return BATCH * batches_in_step(type); }

/* One code in each byte. Half 0 of a 4-bit step is its even columns, and half 1 its odd ones. */
INLINE vi codes_of_batch(lq_type type, const uint8_t *source, int half) {
    const vi codes = vi_load(source);
    if (format_of(type).bits == 8) return codes;
    if (half) return u8_shift_right(codes, 4);
    return codes & u8_splat(0x0F);
}

/* What the decoders of codecs/scrambled.h keep from step to step. */
typedef struct {
    vi tables[4];
    const uint16_t *values; /* for the 8-bit floats: each of the 256 codes as bf16 */
    vi watch;               /* a byte is FF once a NaN has gone by undecoded */
} decoder;

/* Which byte of a step widen_bf16 puts in `lane` of vector `v`. */
INLINE int usual_byte_at(int v, int lane) { return lane / 4 * 16 + v * 4 + lane % 4; }

#endif
