#include "support/suite.h"

#include <stdlib.h>

effort test_effort(void) {
    const char *name = getenv("LANEQUANT_TEST_EFFORT");
    if (!name || strcmp(name, "normal") == 0) return NORMAL;
    if (strcmp(name, "light") == 0) return LIGHT;
    if (strcmp(name, "full") == 0) return FULL;
    fprintf(stderr, "LANEQUANT_TEST_EFFORT is %s, not light, normal or full\n", name);
    exit(2);
}

int64_t by_effort(int64_t light, int64_t normal, int64_t full) {
    return (int64_t[]){light, normal, full}[test_effort()];
}

/* A test as cmocka runs it: for one operator, if it takes one. */
typedef struct instance {
    const test *test;
    operator_id op;
    char name[80];
} instance;

static const instance *running;

const char *test_name(void) { return running->name; }

static void run_instance(void **state) {
    const instance *i = running = *state;
    /* Seeded by name, so that a test draws the same data when it runs alone. */
    uint64_t hash = test_effort();
    for (const char *letter = i->name; *letter; letter++) hash = hash * 131 + *letter;
    seed(hash);
    if (i->test->run_for)
        i->test->run_for(i->op);
    else if (i->test->run_with)
        i->test->run_with(i->test->data);
    else
        i->test->run();
}

static int finish_instance(void **state) {
    (void)state;
    report_unfinished_check();
    free_scratch();
    return 0;
}

static void print_back_ends(const char *heading, bool tested) {
    printf("%s", heading);
    for (lq_isa isa = LQ_ISA_PORTABLE; lq_isa_name(isa); isa++)
        if (is_tested(isa) == tested) printf(" %s", lq_isa_name(isa));
}

int run_suite(const test *tests, int count, int argc, char **argv) {
    enum { MOST_TESTS = 1024 }; /* cmocka passes over the unused ones */
    static instance instances[MOST_TESTS];
    static struct CMUnitTest units[MOST_TESTS];
    int used = 0;
    for (const test *t = tests; t < tests + count; t++) {
        for (int op = 0; op < (t->run_for ? OPERATORS : 1); op++, used++) {
            if (used == MOST_TESTS) abort();
            instance *i = &instances[used];
            *i = (instance){.test = t, .op = op};
            snprintf(i->name, sizeof i->name, "%s%s%s", t->name, t->run_for ? "/" : "",
                     t->run_for ? operator_name(op) : "");
            units[used] = (struct CMUnitTest){i->name, run_instance, NULL, finish_instance, i};
        }
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    int failures = cmocka_run_group_tests(units, NULL, NULL);
    print_back_ends("Back ends that ran:", true);
    print_back_ends("; skipped:", false);
    printf("\n");
    return failures != 0;
}
