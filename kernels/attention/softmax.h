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

INLINE bool has_nan(const float *scales) {
    vi is_nan = vi_zero();
    UNROLLED_FOR (int i = 0; i < BLOCK_ROWS; i += WORDS)
        is_nan |= either_is_nan(f32_load(scales + i), f32_load(scales + i + LANES));
    return vi_any(is_nan);
}

/* A row of v that isn't finite must spoil the queries that its cell is open to, and no others. So
 * its NaN moves from its scale to their scores, and the scales are then those in `finite`. */
INLINE const float *scales_to_weigh(bool many, const lq_query_panel *panel,
                                    const lq_attention_step *step, const float *scales,
                                    float *finite) {
    if (!RARELY(has_nan(scales))) return scales;
    for (int64_t i = 0; i < step->count; i += line_queries(many)) {
        vf *scores = scores_of(many, panel, step->first + i, step->place);
        for (int64_t j = 0; j < line_vectors(many, BLOCK_ROWS); j++) {
            const vf scale = load_by_cell(many, scales, j);
            const vi is_open = (vi)(scores[j] >= f32_splat(-FLT_MAX));
            scores[j] = (vf)((vi)scores[j] | (is_open & either_is_nan(scale, scale)));
        }
    }
    for (int i = 0; i < BLOCK_ROWS; i += LANES) {
        const vf scale = f32_load(scales + i);
        vi_store(finite + i, (vi)scale & ~either_is_nan(scale, scale));
    }
    return finite;
}

/* The pairs of vectors whose exponentials are found together. */
enum { WEIGHED_PAIRS = VECTOR_REGISTERS / 8 };

/* Makes the weights of up to four lines for a block, with those of cells i and i + 16 in one lane,
 * and gives each query the factor that its sums must be multiplied by. */
INLINE void weigh(bool many, int lines, const lq_query_panel *panel, int64_t query, int64_t place,
                  const float *scales, vi *pairs, float *factors) {
    const int half = (int)line_vectors(many, PAIRS), line_step = (int)line_queries(many);
    const int together = many ? WEIGHED_PAIRS : (int)min_i64(half, WEIGHED_PAIRS);
    /* Where a line is only two vectors, it takes several to keep the CPU busy. */
    const int abreast = half == 1 ? lines : 1;
    const vf *scores = scores_of(many, panel, query, place);
    const float *maxima = panel->sums.maxima + query;
    vf *residues = residues_of(panel, query), weights[2 * BLOCK_ROWS], largest[4];
    UNROLLED_FOR (int first = 0; first < lines; first += abreast) {
        UNROLLED_FOR (int i = 0; i < abreast; i++)
            largest[first + i] = f32_splat(LEAST_LARGEST_WEIGHT);
        for (int64_t at = 0; at < half; at += together) {
            vf p[MOST_EXPONENTIALS];
            UNROLLED_FOR (int i = 0; i < 2 * abreast * together; i++) {
                const int64_t line = first + i / 2 % abreast,
                              vector = at + i / 2 / abreast + i % 2 * half;
                p[i] = scores[line * line_vectors(many, TILE_CELLS) + vector] -
                       load_by_query(many, maxima, line * line_step);
            }
            f32_exps(2 * abreast * together, p);
            UNROLLED_FOR (int i = 0; i < 2 * abreast * together; i += 2) {
                const int64_t line = first + i / 2 % abreast, pair = at + i / 2 / abreast;
                vf *weight = weights + 2 * (line * half + pair);
                residues[line * half + pair] += p[i] + p[i + 1];
                weight[0] = p[i] * load_by_cell(many, scales, pair);
                weight[1] = p[i + 1] * load_by_cell(many, scales, pair + half);
                largest[line] = f32_max(largest[line], f32_larger_magnitude(weight[0], weight[1]));
            }
        }
    }
    vf to_words[4];
    UNROLLED_FOR (int line = 0; line < lines; line++) {
        const vf top = over_cells(many, F32_MAX, (vi)largest[line]);
        to_words[line] = (float)FULL_SCALE / top;
        store_by_query(many, factors, line * line_step, top * SUMS_FACTOR);
    }
    UNROLLED_FOR (int line = 0; line < lines; line++) {
        UNROLLED_FOR (int i = 0; i < half; i++) {
            const vf *weight = weights + 2 * (line * half + i);
            pairs[line * half + i] = join_low_words(round_to_low_words(weight[0], to_words[line]),
                                                    round_to_low_words(weight[1], to_words[line]));
        }
    }
}

#endif
