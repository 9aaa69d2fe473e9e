/* The products of queries and keys. */
#ifndef LQ_KERNELS_ATTENTION_SCORES_H
#define LQ_KERNELS_ATTENTION_SCORES_H

#include "kernels/attention/lines.h"
#include "kernels/attention/words.h"

/* ---- Few queries: the lanes run along the head, and are summed afterwards ---- */

enum { MOST_SCORED_QUERIES = 4, MOST_SCORED_ROWS = 4 };

INLINE int scored_rows(int queries) { return LANES == 16 || queries <= 2 ? 4 : 2; }

INLINE void score_step(lq_type type, int queries, const vi *q, column c, const int64_t *offsets,
                       bool starts, pair_sums (*sums)[MOST_SCORED_ROWS]) {
    vi words[MOST_STEP_VECTORS][MOST_SCORED_ROWS];
    UNROLLED_FOR (int j = 0; j < scored_rows(queries); j++) {
        const step_words step = words_of(type, c, offsets[j], j, 0);
        UNROLLED_FOR (int v = 0; v < step_vectors(type); v++) words[v][j] = in_order(type, step, v);
    }
    UNROLLED_FOR (int v = 0; v < step_vectors(type); v++) {
        UNROLLED_FOR (int i = 0; i < queries; i++) {
            const vi query = q[v * BLOCK_ROWS + i];
            UNROLLED_FOR (int j = 0; j < scored_rows(queries); j++)
                sums[i][j] = start_or_add(starts && v == 0, sums[i] + j, query, words[v][j]);
        }
    }
}

/* A few rows of keys, from `row` on, times a few queries. */
INLINE void score_rows(lq_type type, int queries, const vi *q, const decoding *keys, int64_t row,
                       pair_sums (*sums)[MOST_SCORED_ROWS]) {
    const vi *end = q + keys->size * (BLOCK_ROWS / WORDS);
    int64_t offsets[MOST_SCORED_ROWS];
    UNROLLED_FOR (int j = 0; j < scored_rows(queries); j++)
        offsets[j] = offset_of(type, keys, row + j);
    column c = moved(type, column_at(type, keys, 0, true), 0, row);
    q = as_one_register(q);
    score_step(type, queries, q, c, offsets, true, sums);
    while ((q = as_one_register(q + step_vectors(type) * BLOCK_ROWS)) < end) {
        c = moved(type, c, step_elements(type), 0);
        score_step(type, queries, q, c, offsets, false, sums);
    }
}

/* `first` counts the step's queries. */
INLINE void score_queries(lq_type type, int queries, const lq_query_panel *panel,
                          const lq_attention_step *step, int64_t first, const decoding *keys,
                          lq_prefetcher *ahead) {
    const int rows = scored_rows(queries);
    const vi *q = (const vi *)step->queries->words + step->first_row + first;
    const float *scales = step->queries->scales + step->first_row + first;
    const int64_t share = pace_of(ahead, type, queries) * keys->size * rows / BLOCK_ROWS;
    vi folded[MOST_SCORED_QUERIES][BLOCK_ROWS / 2];
    for (int64_t group = 0; group < BLOCK_ROWS / rows; group++) {
        pair_sums sums[MOST_SCORED_QUERIES][MOST_SCORED_ROWS];
        look_ahead(ahead, share);
        score_rows(type, queries, q, keys, group * rows, sums);
        UNROLLED_FOR (int i = 0; i < queries; i++) {
            vi totals[MOST_SCORED_ROWS];
            UNROLLED_FOR (int j = 0; j < rows; j++) totals[j] = pair_total(sums[i][j]);
            folded[i][group] = fold_vectors(I32_SUM, totals, rows, 1);
        }
    }

    UNROLLED_FOR (int i = 0; i < queries; i++) {
        vf *scores = scores_of(false, panel, step->first + first + i, step->place);
        for (int64_t j = 0; j < BLOCK_ROWS / LANES; j++) {
            vi parts[LANES];
            UNROLLED_FOR (int part = 0; part < LANES / rows; part++)
                parts[part] = folded[i][j * (LANES / rows) + part];
            scores[j] = i32_to_f32(fold_vectors(I32_SUM, parts, LANES / rows, rows)) *
                        (f32_load(keys->scales + j * LANES) * scales[i]);
        }
    }
}

