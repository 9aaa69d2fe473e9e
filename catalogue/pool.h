/* Threads that persist between calls, for the command and for Python. */
#ifndef LANEQUANT_CATALOGUE_POOL_H
#define LANEQUANT_CATALOGUE_POOL_H

#include <stdatomic.h>

#include "lanequant.h"

/* Calls work(argument) on this thread, and on up to `helpers` others if they are free before that
 * call returns. So each call of `work` must go on until nothing is left to do. */
void pool_run(int helpers, void (*work)(void *argument), void *argument);

/* The tasks of one lq_parallel_for. */
typedef struct task_queue {
    lq_task *task;
    void *job;
    int64_t count;
    _Atomic int64_t next;
    atomic_int vacancies; /* how many more threads may take tasks */
} task_queue;

/* Work that takes a task_queue's tasks until none is left. */
void pool_drain(void *argument);

/* An lq_parallel_for whose `pool` is the lq_context that holds the thread count. */
void pool_parallel_for(void *context, int64_t count, lq_task *task, void *job);

/* For the child of a fork, which inherits the pool's state but none of its threads. */
void pool_forget(void);

#endif
