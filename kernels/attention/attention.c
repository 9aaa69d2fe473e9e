/* One tier's kernels for attention, in both layouts of the scores. */
#include "kernels/attention/epilogue.h"
#include "kernels/attention/masks.h"
#include "kernels/attention/scores.h"
#include "kernels/attention/values.h"

#define DEFINE_LOOPS(layout, many)                                                             \
    static void prepare_##layout(lq_integer_rows *queries, int64_t count, int64_t size,        \
                                 float scale) {                                                \
        prepare_queries(many, queries, count, size, scale);                                    \
    }                                                                                          \
    static void cap_##layout(const lq_query_panel *panel, lq_attention_step step, float cap) { \
        cap_scores(many, panel, step, cap);                                                    \
    }                                                                                          \
    static void start_##layout(const lq_query_panel *panel, int64_t places) {                  \
        start_sums(many, panel, places);                                                       \
    }                                                                                          \
    static void add_##layout(const lq_query_panel *panel, lq_attention_step step,              \
                             const lq_integer_rows *values, lq_prefetcher *ahead) {            \
        add_values(many, panel, step, values, ahead);                                          \
    }                                                                                          \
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
    .most_few = 12,
    .many = LOOPS(many),
    .classify = classify_mask,
    .merge = merge_sums,
    .write = write_rows,
};
