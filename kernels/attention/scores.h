/* The products of queries and keys. */
#ifndef LQ_KERNELS_ATTENTION_SCORES_H
#define LQ_KERNELS_ATTENTION_SCORES_H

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
        const vf lengths = i32_as_f32(reduce_each(I32_SUM, square)) + 1.0F;
        const vi factors = round_to_low_words(f32_min(room / lengths, f32_splat(32767.0F / 32768)),
                                              f32_splat(32768));
        const vf to_value = 32768.0F / QUERY_FULL_SCALE / FULL_SCALE /
                            i32_as_f32(factors & i32_splat(0xFFFF)) * scale;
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

/* The lanes run along the head, and are summed for LANES cells at once. */
static void score_few(const lq_query_panel *panel, lq_attention_step step,
                      const lq_integer_rows *keys, lq_prefetcher *ahead) {
    (void)ahead;
    const int64_t end = divide_up(panel->k_size, WORDS) * BLOCK_ROWS;
    const int64_t block_bytes = integer_rows_bytes(panel->k_size);
    for (int64_t query = step.first; query < step.first + step.count; query++) {
        const uint64_t block = (uint64_t)query / BLOCK_ROWS, row = (uint64_t)query % BLOCK_ROWS;
        const lq_integer_rows *queries = (const void *)(panel->queries + block * block_bytes);
        const vi *q = (const vi *)queries->words + row;
        const float query_scale = queries->scales[row];
        vf *scores = scores_of(false, panel, query, step.place);
        for (int64_t first = 0; first < BLOCK_ROWS; first += LANES) {
            const vi *k = (const vi *)keys->words + first;
            pair_sums sums[LANES];
            UNROLLED_FOR (int i = 0; i < LANES; i++) sums[i] = no_pair_sums();
            int64_t at = 0;
            do {
                UNROLLED_FOR (int i = 0; i < LANES; i++)
                    sums[i] = add_pair_products(sums[i], q[at], k[at + i]);
            } while ((at += BLOCK_ROWS) < end);
            vi totals[LANES];
            UNROLLED_FOR (int i = 0; i < LANES; i++) totals[i] = pair_total(sums[i]);
            *scores++ = i32_as_f32(reduce_each(I32_SUM, totals)) *
                        (f32_load(keys->scales + first) * query_scale);
        }
    }
}

#if defined(LQ_AVX512)
enum { SCORED_CELLS = 8 };
#else
enum { SCORED_CELLS = 4 };
#endif

/* One or two lines of queries, times SCORED_CELLS keys whose pairs of words are broadcast. */
INLINE void score_lines(int64_t lines, const lq_query_panel *panel, int64_t query, int64_t place,
                        const lq_integer_rows *keys, int64_t cell) {
    enum { UNROLLED_PAIRS = 4 }; /* a head's size is a multiple of 8 */
    const lq_integer_rows *queries = (const void *)panel->queries;
    const vi *q = (const vi *)queries->words + query;
    const uint8_t *k = keys->words + cell * VECTOR_BYTES;
    pair_sums sums[2][SCORED_CELLS];
    UNROLLED_FOR (int64_t line = 0; line < lines; line++)
        UNROLLED_FOR (int i = 0; i < SCORED_CELLS; i++) sums[line][i] = no_pair_sums();

    const uint64_t pairs = (uint64_t)panel->k_size / 2;
    uint64_t pair = 0;
    do {
        const uint64_t at = pair / LANES * BLOCK_ROWS, within = pair % LANES;
        UNROLLED_FOR (int j = 0; j < UNROLLED_PAIRS; j++) {
            vi words[2];
            UNROLLED_FOR (int64_t line = 0; line < lines; line++)
                words[line] = (q + at + within)[line * LANES + j];
            UNROLLED_FOR (int i = 0; i < SCORED_CELLS; i++) {
                const vi key =
                    i32_load_splat(k + at * VECTOR_BYTES + within * 4 + (i * VECTOR_BYTES + j * 4));
                UNROLLED_FOR (int64_t line = 0; line < lines; line++)
                    sums[line][i] = add_pair_products(sums[line][i], words[line], key);
            }
        }
    } while ((pair += UNROLLED_PAIRS) < pairs);

    UNROLLED_FOR (int64_t line = 0; line < lines; line++) {
        const vf query_scales = f32_load(queries->scales + query + line * LANES);
        vf *scores = scores_of(true, panel, query + line * LANES, place) + cell;
        UNROLLED_FOR (int i = 0; i < SCORED_CELLS; i++)
            scores[i] =
                i32_as_f32(pair_total(sums[line][i])) * (keys->scales[cell + i] * query_scales);
    }
}

static void score_many(const lq_query_panel *panel, lq_attention_step step,
                       const lq_integer_rows *keys, lq_prefetcher *ahead) {
    lq_prefetcher cursor = *ahead;
    const int64_t share = divide_up(cursor.share, BLOCK_ROWS / SCORED_CELLS);
    for (int64_t cell = 0; cell < BLOCK_ROWS; cell += SCORED_CELLS) {
        look_ahead(&cursor, share);
        int64_t query = 0;
        for (; query + LANES < step.count; query += 2 * LANES)
            score_lines(2, panel, query, step.place, keys, cell);
        if (query < step.count) score_lines(1, panel, query, step.place, keys, cell);
    }
    *ahead = cursor;
}

#endif
