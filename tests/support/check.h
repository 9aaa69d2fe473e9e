/* Holds the library's outputs to the reference, on each back end. */
#ifndef TESTS_CHECK_H
#define TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>

#include "support/host.h"
#include "support/stage.h"

/* Whether the CPU has the back end, and LANEQUANT_TEST_ONLY is unset or lists it. */
bool is_tested(lq_isa isa);

/* The tested back end after `isa`, or LQ_ISA_AUTO after the last. */
lq_isa next_back_end(lq_isa isa);
#define FOR_EACH_BACK_END(isa) \
    for (lq_isa isa = next_back_end(LQ_ISA_AUTO); isa; (isa) = next_back_end(isa))

/* The circumstances that a call is checked in. */
typedef struct conditions {
    layout layout;
    host host;
    int64_t least_tasks; /* the work must be split into at least this many */
    lq_isa only_on;      /* LQ_ISA_AUTO is every back end */
} conditions;

#define PLAINLY ((conditions){.least_tasks = 0})

/* On every back end, the call must give the reference's outputs, change nothing else, and keep to
 * the limit on its stack. Sums that may differ between back ends must be within their bound, and
 * equal to those of a plain call. A search must keep its rules, and give the portable back end's
 * outputs. Afterwards `c` holds the outputs. */
void check(const call *c, conditions how);

/* `check` on a random number of threads. It then frees the scratch memory, and with it the call. */
void check_threaded(call c);

/* Like `check`, but the expected outputs are those that `c` already holds. The call that is made has
 * the shapes of `shapes`. That is `c` itself, or a larger call, whose tensors then repeat c's. */
void check_outputs(const call *c, const call *shapes, conditions how);

/* Calls with the tensors as they are, and returns the name of the kernel if there is one. */
const char *invoke_plainly(const call *c, lq_isa isa);

/* Says what was being checked when a test failed or crashed. */
void report_unfinished_check(void);

/* Prints the call and fails the test. */
#define FAIL_CALL(c, ...) \
    (print_call(c), fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), fail_test())
_Noreturn void fail_test(void);

/* Whether the text has the first `length` letters of `word`, as a whole word. */
bool has_word(const char *text, const char *word, size_t length);

#endif
