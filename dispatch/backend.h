/* The choice of back end. */
#ifndef LQ_DISPATCH_BACKEND_H
#define LQ_DISPATCH_BACKEND_H

#include "dispatch/registry.h"

/* A context, checked and resolved. */
typedef struct lq_runner {
    lq_isa isa;                /* never LQ_ISA_AUTO */
    unsigned features;         /* the set of lq_cpu_feature that it may use */
    const lq_kernels *kernels; /* the elementwise ones */
    int threads;               /* 1 without a parallel_for */
    lq_parallel_for *parallel_for;
    void *pool;
    const char **kernel_name; /* or NULL */
} lq_runner;

lq_status lq_resolve_context(const lq_context *context, lq_runner *runner, lq_error *error);

/* Tells a caller who asked which kernel the call uses. */
static inline void lq_report_kernel(const lq_runner *runner, const char *name) {
    if (runner->kernel_name) *runner->kernel_name = name;
}

#endif
