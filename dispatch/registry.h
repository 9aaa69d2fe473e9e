/* Every kernel in the library, and which of them a CPU gets. */
#ifndef LQ_DISPATCH_REGISTRY_H
#define LQ_DISPATCH_REGISTRY_H

#include "kernels/elementwise/elementwise.h"
#include "kernels/flat/flat.h"
#include "kernels/gemv/gemv.h"
#include "kernels/products/products.h"
#include "kernels/search/search.h"

typedef struct lq_registry {
    const lq_kernels *elementwise;
    const lq_search_kernels *search;
    const lq_flat_kernel *flat;
    const lq_flat_pair_kernel *flat_pairs; /* or NULL */
    const lq_panel_kernels *panels;
    const lq_microkernel *integer, *floats;
    const lq_gemv_kernel *gemv_integer, *gemv_float;

    /* These multiply pairs of bf16, and may be NULL. */
    const lq_microkernel *bf16_pairs;
    const lq_gemv_kernel *gemv_bf16;
    bool (*suits_bf16_pairs)(const lq_tile *x);
} lq_registry;

/* Fills in the best kernels for a set of lq_cpu_feature. */
void lq_choose_kernels(unsigned features, lq_registry *r);

/* The names of those that a call can report. NULL past the last. */
const char *lq_registered_name(const lq_registry *r, int index);

#endif
