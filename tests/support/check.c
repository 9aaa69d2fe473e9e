#include "support/check.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "reference/reference.h"
#include "support/random.h"

static bool is_word_letter(char letter) {
    return isalnum((unsigned char)letter) || letter == '_' || letter == '-';
}

bool has_word(const char *text, const char *word, size_t length) {
    for (const char *at = text; *at; at++)
        if (strncmp(at, word, length) == 0 && !is_word_letter(at[length]) &&
            (at == text || !is_word_letter(at[-1])))
            return true;
    return false;
}

bool is_tested(lq_isa isa) {
    const char *only = getenv("LANEQUANT_TEST_ONLY"), *name = lq_isa_name(isa);
    return lq_isa_available(isa) && (!only || has_word(only, name, strlen(name)));
}

lq_isa next_back_end(lq_isa isa) {
    while (lq_isa_name(++isa))
        if (is_tested(isa)) return isa;
    return LQ_ISA_AUTO;
}

void fail_test(void) {
    fail();
    abort(); /* not reached, but cmocka doesn't declare that */
}

/* The check in progress, for report_unfinished_check. */
static struct {
    bool active;
    call call;
    lq_isa isa;
    conditions how;
} current;

void report_unfinished_check(void) {
    if (!current.active) return;
    current.active = false;
    const layout *l = &current.how.layout;
    const host *h = &current.how.host;
    print_call(&current.call);
    fprintf(stderr,
            "on %s, after_guard=%d shifted=0x%X shift=%d schedule=%d threads=%d fp_mode=%d\n",
            lq_isa_name(current.isa), l->after_guard, l->shifted, l->shift, h->schedule, h->threads,
            h->mode);
}

static void begin_check(const call *c, lq_isa isa, conditions how) {
    current.active = true;
    current.call = *c;
    current.isa = isa;
    current.how = how;
}

static void check_on(lq_isa isa, const call *c, const call *shapes, conditions how) {
    lq_context context = context_of(how.host, isa);
    begin_check(shapes, isa, how);
    call staged = current.call = stage(shapes, c, how.layout, &context);
    outcome result = invoke_from(how.host, isa, &staged);
    if (result.status) fail_msg("refused: %s", result.error.message);
    assert_false(result.changed_mode);
    assert_in_range(result.stack_bytes, 0, STACK_LIMIT);
    assert_in_range(result.most_tasks, how.least_tasks, INT64_MAX);
    /* Backwards, so that a wrong scale is reported before the codes that it spoils. */
    for (int s = SLOTS - 1; s >= 0; s--) assert_true(staged_holds(&staged, s, &c->t[s]));
    assert_true(buffers_are_intact(&staged));
    current.active = false;
}

void check_outputs(const call *c, const call *shapes, conditions how) {
    FOR_EACH_BACK_END (isa)
        if (!how.only_on || isa == how.only_on) check_on(isa, c, shapes, how);
}

const char *invoke_plainly(const call *c, lq_isa isa) {
    const char *kernel = NULL;
    lq_context context = plain_context(isa);
    begin_check(c, isa, PLAINLY);
    context.kernel_name = &kernel;
    lq_error error;
    lq_status status = invoke_with_buffers(c, &context, &error);
    current.active = false;
    if (status) FAIL_CALL(c, "refused on %s: %s", lq_isa_name(isa), error.message);
    return kernel;
}

/* Takes the expected outputs from the back end's own f32 sums, once those are within the bound, and
 * returns the sums. */
static lq_tensor adopt_sums(const call *c, lq_isa isa, const exact_sum *exact) {
    call sums = *c;
    if (is_flat(c->op)) sums.op = FLAT_TRANSFORM;
    add_outputs(&sums, LQ_F32);
    invoke_plainly(&sums, isa);
    const lq_tensor *y = &sums.t[Y];
    for (int64_t i = 0, count = count_of(y); i < count; i++) {
        if (!is_within_bound(c, exact[i], get(y, i)))
            FAIL_CALL(&sums, "on %s, sum %" PRId64 " is %.9g, too far from %.9g", lq_isa_name(isa),
                      i, get(y, i), exact[i].value);
        if (has_weights(c->op)) put(&c->t[Y], i, get(y, i));
    }
    if (is_flat(c->op)) finish_flat(c, y);
    return *y;
}

/* Likewise for attention. */
static lq_tensor adopt_attention(const call *c, lq_isa isa, exact_attention exact) {
    call wide = *c;
    add_outputs(&wide, LQ_F32);
    invoke_plainly(&wide, isa);
    const lq_tensor *y = &wide.t[Y];
    const int64_t row = first_row_out_of_bound(exact, y);
    if (row >= 0)
        FAIL_CALL(&wide, "on %s, row %" PRId64 " starts with %.9g, and is too far from %.9g",
                  lq_isa_name(isa), row, get(y, row * cols_of(y)), exact.y[row * cols_of(y)]);
    for (int64_t i = 0, count = count_of(y); i < count; i++) put(&c->t[Y], i, get(y, i));
    return *y;
}

/* Takes the expected outputs from the portable back end, once they keep the search's rules. */
static void adopt_search(const call *c) {
    invoke_plainly(c, LQ_ISA_PORTABLE);
    const char *fault = fault_in_search(c);
    if (fault) FAIL_CALL(c, "%s", fault);
}

/* Where a call's bytes may differ between back ends, each back end's own sums give its outputs. */
static bool has_own_sums(operator_id op, lq_isa isa) {
    return has_weights(op) || op == ATTENTION || (is_flat(op) && isa == LQ_ISA_PORTABLE);
}

void check(const call *c, conditions how) {
    const exact_sum *exact = is_product(c->op) ? exact_sums(c) : NULL;
    const exact_attention attended = c->op == ATTENTION ? attend_exactly(c) : (exact_attention){0};
    bool has_outputs = false;
    lq_tensor integer_sums = {0}; /* which all vector back ends must agree on */
    FOR_EACH_BACK_END (isa) {
        if (how.only_on && isa != how.only_on) continue;
        if (has_own_sums(c->op, isa)) {
            lq_tensor sums = exact ? adopt_sums(c, isa, exact) : adopt_attention(c, isa, attended);
            if (is_present(&integer_sums) && first_difference(&sums, &integer_sums) >= 0)
                FAIL_CALL(c, "%s differs from the vector back end before it", lq_isa_name(isa));
            if ((multiplies_integers(c) || c->op == ATTENTION) && isa != LQ_ISA_PORTABLE)
                integer_sums = sums;
        } else if (c->op == FEEDBACK_QUANT && isa == LQ_ISA_PORTABLE) {
            feed_errors_back(c, false);
        } else if (!has_outputs) {
            if (c->search)
                adopt_search(c);
            else
                compute_reference(c);
            has_outputs = true;
        }
        check_on(isa, c, c, how);
    }
}

void check_threaded(call c) {
    int threads = (int)between(1, 5);
    check(&c, (conditions){.host = {one_in(3) ? THREADED : SHUFFLED, threads, USUAL_MODE}});
    free_scratch();
}
