/* A small thread pool, standing in for an engine's own. One thread at a time may give it work. */
#ifndef EXAMPLES_THREAD_POOL_H
#define EXAMPLES_THREAD_POOL_H

#include <lanequant.h>

/* Starts a pool, and returns a context that runs on it and on the calling thread. */
lq_context start_thread_pool(void);
void stop_thread_pool(const lq_context *context);

#endif
