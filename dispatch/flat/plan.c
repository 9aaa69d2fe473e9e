#include "dispatch/flat/plan.h"

const lq_flat_kernel *lq_flat_kernel_for(const lq_runner *runner) {
#if defined(LQ_HAVE_X86)
    if (runner->features & CPU_AVX512) return &lq_flat_avx512;
    if (runner->features & CPU_AVX2) return &lq_flat_avx2;
#elif defined(LQ_HAVE_NEON)
    if (runner->features & CPU_NEON) return &lq_flat_neon;
#endif
    (void)runner;
    return &lq_flat_portable;
}

const lq_flat_pair_kernel *lq_flat_pair_kernel_for(const lq_runner *runner) {
#if defined(LQ_HAVE_X86)
    if (runner->features & CPU_FAST_BF16) return &lq_flat_pairs_avx512;
#endif
    (void)runner;
    return NULL;
}

lq_flat_plan lq_plan_flat(const lq_runner *runner, int64_t n, bool is_bf16) {
    const lq_flat_kernel *kernel = lq_flat_kernel_for(runner);
    lq_flat_plan plan = {.kernel = kernel,
                         .pairs = is_bf16 ? lq_flat_pair_kernel_for(runner) : NULL,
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
