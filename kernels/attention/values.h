/* The weighted sums of a block of values. The lanes run along the head, and the weights are
 * broadcast, so only their places depend on how the scores are laid out. */
#ifndef LQ_KERNELS_ATTENTION_VALUES_H
#define LQ_KERNELS_ATTENTION_VALUES_H

#include "kernels/attention/softmax.h"
#include "kernels/attention/words.h"

#if defined(LQ_AVX512)
enum { SUMMED_QUERIES = 4, SUMMED_VECTORS = 4 };
#else
enum { SUMMED_QUERIES = 4, SUMMED_VECTORS = 2 };
#endif

/* A block's weights for the queries of a step. */
typedef struct {
    vi pairs[BLOCK_ROWS * PAIRS / LANES];
    float factors[BLOCK_ROWS];
} block_weights;

/* What some of those queries need. */
typedef struct {
    const uint8_t *pairs;
    const float *factors;
    float *sums;
    int64_t pitch;
    bool is_first; /* the sums start here */
} weighted_queries;

/* The shape of a loop, all of which is constant. */
typedef struct {
    bool many;
    lq_type type;
    int64_t queries, vectors;
} sums_shape;

INLINE void add_pair(sums_shape shape, const uint8_t *weights, const decoding *values, column c,
                     int64_t pair, bool starts, pair_sums (*sums)[SUMMED_VECTORS]) {
    const lq_type type = shape.type;
    const int64_t query_bytes = shape.many ? 4 : 4 * PAIRS,
                  pair_bytes = shape.many ? VECTOR_BYTES : 4;
    const int64_t first = offset_of(type, values, pair),
                  second = offset_of(type, values, pair + PAIRS);
    vi words[SUMMED_VECTORS];
    UNROLLED_FOR (int64_t at = 0; at < shape.vectors * LANES; at += step_elements(type)) {
        const step_words a = words_of(type, c, first, pair, at),
                         b = words_of(type, c, second, pair + PAIRS, at);
        UNROLLED_FOR (int64_t j = 0; j < 2 * step_vectors(type); j++)
            words[at / LANES + j] = paired(type, a, b, j / 2, j % 2);
    }
    UNROLLED_FOR (int64_t i = 0; i < shape.queries; i++) {
        const vi weight = i32_load_splat(weights + i * query_bytes + pair * pair_bytes);
        UNROLLED_FOR (int64_t j = 0; j < shape.vectors; j++)
            sums[i][j] = start_or_add(starts, sums[i] + j, weight, words[j]);
    }
    forget_loads();
}

INLINE void add_vectors(sums_shape shape, weighted_queries w, const decoding *values, int64_t first,
                        lq_prefetcher *ahead) {
    const int64_t queries = shape.queries, vectors = shape.vectors;
    const int64_t share = pace_of(ahead, shape.type, queries) * vectors * LANES;
    const column c = column_at(shape.type, values, first * LANES, true);
    const uint8_t *weights = as_one_register(w.pairs);
    pair_sums sums[SUMMED_QUERIES][SUMMED_VECTORS];
    look_ahead(ahead, shape.type ? share / PAIRS : share);
    add_pair(shape, weights, values, c, 0, true, sums);
    if (shape.type) {
        for (int64_t pair = 1; pair < PAIRS; pair++) {
            look_ahead(ahead, share / PAIRS);
            add_pair(shape, weights, values, c, pair, false, sums);
        }
    } else {
        UNROLLED_FOR (int64_t pair = 1; pair < PAIRS; pair++)
            add_pair(shape, weights, values, c, pair, false, sums);
    }
    UNROLLED_FOR (int64_t i = 0; i < queries; i++) {
        vf *target = (vf *)(w.sums + i * w.pitch) + first;
        const vf factor = f32_splat(w.factors[i]);
        UNROLLED_FOR (int64_t j = 0; j < vectors; j++) {
            const vf total = i32_to_f32(pair_total(sums[i][j]));
            if (w.is_first)
                target[j] = total * factor;
            else
                target[j] = f32_fma(total, factor, target[j]);
        }
    }
}

/* Takes `queries` at a time, from number `first` of the step until number `end`. */
INLINE void add_rows(bool many, lq_type type, int64_t queries, const lq_query_panel *panel,
                     const lq_attention_step *step, int64_t first, int64_t end,
                     const block_weights *weights, const decoding *values, lq_prefetcher *ahead) {
    const int64_t pitch = sums_pitch(panel->v_size), vectors = 2 * divide_up(panel->v_size, WORDS);
    for (int64_t i = first; i < end; i += queries) {
        const int64_t within = many ? i % LANES : 0;
        const weighted_queries w = {
            (const uint8_t *)weights->pairs + ((i - within) * PAIRS + within) * 4,
            weights->factors + i, panel->sums.values + (step->first + i) * pitch, pitch,
            step->place == 0};
        int64_t at = 0;
        for (; at + SUMMED_VECTORS <= vectors; at += SUMMED_VECTORS)
            add_vectors((sums_shape){many, type, queries, SUMMED_VECTORS}, w, values, at, ahead);
        if (SUMMED_VECTORS > 2 && !type && at < vectors)
            add_vectors((sums_shape){many, type, queries, 2}, w, values, at, ahead);
    }
}

/* Inlined, this would keep the exponential's constants in registers that the sums need. */
OWN_STACK_FRAME void weigh_few(const lq_query_panel *panel, const lq_attention_step *step,
                               const float *scales, block_weights *weights) {
    float finite[BLOCK_ROWS];
    scales = scales_to_weigh(false, panel, step, scales, finite);
    for (int64_t i = 0; i < step->count; i += 4) {
        vi *pairs = weights->pairs + i * (PAIRS / LANES);
        float *factors = weights->factors + i;
        switch (step->count - i) {
        case 1: weigh(false, 1, panel, step->first + i, step->place, scales, pairs, factors); break;
        case 2: weigh(false, 2, panel, step->first + i, step->place, scales, pairs, factors); break;
        case 3: weigh(false, 3, panel, step->first + i, step->place, scales, pairs, factors); break;
        default: weigh(false, 4, panel, step->first + i, step->place, scales, pairs, factors);
        }
    }
}

INLINE void add_few_from(lq_type type, const lq_query_panel *panel, const lq_attention_step *step,
                         const decoding *values, lq_prefetcher *ahead) {
    block_weights weights;
    weigh_few(panel, step, values->scales, &weights);
    const int64_t end = step->count, rest = end / SUMMED_QUERIES * SUMMED_QUERIES;
    add_rows(false, type, SUMMED_QUERIES, panel, step, 0, rest, &weights, values, ahead);
    if (end - rest == 1) add_rows(false, type, 1, panel, step, rest, end, &weights, values, ahead);
    if (end - rest == 2) add_rows(false, type, 2, panel, step, rest, end, &weights, values, ahead);
    if (end - rest == 3) add_rows(false, type, 3, panel, step, rest, end, &weights, values, ahead);
}

#endif
