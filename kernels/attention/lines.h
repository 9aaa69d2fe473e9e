/* The two ways to lay out a panel's scores. A line is the scores that share vectors: those of one
 * query, or with `many` those of LANES queries. Either way a line's vectors follow the cells, so
 * most loops are written once, and differ only in whether they end by crossing the lanes. */
#ifndef LQ_KERNELS_ATTENTION_LINES_H
#define LQ_KERNELS_ATTENTION_LINES_H

#include "kernels/attention/attention.h"
#include "simd/reduce.h"
#include "simd/words.h"

INLINE int64_t line_queries(bool many) { return many ? LANES : 1; }

/* The vectors that a line has for that many cells. */
INLINE int64_t line_vectors(bool many, int64_t cells) { return many ? cells : cells / LANES; }

/* `query` is the first of its line, in all of these. */
INLINE vf *scores_of(bool many, const lq_query_panel *panel, int64_t query, int64_t place) {
    return (vf *)(panel->scores + query * TILE_CELLS) + place * line_vectors(many, BLOCK_ROWS);
}

/* From an array with a number for each query. */
INLINE vf load_by_query(bool many, const float *numbers, int64_t query) {
    return many ? f32_load(numbers + query) : f32_splat(numbers[query]);
}

INLINE void store_by_query(bool many, float *numbers, int64_t query, vf v) {
    if (many)
        f32_store(numbers + query, v);
    else
        numbers[query] = v[0];
}

/* From an array with a number for each cell: what goes with vector i of a line. */
INLINE vf load_by_cell(bool many, const float *numbers, int64_t i) {
    return many ? f32_splat(numbers[i]) : f32_load(numbers + i * LANES);
}

/* Ends a reduction over a line's vectors. */
INLINE vf over_cells(bool many, reduction how, vi v) {
    return (vf)(many ? v : reduce_lanes(how, v));
}

#endif
