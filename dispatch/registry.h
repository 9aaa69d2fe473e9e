/* Every kernel in the library, and which of them a CPU gets. Each family has lists of its own, so
 * that a linker can drop the families that a program never calls. */
#ifndef LQ_DISPATCH_REGISTRY_H
#define LQ_DISPATCH_REGISTRY_H

#include "dispatch/cpu.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/feedback/feedback.h"
#include "kernels/flat/flat.h"
#include "kernels/gemv/gemv.h"
#include "kernels/products/panels.h"
#include "kernels/search/search.h"

/* A list of these starts with the best, and ends with one that needs nothing. */
typedef struct lq_tier {
    unsigned needs;      /* a set of lq_cpu_feature */
    const void *kernels; /* NULL at the end of a list that only some CPUs have */
} lq_tier;

static inline const void *best_tier(const lq_tier *tier, unsigned features) {
    while (tier->needs & ~features) tier++;
    return tier->kernels;
}

/* An entry of a list, unless this build lacks its back end. */
#if defined(LQ_HAVE_AVX512)
#define ON_AVX512(extensions, kernels) {CPU_AVX512 | (extensions), kernels},
#else
#define ON_AVX512(extensions, kernels)
#endif
#if defined(LQ_HAVE_AVX2)
#define ON_AVX2(extensions, kernels) {CPU_AVX2 | (extensions), kernels},
#else
#define ON_AVX2(extensions, kernels)
#endif
#if defined(LQ_HAVE_NEON)
#define ON_NEON(extensions, kernels) {CPU_NEON | (extensions), kernels},
#else
#define ON_NEON(extensions, kernels)
#endif

/* The entries of each back end without its extensions, which end a list. */
// clang-format off
#define BASE_TIERS(name)            \
    ON_AVX512(0, &name##_avx512)    \
    ON_AVX2(0, &name##_avx2)        \
    ON_NEON(0, &name##_neon)        \
    {0, &name##_portable}
// clang-format on

extern const lq_tier lq_elementwise_tiers[]; /* of lq_kernels */
extern const lq_tier lq_search_tiers[];      /* of lq_search_kernels */
extern const lq_tier lq_feedback_tiers[];    /* of lq_feedback_kernel */
extern const lq_tier lq_flat_tiers[];        /* of lq_flat_kernel */
extern const lq_tier lq_flat_pair_tiers[];   /* of lq_flat_pair_kernel, or NULL */
extern const lq_tier lq_panel_tiers[];       /* of lq_panel_kernels */
/* Of arrays of lq_microkernel. The last may give NULL. */
extern const lq_tier lq_integer_tiers[], lq_float_tiers[], lq_bf16_pair_tiers[];
/* Of lq_gemv_kernel. The last may give NULL. */
extern const lq_tier lq_gemv_integer_tiers[], lq_gemv_float_tiers[], lq_gemv_bf16_tiers[];

#endif
