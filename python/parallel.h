/* The threads behind `threads=`. */
#ifndef LANEQUANT_PYTHON_PARALLEL_H
#define LANEQUANT_PYTHON_PARALLEL_H

#include "lanequant.h"

/* Call this once, first. False if memory ran out. */
bool parallel_prepare(void);

/* From now on, prefers the OpenMP threads of this loaded library, if it has any. */
void parallel_share_with(const char *library_path);

/* An lq_parallel_for whose `pool` is the lq_context that holds the thread count. */
void parallel_for(void *pool, int64_t count, lq_task *task, void *job);

#endif
