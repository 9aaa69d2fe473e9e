/* The choice of back end. The library decides once per process, so each test runs in a child of a
 * process that has not called it yet. */
#include <sched.h>
#include <stdlib.h>

#include "support/suite.h"

/* Runs the body with LANEQUANT_ISA set to `cap`, and passes if it returns true. */
static void in_new_process(const char *cap, bool (*body)(const char *)) {
    set_variable("LANEQUANT_ISA", cap);
    const bool held = holds_in_new_process(test_name(), body, cap);
    set_variable("LANEQUANT_ISA", "");
    if (!held) fail_msg("with LANEQUANT_ISA=%s", cap);
}

static lq_isa chosen(void) {
    lq_isa isa = LQ_ISA_AUTO;
    return lq_isa_in_use(NULL, &isa, NULL) ? LQ_ISA_AUTO : isa;
}

static bool is_as_expected(const char *cap) {
    (void)cap;
    const char *expected = getenv("LANEQUANT_TEST_BACK_END");
    const char *extensions = lq_isa_extensions(chosen());
    char found[64];
    snprintf(found, sizeof found, "%s%s%s", lq_isa_name(chosen()), *extensions ? " " : "",
             extensions);
    printf("The library chose %s, and should choose %s\n", found, expected);
    return expected && strcmp(found, expected) == 0;
}

/* scripts/test knows each target's CPU without asking the library. */
static void best_is_the_expected_one(void) {
    if (!getenv("LANEQUANT_TEST_BACK_END")) skip();
    in_new_process("", is_as_expected);
}

static bool is_arm(lq_isa isa) { return isa >= LQ_ISA_NEON_BASE; }

static bool is_best_under_cap(const char *name) {
    lq_isa cap = LQ_ISA_AUTO, best = LQ_ISA_PORTABLE, in_use = LQ_ISA_AUTO;
    if (!lq_isa_from_name(name, &cap)) return false;
    for (lq_isa isa = LQ_ISA_PORTABLE; lq_isa_name(isa); isa++)
        if (lq_isa_available(isa) && (!cap || (isa <= cap && is_arm(isa) == is_arm(cap))))
            best = isa;
    if (chosen() != best) return false;

    /* The variable is read once, and a context overrides it. */
    set_variable("LANEQUANT_ISA", "nonsense");
    FOR_EACH_BACK_END (isa) {
        lq_context context = plain_context(isa);
        if (lq_isa_in_use(&context, &in_use, NULL) || in_use != isa) return false;
    }
    return chosen() == best;
}

static void environment_caps_the_choice(void) {
    for (lq_isa cap = LQ_ISA_AUTO; lq_isa_name(cap); cap++)
        in_new_process(lq_isa_name(cap), is_best_under_cap);
}

static bool is_refused(const char *cap) {
    (void)cap;
    call c = typical_call(CAST, 1, 1);
    outcome automatic = invoke_from((host){.threads = 1}, LQ_ISA_AUTO, &c);
    return automatic.status == LQ_BAD_ISA && strstr(automatic.error.message, "LANEQUANT_ISA") &&
           invoke_from((host){.threads = 1}, LQ_ISA_PORTABLE, &c).status == LQ_OK;
}

static void unknown_cap_is_refused(void) { in_new_process("avx3", is_refused); }

enum { RACERS = 4 };

static struct {
    call call, copies[RACERS];
    _Atomic int arrivals, failures;
} race;

static void *make_first_call(void *unused) {
    call *c = &race.copies[race.arrivals++];
    while (race.arrivals < RACERS) sched_yield();
    if (invoke_with_buffers(c, NULL, NULL)) race.failures++;
    return unused;
}

static bool racers_agree(const char *cap) {
    (void)cap;
    for (int i = 0; i < RACERS; i++) {
        race.copies[i] = race.call;
        add_outputs(&race.copies[i], race.call.t[Y].type);
    }
    run_on_threads(RACERS, make_first_call, NULL);
    invoke_plainly(&race.call, LQ_ISA_AUTO);
    const lq_tensor *y = &race.call.t[Y];
    for (int i = 0; i < RACERS; i++)
        race.failures += memcmp(race.copies[i].t[Y].data, y->data, lq_tensor_bytes(y)) != 0;
    return race.failures == 0;
}

static void concurrent_first_calls(operator_id op) {
    race.call = typical_call(op, 16, 256);
    fill_ordinary(&race.call.t[X], 0);
    in_new_process("", racers_agree);
}

enum { TABLE_KINDS = 24 };

/* Calls that differ in dst_type_max, each with its expected outputs. */
static call table_users[TABLE_KINDS];

static void *cycle_through_tables(void *unused) {
    const int racer = race.arrivals++;
    const call *own = &race.copies[racer];
    for (int i = 0; i < 2 * TABLE_KINDS; i++) {
        const call *wanted = &table_users[(i + racer * 7) % TABLE_KINDS];
        call c = *own;
        c.dst_type_max = wanted->dst_type_max;
        if (invoke(&c, NULL, NULL) ||
            memcmp(c.t[Y].data, wanted->t[Y].data, lq_tensor_bytes(&c.t[Y])) != 0)
            race.failures++;
    }
    return unused;
}

static bool tables_stay_whole(const char *cap) {
    (void)cap;
    call c = plain_call(BLOCK_QUANT, LQ_BF16, LQ_HIF8, 128, 1024);
    fill_ordinary(&c.t[X], 0);
    for (int i = 0; i < TABLE_KINDS; i++) {
        c.dst_type_max = 15 + (float)i / 4;
        add_outputs(&c, LQ_HIF8);
        compute_reference(&c);
        table_users[i] = c;
    }
    for (int i = 0; i < RACERS; i++) {
        add_outputs(&c, LQ_HIF8);
        race.copies[i] = c;
    }
    run_on_threads(RACERS, cycle_through_tables, NULL);
    return race.failures == 0;
}

/* Threads share a cache of tables for the values of dst_type_max. There are more values here than it
 * holds, so tables are replaced while other threads look for them. */
static void concurrent_use_of_cached_tables(void) { in_new_process("", tables_stay_whole); }

SUITE(TEST(best_is_the_expected_one), TEST(environment_caps_the_choice),
      TEST(unknown_cap_is_refused), TEST_EACH_OPERATOR(concurrent_first_calls),
      TEST(concurrent_use_of_cached_tables))
