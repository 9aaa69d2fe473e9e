#include "support/host.h"

#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "support/random.h"
#include "support/stack.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
/* Bits of the register MXCSR. */
static const uint64_t flush_switches = 0x8040; /* for results, and for inputs */
static const uint64_t other_switches = 0x0680; /* traps: invalid, division by zero and overflow */
static const uint64_t usual_switches = 0x1F80;
static uint64_t read_switches(void) { return _mm_getcsr() & ~0x3Fu; } /* without the status flags */
static void flip_switches(uint64_t bits) { _mm_setcsr(_mm_getcsr() ^ bits); }
#elif defined(__aarch64__)
/* Bits of the register FPCR. */
static const uint64_t flush_switches = 1 << 24 | 1 << 19; /* for f32 and f64, and for f16 */
static const uint64_t other_switches = 3 << 25; /* the default NaN, and Arm's alternative f16 */
static const uint64_t usual_switches = 0;
static uint64_t read_switches(void) {
    uint64_t fpcr;
    __asm__ volatile("mrs %0, fpcr" : "=r"(fpcr));
    return fpcr;
}
static void flip_switches(uint64_t bits) {
    __asm__ volatile("msr fpcr, %0" : : "r"(read_switches() ^ bits));
}
#else
/* RISC-V and s390x have no flush-to-zero. */
static const uint64_t flush_switches = 0, other_switches = 0, usual_switches = 0;
static uint64_t read_switches(void) { return 0; }
static void flip_switches(uint64_t bits) { (void)bits; }
#endif

static uint64_t current_mode(void) { return read_switches() << 16 | (uint64_t)fegetround(); }

/* MinGW's fesetenv leaves these as they are. */
static void set_switches(uint64_t bits) { flip_switches(read_switches() ^ bits); }

static void set_mode(fp_mode mode) {
    static const int directions[FP_MODES] = {FE_TONEAREST, FE_TONEAREST,  FE_UPWARD,
                                             FE_DOWNWARD,  FE_TOWARDZERO, FE_UPWARD};
    fesetenv(FE_DFL_ENV); /* NOLINT(performance-no-int-to-ptr) */
    set_switches(usual_switches);
    fesetround(directions[mode]);
    if (mode == FLUSH_TO_ZERO || mode == EVERYTHING) flip_switches(flush_switches);
    if (mode == EVERYTHING) flip_switches(other_switches);
}

void run_on_threads(int count, void *(*body)(void *), void *argument) {
    pthread_t threads[MOST_THREADS];
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) || pthread_attr_setstacksize(&attributes, 128 << 10))
        abort();
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], &attributes, body, argument)) abort();
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    pthread_attr_destroy(&attributes);
}

/* One call in progress, which is also the pool that its parallel_for gets. */
typedef struct hosted_call {
    host host;
    lq_isa isa;
    const call *call;
    outcome outcome;
    atomic_bool changed_mode;
    atomic_int worker_stack_bytes;

    /* The parallel_for in progress. */
    lq_task *task;
    void *job;
    int64_t count, *order;
    _Atomic int64_t next;
} hosted_call;

static void *take_tasks(void *argument) {
    hosted_call *hosted = argument;
    set_mode(hosted->host.mode);
    uint64_t mode = current_mode();
    /* Relaxed, so that the pool orders nothing and ThreadSanitizer sees races between tasks. */
    for (;;) {
        int64_t i = atomic_fetch_add_explicit(&hosted->next, 1, memory_order_relaxed);
        if (i >= hosted->count) break;
        hosted->task(hosted->job, hosted->order[i]);
        if (current_mode() != mode) hosted->changed_mode = true;
    }
    return NULL;
}

static void *work(void *argument) {
    hosted_call *hosted = argument;
    int bytes = stack_used_by(take_tasks, hosted), most = 0;
    while (bytes > most &&
           !atomic_compare_exchange_weak(&hosted->worker_stack_bytes, &most, bytes)) {
    }
    return NULL;
}

static void parallel_for(void *pool, int64_t count, lq_task *task, void *job) {
    hosted_call *hosted = pool;
    hosted->task = task;
    hosted->job = job;
    hosted->count = count;
    hosted->next = 0;
    hosted->order = scratch(count * (int64_t)sizeof *hosted->order);
    for (int64_t i = 0; i < count; i++) { /* a random order */
        int64_t j = below(i + 1);
        hosted->order[i] = hosted->order[j];
        hosted->order[j] = i;
    }
    if (count > hosted->outcome.most_tasks) hosted->outcome.most_tasks = count;

    fenv_t library_mode;
    fegetenv(&library_mode);
    const uint64_t library_switches = read_switches();
    if (hosted->host.schedule == THREADED)
        run_on_threads(context_of(hosted->host, hosted->isa).threads, work, hosted);
    else
        take_tasks(hosted);
    fesetenv(&library_mode);
    set_switches(library_switches);
}

lq_context context_of(host h, lq_isa isa) {
    lq_context context = LQ_CONTEXT_DEFAULTS;
    context.isa = isa;
    if (h.threads) context.threads = h.threads;
    if (h.schedule != NO_POOL) context.parallel_for = parallel_for;
    return context;
}

static void *make_call(void *argument) {
    hosted_call *hosted = argument;
    lq_context context = context_of(hosted->host, hosted->isa);
    context.pool = hosted;
    set_mode(hosted->host.mode);
    uint64_t mode = current_mode();
    hosted->outcome.status = invoke(hosted->call, &context, &hosted->outcome.error);
    hosted->outcome.changed_mode = hosted->changed_mode || current_mode() != mode;
    set_mode(USUAL_MODE);
    return NULL;
}

static void *measure_call(void *argument) {
    hosted_call *hosted = argument;
    int bytes = stack_used_by(make_call, hosted);
    hosted->outcome.stack_bytes =
        bytes > hosted->worker_stack_bytes ? bytes : hosted->worker_stack_bytes;
    return NULL;
}

outcome invoke_from(host h, lq_isa isa, const call *c) {
    hosted_call hosted = {.host = h, .isa = isa, .call = c};
    if (h.schedule == THREADED)
        run_on_threads(1, measure_call, &hosted);
    else
        measure_call(&hosted);
    return hosted.outcome;
}
