/* One tier's kernels for attention, in both layouts of the scores. */
#include "kernels/attention/epilogue.h"
#include "kernels/attention/masks.h"
#include "kernels/attention/queries.h"
#include "kernels/attention/scores.h"
#include "kernels/attention/values.h"

static void score_few(const lq_query_panel *panel, const lq_attention_step *step,
                      const lq_integer_rows *keys, lq_prefetcher *ahead) {
    const decoding d = already_decoded(keys, panel->k_size);
    score_few_from(LQ_NO_TYPE, panel, step, &d, ahead);
}

static void add_few(const lq_query_panel *panel, const lq_attention_step *step,
                    const lq_integer_rows *values, lq_prefetcher *ahead) {
    const decoding d = already_decoded(values, panel->v_size);
    add_few_from(LQ_NO_TYPE, panel, step, &d, ahead);
}

/* It isn't inlined, for the same reason as weigh_few. */
OWN_STACK_FRAME void weigh_many(const lq_query_panel *panel, const lq_attention_step *step,
                                const float *scales, block_weights *weights) {
    float finite[BLOCK_ROWS];
    scales = scales_to_weigh(true, panel, step, scales, finite);
    for (int64_t i = 0; i < step->count; i += LANES)
        weigh(true, 1, panel, i, step->place, scales, weights->pairs + i * PAIRS / LANES,
              weights->factors + i);
}

static void add_many(const lq_query_panel *panel, const lq_attention_step *step,
                     const lq_integer_rows *values, lq_prefetcher *ahead) {
    const decoding d = already_decoded(values, panel->v_size);
    block_weights weights;
    weigh_many(panel, step, values->scales, &weights);
    add_rows(true, LQ_NO_TYPE, SUMMED_QUERIES, panel, step, 0, step->count, &weights, &d, ahead);
}

#define DEFINE_LOOPS(layout, many)                                                       \
    static void prepare_##layout(lq_integer_rows *queries, int64_t count, int64_t size,  \
                                 float scale) {                                          \
        prepare_queries(many, queries, count, size, scale);                              \
    }                                                                                    \
    static void cap_##layout(const lq_query_panel *panel, const lq_attention_step *step, \
                             float cap) {                                                \
        cap_scores(many, panel, step, cap);                                              \
    }                                                                                    \
    static void start_##layout(const lq_query_panel *panel, int64_t places) {            \
        start_sums(many, panel, places);                                                 \
    }                                                                                    \
    static void finish_##layout(const lq_query_panel *panel) { finish_sums(many, panel); }

#define LOOPS(layout)                  \
    {"attention_" #layout "_" LQ_TIER, \
     prepare_##layout,                 \
     score_##layout,                   \
     cap_##layout,                     \
     mask_##layout,                    \
     start_##layout,                   \
     add_##layout,                     \
     finish_##layout}

DEFINE_LOOPS(few, false)
DEFINE_LOOPS(many, true)

const lq_attention_kernel LQ_DESCRIPTORS = {
    .few = LOOPS(few),
    .many = LOOPS(many),
    .classify = classify_mask,
    .merge = merge_sums,
    .write = write_rows,
};
