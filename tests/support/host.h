/* The things that a host program does around a call: thread pools and floating-point modes. */
#ifndef TESTS_HOST_H
#define TESTS_HOST_H

#include "support/invoke.h"

typedef enum schedule {
    NO_POOL,
    SHUFFLED, /* tasks run on the calling thread, in a random order */
    THREADED  /* the call and its tasks run on threads with 128 KiB of stack */
} schedule;

typedef enum fp_mode {
    USUAL_MODE,
    FLUSH_TO_ZERO,
    UPWARD,
    DOWNWARD,
    TOWARD_ZERO,
    EVERYTHING, /* flushes, rounds upward and turns on the CPU's other switches, such as traps */
    FP_MODES
} fp_mode;

enum { MOST_THREADS = 16, STACK_LIMIT = 32 << 10 };

typedef struct host {
    schedule schedule;
    int threads;  /* 0 means 1 */
    fp_mode mode; /* of the caller and of its workers */
} host;

typedef struct outcome {
    lq_status status;
    lq_error error;
    int64_t most_tasks; /* in one parallel_for */
    bool changed_mode;  /* the call or a task left its thread in another mode */
    int stack_bytes;    /* the most that the call or a task used; 0 where that isn't measured */
} outcome;

/* The host's context, for size queries. Only invoke_from can run tasks through it. */
lq_context context_of(host h, lq_isa isa);

/* One thread, and no pool. */
static inline lq_context plain_context(lq_isa isa) { return context_of((host){.threads = 1}, isa); }

/* Makes the call as that host would. */
outcome invoke_from(host h, lq_isa isa, const call *c);

/* Runs body(argument) on `count` threads at once. */
void run_on_threads(int count, void *(*body)(void *), void *argument);

#endif
