#define _POSIX_C_SOURCE 200809L
#include "catalogue/pool.h"

#include <pthread.h>
#include <sched.h>
#include <time.h>

/* One call of pool_run. Several Python threads may each have one open. */
typedef struct request {
    void (*work)(void *argument);
    void *argument;
    int vacancies;      /* how many more helpers may join */
    atomic_int working; /* helpers that have joined and not finished */
    struct request *next;
} request;

/* The lock guards every change. Atomic fields are also watched without it. */
typedef struct pool_state {
    pthread_mutex_t lock;
    pthread_cond_t posted, finished;
    request *requests;
    atomic_int vacancies; /* of all requests */
    int wanted, started;  /* the helpers that all requests ask for, and those that exist */
} pool_state;

#define EMPTY_POOL                       \
    {.lock = PTHREAD_MUTEX_INITIALIZER,  \
     .posted = PTHREAD_COND_INITIALIZER, \
     .finished = PTHREAD_COND_INITIALIZER}

static pool_state pool = EMPTY_POOL;

void pool_forget(void) { pool = (pool_state)EMPTY_POOL; }

static int64_t microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Waits for a count to become zero, or to stop being zero. The caller holds the lock, and must check
 * the count again afterwards.
 *
 * Waking a sleeping thread takes longer than a small layer does, so a thread first stays awake for
 * about the gap between two layers of a model. It yields, in case another one needs the core. */
static void wait_until(atomic_int *count, bool is_zero, pthread_cond_t *signal) {
    enum { AWAKE_MICROSECONDS = 200 };
    pthread_mutex_unlock(&pool.lock);
    int64_t deadline = microseconds() + AWAKE_MICROSECONDS;
    while ((*count == 0) != is_zero && microseconds() < deadline) sched_yield();
    pthread_mutex_lock(&pool.lock);
    if ((*count == 0) != is_zero) pthread_cond_wait(signal, &pool.lock);
}

/* The life of a helper thread. */
static void *help(void *unused) {
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        request *open = pool.requests;
        while (open && !open->vacancies) open = open->next;
        if (!open) {
            wait_until(&pool.vacancies, false, &pool.posted);
            continue;
        }
        open->vacancies--;
        pool.vacancies--;
        open->working++;
        pthread_mutex_unlock(&pool.lock);
        open->work(open->argument);
        pthread_mutex_lock(&pool.lock);
        if (--open->working == 0) pthread_cond_broadcast(&pool.finished);
    }
    return unused;
}

void pool_run(int helpers, void (*work)(void *argument), void *argument) {
    pthread_mutex_lock(&pool.lock);
    request own = {work, argument, helpers, 0, pool.requests};
    pool.requests = &own;
    pool.wanted += helpers;
    /* A thread that fails to start costs only time. */
    for (pthread_t thread; pool.started < pool.wanted; pool.started++) {
        if (pthread_create(&thread, NULL, help, NULL)) break;
        pthread_detach(thread);
    }
    pool.vacancies += helpers;
    pthread_mutex_unlock(&pool.lock);
    for (int i = 0; i < helpers; i++) pthread_cond_signal(&pool.posted);

    work(argument);

    pthread_mutex_lock(&pool.lock);
    request **link = &pool.requests;
    while (*link != &own) link = &(*link)->next;
    *link = own.next;
    pool.vacancies -= own.vacancies;
    pool.wanted -= helpers;
    while (own.working) wait_until(&own.working, true, &pool.finished);
    pthread_mutex_unlock(&pool.lock);
}

void pool_drain(void *argument) {
    task_queue *queue = argument;
    if (queue->vacancies-- <= 0) return;
    for (int64_t i = queue->next++; i < queue->count; i = queue->next++) queue->task(queue->job, i);
}

void pool_parallel_for(void *context, int64_t count, lq_task *task, void *job) {
    int threads = ((const lq_context *)context)->threads;
    if (count < threads) threads = (int)count;
    pool_run(threads - 1, pool_drain, &(task_queue){task, job, count, 0, threads});
}
