/* Calls on a thread whose stack is nearly used up. `check` measures the stack of every call in the
 * other suites; here a real guard page stands at the limit, with other memory right behind it. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/suite.h"

enum { STACK_BYTES = 256 << 10 };

#if defined(__APPLE__)
enum { GUARD_SIGNAL = SIGBUS };
#else
enum { GUARD_SIGNAL = SIGSEGV };
#endif

/* The child process writes this, and the parent reads it. */
typedef struct trial {
    uint8_t stack[STACK_BYTES];
    uint8_t *guard;
    int room;
    const call *call;
    lq_context context;
} trial;

static void *call_above_a_guard(void *argument) {
    trial *t = argument;
    const size_t page = sysconf(_SC_PAGESIZE);
    const size_t depth = (uint8_t *)__builtin_frame_address(0) - t->room - t->stack;
    t->guard = t->stack + (depth / page - 1) * page;
    if (mprotect(t->guard, page, PROT_NONE)) _exit(2);
    _exit(invoke(t->call, &t->context, NULL) != LQ_OK);
}

static _Noreturn void run_trial(trial *t) {
    pthread_t thread;
    pthread_attr_t attributes;
    signal(GUARD_SIGNAL, SIG_DFL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (!pthread_attr_init(&attributes) &&
        !pthread_attr_setstack(&attributes, t->stack, STACK_BYTES) &&
        !pthread_create(&thread, &attributes, call_above_a_guard, t))
        pthread_join(thread, NULL);
    _exit(2);
}

/* Whether the call ends well with `room` bytes of stack. It may also stop at the guard page, but it
 * must not write behind it. */
static bool fits(const call *c, lq_isa isa, int room) {
    trial *t = mmap(NULL, sizeof *t, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(t, MAP_FAILED);
    t->context = plain_context(isa);
    const call staged = stage(c, c, (layout){0}, &t->context);
    t->call = &staged;
    t->room = room;
    pid_t child = fork();
    if (child == 0) run_trial(t);
    int status = -1;
    waitpid(child, &status, 0);
    if (status) assert_true(WIFSIGNALED(status) && WTERMSIG(status) == GUARD_SIGNAL);
    if (t->stack[0] || memcmp(t->stack, t->stack + 1, t->guard - t->stack - 1) != 0)
        FAIL_CALL(c, "jumped the guard page on %s, with %d bytes of stack", lq_isa_name(isa), room);
    munmap(t, sizeof *t);
    return status == 0;
}

static void fits_in_the_promised_stack(operator_id op) {
    for (int64_t i = by_effort(1, 4, 100); i > 0; i--) {
        call c = random_call(op, 20000);
        FOR_EACH_BACK_END (isa)
            if (!fits(&c, isa, STACK_LIMIT)) FAIL_CALL(&c, "overflowed on %s", lq_isa_name(isa));
        free_scratch();
    }
}

static void never_jumps_the_guard_page(operator_id op) {
#if !defined(__x86_64__)
    skip(); /* elsewhere, compilers may count on a larger guard, or have no stack probes */
#endif
    for (int64_t i = by_effort(1, 4, 100); i > 0; i--) {
        call c = random_call(op, 20000);
        FOR_EACH_BACK_END (isa) fits(&c, isa, (int)between(0, 8 << 10));
        free_scratch();
    }
}

SUITE(TEST_EACH_OPERATOR(fits_in_the_promised_stack),
      TEST_EACH_OPERATOR(never_jumps_the_guard_page))
