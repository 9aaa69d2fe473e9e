/* Turning decoded queries into what the products want. */
#ifndef LQ_KERNELS_ATTENTION_QUERIES_H
#define LQ_KERNELS_ATTENTION_QUERIES_H

#include "kernels/attention/lines.h"

/* Shrinks each query until its magnitudes add up to less than 2^18. Rounding the words may add a
 * half for each, and rounding the factor as much again. With `many`, each square of LANES queries
 * is then transposed, so that a vector holds one pair of words from each. */
INLINE void prepare_queries(bool many, lq_integer_rows *queries, int64_t count, int64_t size,
                            float scale) {
    const int64_t end = divide_up(size, WORDS) * BLOCK_ROWS;
    const float room = (float)((1 << 18) - size - 8);
    for (int64_t first = 0; first < count; first += LANES) {
        vi *words = (vi *)queries->words + first;
        vi square[LANES];
        for (int64_t i = 0; i < LANES; i++) {
            pair_sums sums = no_pair_sums();
            for (int64_t at = 0; at < end; at += BLOCK_ROWS)
                sums = add_pair_products(sums, i16_magnitude(words[at + i]), u16_splat(1));
            square[i] = pair_total(sums);
        }
        const vf lengths = i32_to_f32(reduce_each(I32_SUM, square)) + 1.0F;
        const vi factors = round_to_low_words(f32_min(room / lengths, f32_splat(32767.0F / 32768)),
                                              f32_splat(32768));
        const vf to_value = 32768.0F / QUERY_FULL_SCALE / FULL_SCALE /
                            i32_to_f32(factors & i32_splat(0xFFFF)) * scale;
        f32_store(queries->scales + first, f32_load(queries->scales + first) * to_value);

        const vi repeated = join_low_words(factors, factors);
        for (int64_t at = 0; at < end; at += BLOCK_ROWS) {
            UNROLLED_FOR (int64_t i = 0; i < LANES; i++) square[i] = words[at + i];
            if (many) transpose_units(4, square);
            UNROLLED_FOR (int64_t i = 0; i < LANES; i++) {
                const vi factor = many ? repeated : i32_splat((uint32_t)((i32_lanes)repeated)[i]);
                words[at + i] = i16_multiply_fraction(square[i], factor);
            }
        }
    }
}

#endif
