/* One test for each kernel of each back end, named like avx2/KERNEL. A survey of seeded calls finds
 * some that use the kernel, and the test checks those. It fails if the survey found none: then the
 * kernel is dead, or `survey_call` should learn the kind of call that reaches it. */
#include <stdlib.h>

#include "support/suite.h"

enum { MOST_KERNELS = 1000, SURVEY_CALLS = 4000, CALLS_TO_CHECK = 6 };

typedef struct kernel {
    lq_isa isa;
    const char *name;
    char test_name[80];
    int found, calls[CALLS_TO_CHECK];
} kernel;

static kernel kernels[MOST_KERNELS];
static int kernel_count;

/* The products have most of the kernels, and choose by their rows, types and block sizes. */
static call survey_call(int index) {
    seed(index);
    if (index % 4 == 0) return random_call(index / 4 % OPERATORS, 1500);
    const int64_t m = PICK(1, 1, 2, 4, 9, 20, 70), n = between(1, 40), k = PICK(70, 128, 256);
    return index % 4 == 1 ? random_matmul(m, n, k) : random_linear(m, n, k);
}

static void note_use(const call *c, lq_isa isa, int index) {
    const char *name = invoke_plainly(c, isa);
    if (!name) return;
    for (kernel *k = kernels; k < kernels + kernel_count; k++) {
        if (k->isa != isa || strcmp(k->name, name) != 0) continue;
        if (k->found < CALLS_TO_CHECK) k->calls[k->found++] = index;
        return;
    }
    FAIL_CALL(c, "used %s, which %s doesn't list", name, lq_isa_name(isa));
}

/* Goes on from where it last stopped, until it has enough calls for the kernel. */
static void survey_for(const kernel *wanted) {
    static int next_call[LQ_ISA_NEON + 1];
    int *index = &next_call[wanted->isa];
    while (wanted->found < CALLS_TO_CHECK && *index < SURVEY_CALLS) {
        const call c = survey_call((*index)++);
        note_use(&c, wanted->isa, *index - 1);
        free_scratch();
    }
}

static void test_kernel(void *data) {
    const kernel *k = data;
    survey_for(k);
    if (!k->found) fail_msg("none of %d calls used this kernel", SURVEY_CALLS);
    for (int i = 0; i < k->found; i++) {
        const call c = survey_call(k->calls[i]);
        check(&c, (conditions){.only_on = k->isa});
    }
}

static void each_back_end_lists_kernels(void) {
    for (lq_isa isa = LQ_ISA_PORTABLE; lq_isa_name(isa); isa++) {
        assert_int_equal(lq_kernel_name(isa, 0) != NULL, lq_isa_available(isa));
        assert_null(lq_kernel_name(isa, -1));
        assert_null(lq_kernel_name(isa, MOST_KERNELS));
    }
}

int main(int argc, char **argv) {
    static test tests[MOST_KERNELS + 1] = {TEST(each_back_end_lists_kernels)};
    FOR_EACH_BACK_END (isa) {
        for (int i = 0; lq_kernel_name(isa, i); i++) {
            if (kernel_count == MOST_KERNELS) abort();
            kernel *k = &kernels[kernel_count++];
            *k = (kernel){.isa = isa, .name = lq_kernel_name(isa, i)};
            snprintf(k->test_name, sizeof k->test_name, "%s/%s", lq_isa_name(isa), k->name);
            tests[kernel_count] = (test){.name = k->test_name, .run_with = test_kernel, .data = k};
        }
    }
    return run_suite(tests, kernel_count + 1, argc, argv);
}
