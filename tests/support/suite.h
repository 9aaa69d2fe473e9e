/* What every suite uses: cmocka, the list of back ends, and the checks of a call. */
#ifndef TESTS_SUITE_H
#define TESTS_SUITE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <float.h>
#include <math.h>
#include <stdio.h>

#include "reference/reference.h"
#include "support/host.h"
#include "support/random.h"
#include "support/stage.h"

typedef struct test {
    const char *name;
    void (*run)(void);
    void (*run_for)(operator_id);
} test;

#define TEST(function) {#function, function, NULL}
#define TEST_EACH_OPERATOR(function) {#function, NULL, function}

/* Defines main, whose optional argument is a pattern of test names such as 'strides/block_*'. */
#define SUITE(...)                                         \
    int main(int argc, char **argv) {                      \
        static const test tests[] = {__VA_ARGS__};         \
        return run_suite(tests, COUNT(tests), argc, argv); \
    }
int run_suite(const test *tests, int count, int argc, char **argv);

/* One of three amounts, as LANEQUANT_TEST_EFFORT says: light, normal (the default) or full. */
int64_t by_effort(int64_t light, int64_t normal, int64_t full);

/* The available back end after `isa`, or LQ_ISA_AUTO after the last. */
lq_isa next_back_end(lq_isa isa);
#define FOR_EACH_BACK_END(isa) \
    for (lq_isa isa = next_back_end(LQ_ISA_AUTO); isa; (isa) = next_back_end(isa))

typedef struct conditions {
    layout layout;
    host host;
    int64_t least_tasks; /* that the work must be split into */
} conditions;

#define PLAINLY ((conditions){.least_tasks = 0})

/* On every back end, the call must give the reference's outputs and change nothing else. Sums that
 * may differ between back ends must be within their bound, and equal to those of a plain call. */
void check(const call *c, conditions how);

/* The same, with the outputs that `c` already holds in place of the reference's. `shapes` is `c`,
 * or a call with larger tensors, which then repeat those of `c`. */
void check_outputs(const call *c, const call *shapes, conditions how);

/* Calls with the tensors as they are, and with buffers in scratch memory. */
void invoke_plainly(const call *c, lq_isa isa);

/* Prints the call and fails the test. */
#define FAIL_CALL(c, ...) \
    (print_call(c), fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), fail_test())
_Noreturn void fail_test(void);

#endif