INLINE void score_few_from(lq_type type, const lq_query_panel *panel, const lq_attention_step *step,
                           const decoding *keys, lq_prefetcher *ahead) {
    for (int64_t first = 0; first < step->count; first += MOST_SCORED_QUERIES) {
        switch (step->count - first) {
        case 1: score_queries(type, 1, panel, step, first, keys, ahead); break;
        case 2: score_queries(type, 2, panel, step, first, keys, ahead); break;
        case 3: score_queries(type, 3, panel, step, first, keys, ahead); break;
        default: score_queries(type, 4, panel, step, first, keys, ahead);
        }
    }
}

/* ---- Many queries: each lane belongs to one ---- */

#if defined(LQ_AVX512)
enum { SCORED_CELLS = 8 };
#else
enum { SCORED_CELLS = 4 };
#endif

INLINE void score_pair(int64_t lines, const vi *q, const uint8_t *k,
                       pair_sums (*sums)[SCORED_CELLS]) {
    vi words[2];
    UNROLLED_FOR (int64_t line = 0; line < lines; line++) words[line] = q[line * LANES];
    UNROLLED_FOR (int i = 0; i < SCORED_CELLS; i++) {
        const vi key = i32_load_splat(k + i * VECTOR_BYTES);
        UNROLLED_FOR (int64_t line = 0; line < lines; line++)
            sums[line][i] = add_pair_products(sums[line][i], words[line], key);
    }
}

/* One or two lines of queries, times SCORED_CELLS keys whose pairs of words are broadcast. */
INLINE void score_lines(int64_t lines, const lq_query_panel *panel, const lq_attention_step *step,
                        int64_t query, const lq_integer_rows *keys, int64_t cell) {
    enum { UNROLLED_PAIRS = 4 }; /* a head's size is a multiple of 8 */
    const lq_integer_rows *queries = step->queries;
    const vi *q = (const vi *)queries->words + query;
    const uint8_t *k = keys->words + cell * VECTOR_BYTES;
    pair_sums sums[2][SCORED_CELLS];
    UNROLLED_FOR (int64_t line = 0; line < lines; line++)
        UNROLLED_FOR (int i = 0; i < SCORED_CELLS; i++) sums[line][i] = no_pair_sums();

    for (int64_t left = panel->k_size / 2; left > 0; left -= LANES) {
        const vi *end = q + min_i64(left, LANES);
        do {
            q = as_one_register(q);
            k = as_one_register(k);
            UNROLLED_FOR (int j = 0; j < UNROLLED_PAIRS; j++)
                score_pair(lines, q + j, k + j * 4, sums);
            k += UNROLLED_PAIRS * 4;
        } while ((q += UNROLLED_PAIRS) < end);
        q += BLOCK_ROWS - LANES;
        k += (BLOCK_ROWS - 1) * VECTOR_BYTES;
    }

    UNROLLED_FOR (int64_t line = 0; line < lines; line++) {
        const vf query_scales = f32_load(queries->scales + query + line * LANES);
        vf *scores = scores_of(true, panel, query + line * LANES, step->place) + cell;
        UNROLLED_FOR (int i = 0; i < SCORED_CELLS; i++)
            scores[i] =
                i32_to_f32(pair_total(sums[line][i])) * (keys->scales[cell + i] * query_scales);
    }
}

static inline void score_many(const lq_query_panel *panel, const lq_attention_step *step,
                              const lq_integer_rows *keys, lq_prefetcher *ahead) {
    for (int64_t cell = 0; cell < BLOCK_ROWS; cell += SCORED_CELLS) {
        look_ahead(ahead,
                   ahead->product_pace * step->count * panel->k_size / (BLOCK_ROWS / SCORED_CELLS));
        int64_t query = 0;
        for (; query + LANES < step->count; query += 2 * LANES)
            score_lines(2, panel, step, query, keys, cell);
        if (query < step->count) score_lines(1, panel, step, query, keys, cell);
    }
}

#endif
