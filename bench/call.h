/* The call that is timed, through the public interface. */
#ifndef BENCH_CALL_H
#define BENCH_CALL_H

#include "job.h"

/* Readies the job for a back end: gives it a workspace, packs what needs packing, and makes a first
 * call, which checks the arguments, takes the page faults and fills the outputs. */
void prepare_call(bench_job *job, const lq_context *context);

/* A race_run, with only one method. */
void call_library(const bench_job *job, int method);

#endif
