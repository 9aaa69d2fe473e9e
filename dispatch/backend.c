#include "dispatch/backend.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "dispatch/check.h"

/* Within an architecture, each back end is better than those before it. */
static const struct {
    char name[12];
    unsigned needs, extensions;
} backends[] = {
    [LQ_ISA_AUTO] = {"auto", 0, 0},
    [LQ_ISA_PORTABLE] = {"portable", 0, 0},
    [LQ_ISA_AVX2_BASE] = {"avx2-base", CPU_AVX2, 0},
    [LQ_ISA_AVX2] = {"avx2", CPU_AVX2, CPU_AVX_VNNI},
    [LQ_ISA_AVX512_BASE] = {"avx512-base", CPU_AVX512, 0},
    [LQ_ISA_AVX512] = {"avx512", CPU_AVX512,
                       CPU_AVX512_VBMI | CPU_AVX512_VNNI | CPU_AVX512_BF16 | CPU_FAST_BF16},
    [LQ_ISA_NEON_BASE] = {"neon-base", CPU_NEON, 0},
    [LQ_ISA_NEON] = {"neon", CPU_NEON, CPU_NEON_DOTPROD | CPU_NEON_I8MM},
};

enum { ISA_COUNT = sizeof backends / sizeof *backends };

static bool is_isa(lq_isa isa) { return (unsigned)isa < ISA_COUNT; }

const char *lq_isa_name(lq_isa isa) { return is_isa(isa) ? backends[isa].name : NULL; }

bool lq_isa_from_name(const char *name, lq_isa *isa) {
    for (int i = 0; name && isa && i < ISA_COUNT; i++) {
        if (strcmp(name, backends[i].name) == 0) {
            *isa = (lq_isa)i;
            return true;
        }
    }
    return false;
}

bool lq_isa_available(lq_isa isa) {
    return is_isa(isa) && !(backends[isa].needs & ~lq_cpu_features());
}

const char *lq_isa_extensions(lq_isa isa) {
    static const char avx512[][15] = {"",     "vbmi",      "vnni",      "vbmi vnni",
                                      "bf16", "vbmi bf16", "vnni bf16", "vbmi vnni bf16"};
    const unsigned used = lq_isa_available(isa) ? backends[isa].extensions & lq_cpu_features() : 0;
    if (used == CPU_AVX_VNNI) return "avx-vnni";
    if (used & CPU_NEON_DOTPROD) return used & CPU_NEON_I8MM ? "dotprod i8mm" : "dotprod";
    return avx512[used / CPU_AVX512_VBMI % 8]; /* the three that have names are adjacent bits */
}

/* The best back end that LANEQUANT_ISA allows, or ISA_COUNT if it names none. */
static int choose_automatically(void) {
    const char *name = getenv("LANEQUANT_ISA");
    lq_isa cap = LQ_ISA_AUTO;
    if (name && *name && !lq_isa_from_name(name, &cap)) return ISA_COUNT;
    int isa = cap ? (int)cap : ISA_COUNT - 1;
    while (!lq_isa_available((lq_isa)isa)) {
        /* A cap for Arm says nothing of x86's back ends, so it leaves only the portable one. */
        isa = cap && isa == LQ_ISA_NEON_BASE ? LQ_ISA_PORTABLE : isa - 1;
    }
    return isa;
}

static lq_status automatic_isa(lq_isa *isa, lq_error *error) {
    static atomic_int cache;
    int chosen = atomic_load_explicit(&cache, memory_order_relaxed);
    if (!chosen) {
        chosen = choose_automatically();
        atomic_store_explicit(&cache, chosen, memory_order_relaxed);
    }
    if (chosen == ISA_COUNT)
        return lq_fail(error, LQ_BAD_ISA,
                       "LANEQUANT_ISA names no back end; use portable, avx2, avx512 or neon, or "
                       "one of the last three with -base");
    *isa = (lq_isa)chosen;
    return LQ_OK;
}

lq_status lq_resolve_context(const lq_context *context, lq_runner *runner, lq_error *error) {
    lq_context c = LQ_CONTEXT_DEFAULTS;
    LQ_TRY(lq_read_struct("context", context, offsetof(lq_context, kernel_name), &c, error));
    if (c.threads < 1)
        return lq_fail(error, LQ_BAD_VALUE, "threads is %d; it must be at least 1", (int)c.threads);

    lq_isa isa = c.isa;
    if (!is_isa(isa))
        return lq_fail(error, LQ_BAD_ISA, "isa is %d, which is no back end", (int)isa);
    if (isa == LQ_ISA_AUTO) LQ_TRY(automatic_isa(&isa, error));
    if (!lq_isa_available(isa))
        return lq_fail(error, LQ_BAD_ISA, "isa is %s, which this CPU or this build can't run",
                       lq_isa_name(isa));

    runner->isa = isa;
    runner->features = (backends[isa].needs | backends[isa].extensions) & lq_cpu_features();
    runner->kernels = best_tier(lq_elementwise_tiers, runner->features);
    runner->threads = c.parallel_for ? c.threads : 1;
    runner->parallel_for = c.parallel_for;
    runner->pool = c.pool;
    runner->kernel_name = c.kernel_name;
    return LQ_OK;
}

lq_status lq_isa_in_use(const lq_context *context, lq_isa *isa, lq_error *error) {
    lq_runner runner;
    LQ_TRY(lq_check_pointer("isa", isa, error));
    LQ_TRY(lq_resolve_context(context, &runner, error));
    *isa = runner.isa;
    return LQ_OK;
}
