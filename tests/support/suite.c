#include "support/suite.h"

#include <inttypes.h>
#include <stdlib.h>

int64_t by_effort(int64_t light, int64_t normal, int64_t full) {
    const char *effort = getenv("LANEQUANT_TEST_EFFORT");
    if (!effort || strcmp(effort, "normal") == 0) return normal;
    if (strcmp(effort, "light") == 0) return light;
    if (strcmp(effort, "full") == 0) return full;
    fprintf(stderr, "LANEQUANT_TEST_EFFORT is %s, not light, normal or full\n", effort);
    exit(2);
}

lq_isa next_back_end(lq_isa isa) {
    while (lq_isa_name(++isa))
        if (lq_isa_available(isa)) return isa;
    return LQ_ISA_AUTO;
}

void fail_test(void) {
    fail();
    abort(); /* not reached, but cmocka doesn't declare that */
}

/* ---- Checking a call ----------------------------------------------------------------------- */

/* What is being checked, for the report after a failure or a crash. */
static struct {
    bool active;
    call call;
    lq_isa isa;
    conditions how;
} current;

static void report_current(void) {
    const layout *l = &current.how.layout;
    const host *h = &current.how.host;
    print_call(&current.call);
    fprintf(stderr,
            "on %s, after_guard=%d shifted=0x%X shift=%d schedule=%d threads=%d fp_mode=%d\n",
            lq_isa_name(current.isa), l->after_guard, l->shifted, l->shift, h->schedule, h->threads,
            h->mode);
}

static void check_on(lq_isa isa, const call *c, const call *shapes, conditions how) {
    lq_context context = context_of(how.host, isa);
    call staged = stage(shapes, c, how.layout, &context);
    current.active = true;
    current.call = staged;
    current.isa = isa;
    current.how = how;
    outcome result = invoke_from(how.host, isa, &staged);
    if (result.status) fail_msg("refused: %s", result.error.message);
    assert_false(result.changed_mode);
    assert_in_range(result.most_tasks, how.least_tasks, INT64_MAX);
    for (int s = SLOTS - 1; s >= 0; s--) assert_true(staged_holds(&staged, s, &c->t[s]));
    assert_true(buffers_are_intact(&staged));
    current.active = false;
}

void check_outputs(const call *c, const call *shapes, conditions how) {
    FOR_EACH_BACK_END (isa) check_on(isa, c, shapes, how);
}

void invoke_plainly(const call *c, lq_isa isa) {
    lq_context context = context_of((host){NO_POOL, 1, USUAL_MODE}, isa);
    call plain = *c;
    plain.workspace.size = workspace_size(c, &context);
    plain.workspace.data = malloc(plain.workspace.size);
    plain.packed.size = packed_size(c);
    plain.packed.data = scratch((int64_t)plain.packed.size);
    lq_error error;
    lq_status status = invoke(&plain, &context, &error);
    free(plain.workspace.data);
    if (status) FAIL_CALL(c, "refused on %s: %s", lq_isa_name(isa), error.message);
}

/* Takes the expected outputs from the back end's own sums, once those are within the bound. */
static void adopt_sums(const call *c, lq_isa isa, const exact_sum *exact) {
    call sums = *c;
    if (is_flat(c->op)) {
        sums.op = FLAT_TRANSFORM;
        add_outputs(&sums, LQ_F32);
    }
    invoke_plainly(&sums, isa);
    const lq_tensor *y = &sums.t[Y];
    for (int64_t i = 0, count = count_of(y); i < count; i++)
        if (!is_within_bound(c, exact[i], get(y, i)))
            FAIL_CALL(&sums, "on %s, sum %" PRId64 " is %.9g, too far from %.9g", lq_isa_name(isa),
                      i, get(y, i), exact[i].value);
    if (is_flat(c->op)) finish_flat(c, y);
}

void check(const call *c, conditions how) {
    const exact_sum *exact = is_flat(c->op) || c->op == MATMUL ? exact_sums(c) : NULL;
    bool has_reference = false;
    FOR_EACH_BACK_END (isa) {
        if (c->op == MATMUL || (is_flat(c->op) && isa == LQ_ISA_PORTABLE)) {
            adopt_sums(c, isa, exact);
        } else if (!has_reference) {
            compute_reference(c);
            has_reference = true;
        }
        check_on(isa, c, c, how);
    }
}

/* ---- Running a suite ----------------------------------------------------------------------- */

typedef struct instance {
    const test *test;
    operator_id op;
    char name[80];
} instance;

static void run_instance(void **state) {
    const instance *i = *state;
    /* Seeded by name, so that a test draws the same data when it runs alone. */
    uint64_t hash = (uint64_t)by_effort(0, 1, 2);
    for (const char *letter = i->name; *letter; letter++) hash = hash * 131 + *letter;
    seed(hash);
    if (i->test->run_for)
        i->test->run_for(i->op);
    else
        i->test->run();
}

static int finish_instance(void **state) {
    (void)state;
    if (current.active) report_current();
    current.active = false;
    free_scratch();
    return 0;
}

static void print_back_ends(const char *heading, bool available) {
    printf("%s", heading);
    for (lq_isa isa = LQ_ISA_PORTABLE; lq_isa_name(isa); isa++)
        if (lq_isa_available(isa) == available) printf(" %s", lq_isa_name(isa));
}

int run_suite(const test *tests, int count, int argc, char **argv) {
    enum { MOST_TESTS = 256 }; /* cmocka passes over the unused ones */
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
