#include "dispatch/products/plan.h"

static const lq_microkernel *find(const lq_tier *tiers, const lq_runner *runner, lq_type weights) {
    const lq_codes codes = codes_of(weights);
    for (const lq_microkernel *k = best_tier(tiers, runner->features); k && k->form; k++)
        if (codes ? k->codes == codes : k->floats == weights) return k;
    return NULL;
}

static const lq_microkernel *microkernel_for(const lq_runner *runner, lq_type weights) {
    return find(codes_of(weights) ? lq_integer_tiers : lq_float_tiers, runner, weights);
}

lq_operand_form lq_form_for(const lq_runner *runner, lq_type weights) {
    return microkernel_for(runner, weights)->form(weights);
}

static bool suits_bf16_pairs(bool (*suits)(const lq_tile *), const lq_operand *x) {
    const lq_tile tile = {
        .x = x->values.data, .rows = x->rows, .cols = x->cols, .x_stride = x->values.stride};
    return x->values.type == LQ_BF16 && tile.x && suits(&tile);
}

/* Codes are exact in bf16, and so are their products. */
static const lq_microkernel *find_bf16_pairs(const lq_runner *runner, const lq_operand *x,
                                             const lq_operand *w, lq_type packed, int64_t rows) {
    enum { LEAST_ROWS = 5 }; /* fewer are bound by decoding the weights */
    if (rows < LEAST_ROWS || is_float(w->values.type) || !x->values.data) return NULL;
    const lq_microkernel *pairs = find(lq_bf16_pair_tiers, runner, packed);
    if (!pairs) return NULL;
    if (!is_float(x->values.type)) return changes_only_at(SHORT_RUN, x) ? pairs : NULL;
    return suits_bf16_pairs(pairs->suits, x) ? pairs : NULL;
}

lq_plan lq_plan_product(const lq_runner *runner, const lq_operand *x, const lq_operand *w,
                        lq_type packed, int64_t rows, int64_t cols, bool precise) {
    const lq_microkernel *kernel = find_bf16_pairs(runner, x, w, packed, rows);
    if (!kernel) kernel = microkernel_for(runner, packed);
    const bool has_two_planes = precise && kernel->codes && is_float(x->values.type);
    lq_plan plan = {.elementwise = runner->kernels,
                    .panels = best_tier(lq_panel_tiers, runner->features),
                    .microkernel = kernel,
                    .weights = packed,
                    .form = kernel->form(packed),
                    .fans = has_fast_fans(),
                    .run = kernel->codes ? LONG_RUN : LONGEST_FLOAT_RUN,
                    .planes = has_two_planes ? 2 : 1};
    /* Take the longest run in which no scale changes. Scales that change within even the shortest
     * don't count, because they are applied beforehand. */
    const bool x_counts = changes_only_at(SHORT_RUN, x), w_counts = packed != LQ_F32;
    while ((x_counts && !changes_only_at(plan.run, x)) ||
           (w_counts && !changes_only_at(plan.run, w)))
        plan.run /= 2;
    int together = kernel->codes && !is_gguf(packed) ? MOST_COLS_TOGETHER : plan.run;
    while (together > plan.run && !(blocks_end_at(together, w) && blocks_end_at(together, x)))
        together /= 2;
    plan.runs_together = together / plan.run;
    plan.x_stride = prepared_stride(&plan, cols);
    return plan;
}

lq_gemv_plan lq_plan_gemv(const lq_runner *runner, const lq_operand *a, const lq_operand *w) {
    const lq_type type = w->values.type;
    lq_gemv_plan plan = {runner->kernels, best_tier(lq_panel_tiers, runner->features),
                         .kernel = best_tier(lq_gemv_integer_tiers, runner->features)};
    if (is_integer(a->values.type) && is_integer(type)) {
        plan.form = plan.kernel->form_for(type);
        const int shortest = (int)max_i64(plan.form.order.step, GEMV_FLOAT_RUN);
        for (plan.run = plan.form.longest_run; plan.run >= shortest; plan.run /= 2)
            if (changes_only_at(plan.run, a) && changes_only_at(plan.run, w)) return plan;
    }
    if (!changes_only_at(GEMV_FLOAT_RUN, w)) return (lq_gemv_plan){0};
    plan.kernel = best_tier(lq_gemv_bf16_tiers, runner->features);
    if (!plan.kernel || type == LQ_INT8 || !suits_bf16_pairs(plan.kernel->suits, a))
        plan.kernel = best_tier(lq_gemv_float_tiers, runner->features);
    plan.form = plan.kernel->form_for(type);
    plan.run = GEMV_FLOAT_RUN;
    return plan;
}

lq_type lq_plan_packed_type(const lq_operand *a, const lq_operand *w) {
    if (!changes_only_at(SHORT_RUN, w)) return LQ_F32;
    const bool has_integers = codes_of(a->values.type) && changes_only_at(SHORT_RUN, a);
    return codes_of(w->values.type) && !has_integers ? LQ_BF16 : w->values.type;
}

lq_schedule lq_plan_schedule(const lq_plan *plan, int64_t rows) {
    enum { X_IN_CACHE = 256 << 10 };
    const lq_microkernel *kernel = plan->microkernel;
    const int nr = plan->panels->nr;
    lq_schedule b = {&kernel->direct, .expands = kernel->expand && rows >= kernel->expand_from};
    b.streams = !b.expands && rows <= STREAMING_ROWS;
    b.reads_heads =
        !b.expands && plan->has_heads && plan->runs_together == 1 && kernel->usual_runs & plan->run;
    if (b.expands) b.variant = &kernel->expanded;
    if (b.reads_heads && rows == 1) b.variant = &kernel->one_row;

    /* The weights that several strips use must stay in the level-1 cache. */
    const int64_t column_bytes = b.expands ? nr * kernel->expanded_bytes : nr * plan->form.bits / 8;
    b.kc = min_i64(EXPANDED_BYTES / column_bytes, MOST_KC);
    if (b.reads_heads) b.kc -= b.kc % STRETCH;
    if (b.streams) b.kc = MOST_KC;
    if (plan->has_heads && !b.reads_heads && !b.expands) b.kc = STRETCH;
    b.panels = rows * plan->x_stride <= X_IN_CACHE ? 1 : NC / nr;
    return b;
}
