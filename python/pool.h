/* Threads that persist between calls, for a process that has no OpenMP threads to share. */
#ifndef LANEQUANT_PYTHON_POOL_H
#define LANEQUANT_PYTHON_POOL_H

/* Calls work(argument) on this thread, and on up to `helpers` others if they are free before that
 * call returns. So each call of `work` must go on until nothing is left to do. */
void pool_run(int helpers, void (*work)(void *argument), void *argument);

/* For the child of a fork, which inherits the pool's state but none of its threads. */
void pool_forget(void);

#endif
