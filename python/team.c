/* Threads that last for one call. With no pool, a forked child has nothing to inherit, and no idle
 * thread spins against PyTorch's. OpenMP would hang after a fork, and could be a second runtime. */
#include "team.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    lq_task *task;
    void *job;
    int64_t count;
    _Atomic int64_t next;
} task_queue;

typedef struct {
    task_queue *queue;
    int64_t size;
} team;

/* Hands half of the team to a new thread, so that starting n threads takes log n steps. Whoever
 * runs takes all the tasks that are left, so a thread that fails to start costs only time. */
static void *run_team(void *argument) { // NOLINT(misc-no-recursion): log n deep
    const team *whole = argument;
    task_queue *queue = whole->queue;
    team theirs = {queue, whole->size / 2};
    team ours = {queue, whole->size - theirs.size};
    pthread_t thread;
    if (theirs.size > 0 && atomic_load(&queue->next) < queue->count &&
        pthread_create(&thread, NULL, run_team, &theirs) == 0) {
        run_team(&ours);
        pthread_join(thread, NULL);
        return NULL;
    }
    for (int64_t i = queue->next++; i < queue->count; i = queue->next++) queue->task(queue->job, i);
    return NULL;
}

void team_parallel_for(void *pool, int64_t count, lq_task *task, void *job) {
    const lq_context *context = pool;
    task_queue queue = {task, job, count, 0};
    team whole = {&queue, count < context->threads ? count : context->threads};
    run_team(&whole);
}
