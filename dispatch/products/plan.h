/* The choices that a product makes: its microkernel, and how it is cut to fit the caches. */
#ifndef LQ_DISPATCH_PRODUCTS_PLAN_H
#define LQ_DISPATCH_PRODUCTS_PLAN_H

#include "dispatch/products/operand.h"
#include "dispatch/workspace.h"

enum {
    MC = 256,                 /* prepared rows that pass by a panel together, at most */
    MOST_KC = 1024,           /* columns in one call of a microkernel */
    MOST_COLS_TOGETHER = 512, /* in an integer microkernel's runs_together; no KC is less */
    EXPANDED_BYTES = 16 << 10
};

typedef struct lq_plan {
    const lq_kernels *elementwise;
    const lq_panel_kernels *panels;
    const lq_microkernel *microkernel;
    lq_type weights; /* that the panels hold */
    lq_operand_form form;
    bool has_heads;         /* which the caller sets, from the panels' layout */
    bool fans;              /* as in lq_microkernel_call */
    int run, runs_together; /* as in lq_microkernel_call */
    int planes;             /* prepared rows for each row of x: 2 if it is `precise`, else 1 */
    int64_t x_stride;       /* between prepared rows, in bytes */
} lq_plan;

/* How this type of weights is packed. */
lq_operand_form lq_form_for(const lq_runner *runner, lq_type weights);

/* Plans a product of x and `cols` columns of w. Its panels hold `packed`, which is w's own type
 * unless w is decoded first. `rows` is the most rows of x that meet one matrix. If x has no data,
 * the plan is the one that needs most room. */
lq_plan lq_plan_product(const lq_runner *runner, const lq_operand *x, const lq_operand *w,
                        lq_type packed, int64_t rows, int64_t cols, bool precise);

/* A stride of an odd number of lines keeps a strip's rows out of each other's cache sets. */
static inline int64_t odd_lines(int64_t bytes) {
    return (divide_up(bytes, CACHE_LINE) | 1) * CACHE_LINE;
}

static inline int64_t prepared_stride(const lq_plan *plan, int64_t cols) {
    return odd_lines(divide_up(cols, plan->run) * run_bytes(plan->run, plan->form.value_bytes));
}

/* The plan for the few rows that lq_matmul multiplies without packing. */
typedef struct lq_gemv_plan {
    const lq_kernels *elementwise;
    const lq_panel_kernels *panels;
    const lq_gemv_kernel *kernel; /* NULL if w's scales change too often for any */
    lq_gemv_form form;
    int run;
} lq_gemv_plan;

/* The prepared rows that meet one matrix stay in the level-2 cache. */
enum { MOST_GEMV_A_BYTES = 576 << 10 };

/* If a has no data, the plan suits any values. */
lq_gemv_plan lq_plan_gemv(const lq_runner *runner, const lq_operand *a, const lq_operand *w);

/* What lq_matmul's panels hold. Unlike lq_linear, it never quantises a. */
lq_type lq_plan_packed_type(const lq_operand *a, const lq_operand *w);

/* How some prepared rows are multiplied. None of this changes a result. */
typedef struct lq_schedule {
    const lq_variant *variant;
    bool expands;     /* the codes are decoded once, for all rows */
    bool streams;     /* each weight is used once, as it comes from memory */
    bool reads_heads; /* the microkernel widens them itself */
    int64_t kc;       /* columns at a time */
    int64_t panels;   /* that take turns, kc columns each, while those columns of x are in cache */
} lq_schedule;

lq_schedule lq_plan_schedule(const lq_plan *plan, int64_t rows);

/* Tells a caller who asked which variant multiplies this many rows of x. */
static inline void lq_report_variant(const lq_runner *runner, const lq_plan *plan, int64_t rows) {
    if (runner->kernel_name)
        lq_report_kernel(runner, lq_plan_schedule(plan, rows * plan->planes).variant->name);
}

#endif
