/* FlatQuant's work on tokens, once the arguments are checked and the factors packed. */
#ifndef LQ_DISPATCH_FLAT_TOKENS_H
#define LQ_DISPATCH_FLAT_TOKENS_H

#include "dispatch/flat/factors.h"

typedef struct lq_flat_job {
    lq_runner runner;
    lq_flat_options options;
    lq_factors factors;
    lq_flat_plan plan;
    lq_arg x, channel_scale, y, scale;
    int64_t tokens, m, n;
} lq_flat_job;

/* Shares the tokens among threads. `slots` has a slot for each of the runner's threads. */
void lq_run_tokens(const lq_flat_job *job, uint8_t *slots);

#endif
