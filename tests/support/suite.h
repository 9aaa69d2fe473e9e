/* Makes a program of a list of tests. A suite needs no other header. */
#ifndef TESTS_SUITE_H
#define TESTS_SUITE_H

#include <float.h>
#include <math.h>

#include "reference/reference.h"
#include "support/check.h"
#include "support/random.h"
#include "support/random_calls.h"
#include "support/system.h"

typedef struct test {
    const char *name;
    /* A test has one of these three. */
    void (*run)(void);
    void (*run_for)(operator_id); /* runs once for each operator */
    void (*run_with)(void *data); /* for tests that a suite lists as it starts */
    void *data;
} test;

#define TEST(function) {.name = #function, .run = (function)}
#define TEST_EACH_OPERATOR(function) {.name = #function, .run_for = (function)}

/* Defines main, whose optional argument is a pattern of test names such as 'strides/block_*'. */
#define SUITE(...)                                         \
    int main(int argc, char **argv) {                      \
        static const test tests[] = {__VA_ARGS__};         \
        return run_suite(tests, COUNT(tests), argc, argv); \
    }
int run_suite(const test *tests, int count, int argc, char **argv);

/* The name of the test that is running. */
const char *test_name(void);

/* How much to try, as LANEQUANT_TEST_EFFORT says. The default is NORMAL. */
typedef enum effort { LIGHT, NORMAL, FULL } effort;
effort test_effort(void);

/* The amount for this run's effort. */
int64_t by_effort(int64_t light, int64_t normal, int64_t full);

#endif
