/* The softmax within a tile, which turns scores into integer weights. */
#ifndef LQ_KERNELS_ATTENTION_SOFTMAX_H
#define LQ_KERNELS_ATTENTION_SOFTMAX_H

#include <float.h>

#include "kernels/attention/lines.h"
#include "simd/exp.h"

/* A block's sums are multiplied by its largest weight times this. The true factor is 1 over
 * FULL_SCALE squared. Leaving some of it to the end keeps small weights from becoming subnormal. */
#define SUMS_FACTOR 0x1p-16F
#define LEAST_LARGEST_WEIGHT 0x1p-110F

INLINE vf *residues_of(const lq_query_panel *panel, int64_t query) {
    return (vf *)(panel->residues + query * RESIDUES);
}

/* A maximum is never -infinity, so a closed cell's score can be taken from it. */
INLINE void start_sums(bool many, const lq_query_panel *panel, int64_t places) {
    const int64_t chains = many ? 4 : 2, vectors = places * line_vectors(many, BLOCK_ROWS);
    for (int64_t query = 0; query < panel->count; query += line_queries(many)) {
        const vf *scores = scores_of(many, panel, query, 0);
        vi largest[4];
        UNROLLED_FOR (int i = 0; i < chains; i++) largest[i] = (vi)f32_splat(-FLT_MAX);
        for (int64_t at = 0; at < vectors; at += chains)
            UNROLLED_FOR (int i = 0; i < chains; i++)
                largest[i] = combine(F32_MAX, largest[i], (vi)scores[at + i]);
        store_by_query(many, panel->sums.maxima, query,
                       over_cells(many, F32_MAX, reduce_vectors(F32_MAX, largest, chains)));
        UNROLLED_FOR (int i = 0; i < line_vectors(many, RESIDUES); i++)
            residues_of(panel, query)[i] = f32_splat(0);
    }
}

INLINE void finish_sums(bool many, const lq_query_panel *panel) {
    const int64_t vectors = line_vectors(many, RESIDUES);
    for (int64_t query = 0; query < panel->count; query += line_queries(many)) {
        vi residues[RESIDUES];
        UNROLLED_FOR (int i = 0; i < vectors; i++) residues[i] = (vi)residues_of(panel, query)[i];
        store_by_query(many, panel->sums.totals, query,
                       over_cells(many, F32_SUM, reduce_vectors(F32_SUM, residues, vectors)));
    }
}

INLINE bool has_nan_scale(const lq_integer_rows *rows) {
    vi is_nan = vi_zero();
    UNROLLED_FOR (int i = 0; i < BLOCK_ROWS; i += WORDS)
        is_nan |= either_is_nan(f32_load(rows->scales + i), f32_load(rows->scales + i + LANES));
    return vi_any(is_nan);
}

/* A row of v that isn't finite must spoil the queries that its cell is open to, and no others. So
 * its NaN moves from its scale to their scores. */
INLINE void move_nans(bool many, const lq_query_panel *panel, lq_attention_step step,
                      const lq_integer_rows *values, float *scales) {
    for (int64_t i = 0; i < step.count; i += line_queries(many)) {
        vf *scores = scores_of(many, panel, step.first + i, step.place);
        for (int64_t j = 0; j < line_vectors(many, BLOCK_ROWS); j++) {
            const vf scale = load_by_cell(many, values->scales, j);
            const vi is_open = (vi)(scores[j] >= f32_splat(-FLT_MAX));
            scores[j] = (vf)((vi)scores[j] | (is_open & either_is_nan(scale, scale)));
        }
    }
    for (int i = 0; i < BLOCK_ROWS; i += LANES) {
        const vf scale = f32_load(values->scales + i);
        vi_store(scales + i, (vi)scale & ~either_is_nan(scale, scale));
    }
}

/* Makes one line's weights for a block, with those of cells i and i + 16 in one lane. Returns what
 * their sums must be multiplied by. */
INLINE vf weigh(bool many, const lq_query_panel *panel, int64_t query, int64_t place,
                const float *scales, vi *pairs) {
    const int64_t half = line_vectors(many, PAIRS);
    const vf *scores = scores_of(many, panel, query, place);
    const vf maximum = load_by_query(many, panel->sums.maxima, query);
    vf *residues = residues_of(panel, query), weights[BLOCK_ROWS];
    vi largest = (vi)f32_splat(LEAST_LARGEST_WEIGHT);
    for (int64_t i = 0; i < half; i++) {
        const vf first = f32_exp(scores[i] - maximum), second = f32_exp(scores[i + half] - maximum);
        residues[i] += first + second;
        weights[i] = first * load_by_cell(many, scales, i);
        weights[i + half] = second * load_by_cell(many, scales, i + half);
        largest = i32_max(largest, i32_max((vi)weights[i] & i32_splat(F32_MAGNITUDE),
                                           (vi)weights[i + half] & i32_splat(F32_MAGNITUDE)));
    }
    const vf top = over_cells(many, I32_MAX, largest), factor = (float)FULL_SCALE / top;
    for (int64_t i = 0; i < half; i++)
        pairs[i] = join_low_words(round_to_low_words(weights[i], factor),
                                  round_to_low_words(weights[i + half], factor));
    return top * SUMS_FACTOR;
}

#endif
