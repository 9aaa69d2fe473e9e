/* The weighted sums of a block of values. The lanes run along the head, and the weights are
 * broadcast, so only their places depend on how the scores are laid out. */
#ifndef LQ_KERNELS_ATTENTION_VALUES_H
#define LQ_KERNELS_ATTENTION_VALUES_H

#include "kernels/attention/softmax.h"

#if defined(LQ_AVX512)
enum { SUMMED_QUERIES = 4, SUMMED_VECTORS = 4 };
#else
enum { SUMMED_QUERIES = 4, SUMMED_VECTORS = 2 };
#endif

/* What some queries need for one block. */
typedef struct {
    const uint8_t *pairs; /* the first query's */
    const float *factors;
    float *sums;
    int64_t pitch;
    bool is_first; /* the sums start here */
} weighted_queries;

INLINE void add_vectors(bool many, int64_t queries, int64_t vectors, weighted_queries w,
                        const vi *values, int64_t first) {
    const int64_t query_bytes = many ? 4 : 4 * PAIRS, pair_bytes = many ? VECTOR_BYTES : 4;
    pair_sums sums[SUMMED_QUERIES][SUMMED_VECTORS];
    UNROLLED_FOR (int64_t i = 0; i < queries; i++)
        UNROLLED_FOR (int64_t j = 0; j < vectors; j++) sums[i][j] = no_pair_sums();
    values += first * PAIRS;
    _Pragma("GCC unroll 2") for (int64_t pair = 0; pair < PAIRS; pair++) {
        vi words[SUMMED_VECTORS];
        UNROLLED_FOR (int64_t j = 0; j < vectors; j++) words[j] = values[j * PAIRS + pair];
        UNROLLED_FOR (int64_t i = 0; i < queries; i++) {
            const vi weights = i32_load_splat(w.pairs + i * query_bytes + pair * pair_bytes);
            UNROLLED_FOR (int64_t j = 0; j < vectors; j++)
                sums[i][j] = add_pair_products(sums[i][j], weights, words[j]);
        }
    }
    UNROLLED_FOR (int64_t i = 0; i < queries; i++) {
        vf *target = (vf *)(w.sums + i * w.pitch) + first;
        const vf factor = f32_splat(w.factors[i]);
        UNROLLED_FOR (int64_t j = 0; j < vectors; j++) {
            const vf total = i32_as_f32(pair_total(sums[i][j]));
            if (w.is_first)
                target[j] = total * factor;
            else
                target[j] = f32_fma(total, factor, target[j]);
        }
    }
}

INLINE void add_rows(bool many, int64_t queries, weighted_queries w, const vi *values,
                     int64_t vectors) {
    int64_t first = 0;
    for (; first + SUMMED_VECTORS <= vectors; first += SUMMED_VECTORS)
        add_vectors(many, queries, SUMMED_VECTORS, w, values, first);
    if (SUMMED_VECTORS > 2 && first < vectors) add_vectors(many, queries, 2, w, values, first);
}

INLINE void add_values(bool many, const lq_query_panel *panel, lq_attention_step step,
                       const lq_integer_rows *values, lq_prefetcher *ahead) {
    float finite_scales[BLOCK_ROWS], factors[BLOCK_ROWS];
    const float *scales = values->scales;
    if (RARELY(has_nan_scale(values))) {
        move_nans(many, panel, step, values, finite_scales);
        scales = finite_scales;
    }
    vi pairs[BLOCK_ROWS * PAIRS / LANES];
    for (int64_t i = 0; i < step.count; i += line_queries(many))
        store_by_query(
            many, factors, i,
            weigh(many, panel, step.first + i, step.place, scales, pairs + i * PAIRS / LANES));

    const int64_t pitch = sums_pitch(panel->v_size), vectors = 2 * divide_up(panel->v_size, WORDS);
    const vi *words = (const vi *)values->words;
    lq_prefetcher cursor = *ahead;
    const int64_t share = divide_up(cursor.share, BLOCK_ROWS / SUMMED_QUERIES);
    for (int64_t i = 0; i < step.count; i += SUMMED_QUERIES) {
        const int64_t within = many ? i % LANES : 0, left = step.count - i;
        const weighted_queries w = {(const uint8_t *)pairs + ((i - within) * PAIRS + within) * 4,
                                    factors + i, panel->sums.values + (step.first + i) * pitch,
                                    pitch, step.place == 0};
        if (many) look_ahead(&cursor, share);
        if (many || left >= 4)
            add_rows(many, 4, w, words, vectors);
        else if (left == 3)
            add_rows(many, 3, w, words, vectors);
        else if (left == 2)
            add_rows(many, 2, w, words, vectors);
        else
            add_rows(many, 1, w, words, vectors);
    }
    if (many) *ahead = cursor;
}

#endif
