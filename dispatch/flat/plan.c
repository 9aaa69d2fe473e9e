#include "dispatch/flat/plan.h"

lq_flat_plan lq_plan_flat(const lq_runner *runner, int64_t n, bool is_bf16) {
    const lq_flat_kernel *kernel = best_tier(lq_flat_tiers, runner->features);
    lq_flat_plan plan = {.kernel = kernel,
                         .pairs = is_bf16 ? best_tier(lq_flat_pair_tiers, runner->features) : NULL,
                         .panel_count = (int)divide_up(n, kernel->nr)};
    /* As few panels as possible, with widths as even as possible. */
    const int vectors = (int)divide_up(n, kernel->lanes);
    for (int i = 0, col = 0, end; i < plan.panel_count; i++, col = end) {
        end = vectors * (i + 1) / plan.panel_count * kernel->lanes;
        plan.panels[i] = (lq_flat_panel){(int16_t)col, (int16_t)(min_i64(end, n) - col),
                                         (int16_t)((end - col) * ENTRY_BYTES)};
    }
    return plan;
}
