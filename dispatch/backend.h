/* The choice of back end. */
#ifndef LQ_DISPATCH_BACKEND_H
#define LQ_DISPATCH_BACKEND_H

#include "dispatch/cpu.h"
#include "kernels/table.h"

/* A context, checked and resolved. */
typedef struct lq_runner {
    lq_isa isa;        /* never LQ_ISA_AUTO */
    unsigned features; /* the lq_cpu_feature that it may use */
    const lq_kernels *kernels;
    int threads; /* 1 without a parallel_for */
    lq_parallel_for *parallel_for;
    void *pool;
} lq_runner;

lq_status lq_resolve_context(const lq_context *context, lq_runner *runner, lq_error *error);

/* How an operator starts: lq_resolve_context, and a check of its options' struct_size. */
lq_status lq_begin(const lq_context *context, size_t options_size, size_t expected_size,
                   lq_runner *runner, lq_error *error);

#endif
