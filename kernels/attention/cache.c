/* One tier's row decoders, which leave a block's words in memory. */
#include "kernels/attention/measure.h"
#include "kernels/attention/words.h"

INLINE void convert_column(lq_type type, const decoding *d, column c, int64_t steps, bool in_pairs,
                           lq_prefetcher *ahead) {
    const int64_t share = ahead->decoding_pace * steps * step_elements(type) / PAIRS;
    for (int64_t row = 0; row < PAIRS; row++) {
        const int64_t first = d->offsets[row], second = d->offsets[row + PAIRS];
        look_ahead(ahead, share);
        UNROLLED_FOR (int64_t step = 0; step < steps; step++) {
            const int64_t at = step * step_elements(type);
            const step_words a = words_of(type, c, first, row, at);
            const step_words b = words_of(type, c, second, row + PAIRS, at);
            UNROLLED_FOR (int64_t i = 0; i < step_vectors(type); i++) {
                vi *target = words_at(c, row, at + i * WORDS);
                if (in_pairs) {
                    target[0] = paired(type, a, b, i, 0);
                    target[PAIRS] = paired(type, a, b, i, 1);
                } else {
                    target[0] = in_order(type, a, i);
                    target[PAIRS] = in_order(type, b, i);
                }
            }
        }
    }
}

INLINE void convert_from(lq_type type, const lq_stored_rows *rows, lq_role role,
                         lq_integer_rows *to, lq_prefetcher *ahead) {
    const decoding d = decoding_of(rows, to);
    const int64_t step = step_elements(type), wide = wide_steps(type) * step;
    int64_t at = 0;
    for (; at + wide <= d.size; at += wide) {
        const column c = column_at(type, &d, at, true);
        if (role == ROLE_VALUES)
            convert_column(type, &d, c, wide_steps(type), true, ahead);
        else
            convert_column(type, &d, c, wide_steps(type), false, ahead);
    }
    for (; at < d.size; at += step)
        convert_column(type, &d, column_at(type, &d, at, false), 1, role == ROLE_VALUES, ahead);
}

#define TYPES(X) \
    X(LQ_F32) X(LQ_F16) X(LQ_BF16) X(LQ_Q8_0) X(LQ_Q4_0) X(LQ_INT8) X(LQ_E4M3) X(LQ_HIF8)

#define DEFINE_PASSES(type)                                                                   \
    static void measure_##type(const lq_stored_rows *rows, lq_role role, lq_integer_rows *to, \
                               lq_prefetcher *ahead) {                                        \
        measure_from(type, rows, role, to, ahead);                                            \
    }                                                                                         \
    static void convert_##type(const lq_stored_rows *rows, lq_role role, lq_integer_rows *to, \
                               lq_prefetcher *ahead) {                                        \
        convert_from(type, rows, role, to, ahead);                                            \
    }

#define ENTRY(type) [type] = {measure_##type, convert_##type},

TYPES(DEFINE_PASSES)

const lq_row_decoder PER_TIER(lq_decoders)[TYPE_COUNT] = {TYPES(ENTRY)};
