#include "thread_pool.h"

#include <pthread.h>
#include <stdlib.h>

enum { WORKERS = 3 };

typedef struct {
    pthread_t workers[WORKERS];
    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t changed;
    lq_task *task;
    void *job;
    int64_t count, started, finished;
    bool stopping;
} thread_pool;

/* Runs one task, or waits for news if there is none to start. Called with the lock held. */
static void work_or_wait(thread_pool *pool) {
    if (pool->started == pool->count) {
        pthread_cond_wait(&pool->changed, &pool->lock);
        return;
    }
    int64_t index = pool->started++;
    pthread_mutex_unlock(&pool->lock);
    pool->task(pool->job, index);
    pthread_mutex_lock(&pool->lock);
    if (++pool->finished == pool->count) pthread_cond_broadcast(&pool->changed);
}

static void *run_worker(void *argument) {
    thread_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) work_or_wait(pool);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* The one function that the library needs from a pool. */
static void parallel_for(void *argument, int64_t count, lq_task *task, void *job) {
    thread_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    pool->task = task;
    pool->job = job;
    pool->count = count;
    pool->started = pool->finished = 0;
    pthread_cond_broadcast(&pool->changed);
    while (pool->finished < count) work_or_wait(pool);
    pthread_mutex_unlock(&pool->lock);
}

lq_context start_thread_pool(void) {
    thread_pool *pool = calloc(1, sizeof *pool);
    if (!pool || pthread_mutex_init(&pool->lock, NULL) || pthread_cond_init(&pool->changed, NULL))
        abort();
    for (int i = 0; i < WORKERS; i++)
        if (pthread_create(&pool->workers[i], NULL, run_worker, pool)) abort();

    lq_context context = LQ_CONTEXT_DEFAULTS;
    context.threads = WORKERS + 1;
    context.parallel_for = parallel_for;
    context.pool = pool;
    return context;
}

void stop_thread_pool(const lq_context *context) {
    thread_pool *pool = context->pool;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < WORKERS; i++) pthread_join(pool->workers[i], NULL);
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}
