/* The threads behind `threads=`. */
#ifndef LANEQUANT_PYTHON_TEAM_H
#define LANEQUANT_PYTHON_TEAM_H

#include "lanequant.h"

/* An lq_parallel_for whose `pool` is the lq_context that holds the thread count. */
void team_parallel_for(void *pool, int64_t count, lq_task *task, void *job);

#endif
