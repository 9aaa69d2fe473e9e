/* The names that a call can report. This file alone refers to every family of kernels. */
#include "dispatch/attention/call.h"

/* Counts through names until it has passed `index` of them. */
typedef struct {
    int index;
    const char *found;
} search;

static void offer(search *s, const char *name) {
    if (!name || s->index < 0) return;
    if (s->index-- == 0) s->found = name;
}

static void offer_microkernels(search *s, const lq_microkernel *kernel) {
    for (; kernel && kernel->form; kernel++) {
        offer(s, kernel->one_row.name);
        offer(s, kernel->direct.name);
        offer(s, kernel->expanded.name);
    }
}

static void offer_gemv(search *s, const lq_gemv_kernel *kernel) {
    if (kernel) offer(s, kernel->name);
}

const char *lq_kernel_name(lq_isa isa, int index) {
    lq_context context = LQ_CONTEXT_DEFAULTS;
    lq_runner runner;
    context.isa = isa;
    if (lq_resolve_context(&context, &runner, NULL)) return NULL;

    const unsigned features = runner.features;
    const lq_search_kernels *scale_search = best_tier(lq_search_tiers, features);
    const lq_flat_kernel *flat = best_tier(lq_flat_tiers, features);
    const lq_flat_pair_kernel *flat_pairs = best_tier(lq_flat_pair_tiers, features);
    search s = {index, NULL};
    offer(&s, runner.kernels->name);
    offer(&s, scale_search->name);
    offer(&s, flat->name);
    offer(&s, flat_pairs ? flat_pairs->name : NULL);
    offer_gemv(&s, best_tier(lq_gemv_integer_tiers, features));
    offer_gemv(&s, best_tier(lq_gemv_float_tiers, features));
    offer_gemv(&s, best_tier(lq_gemv_bf16_tiers, features));
    offer_microkernels(&s, best_tier(lq_integer_tiers, features));
    offer_microkernels(&s, best_tier(lq_float_tiers, features));
    offer_microkernels(&s, best_tier(lq_bf16_pair_tiers, features));
    const lq_attention_kernel *attention = best_tier(lq_attention_tiers, features);
    offer(&s, attention->few.name);
    offer(&s, attention->many.name);
    const lq_direct_kernel *direct = best_tier(lq_direct_tiers, features);
    offer(&s, direct ? direct->name : NULL);
    const lq_feedback_kernel *feedback = best_tier(lq_feedback_tiers, features);
    offer(&s, feedback->name);
    return s.found;
}
