/* A job is a case at one size: its tensors, filled with data, and the call that is timed. */
#ifndef BENCH_JOB_H
#define BENCH_JOB_H

#include "cases.h"

typedef struct bench_job {
    bench_case what;
    int size; /* IN_CACHE or FROM_MEMORY */
    lq_context context;

    /* x is the tensor that times are per element of: matmul's w, and every other operator's x. */
    int64_t rows, cols; /* of x; a FlatQuant token counts as a row */
    int64_t block_rows, block_cols;
    lq_tensor x, y, scale, offset, groups, amax, p1, p2, a, a_scale;
    lq_buffer workspace, packed;
    double flops;   /* per call; 0 where the limit is a streaming pass */
    float *scratch; /* for the peers of FlatQuant and matmul */

    void *allocations[24];
    int allocation_count;
} bench_job;

/* The constants of the AMCT cases. */
#define AMCT_SCALE 37.5f
#define AMCT_OFFSET 3.0f

/* The peers of matmul may decode this many rows of w into `scratch`, after a copy of a. */
#define SCRATCH_WEIGHT_ROWS 1024

/* The peers of FlatQuant find four aligned matrices in `scratch`, each with room to over-read. */
typedef struct flat_scratch {
    float *p1, *p2, *token, *half;
} flat_scratch;

static inline int64_t flat_scratch_pitch(const bench_job *job) {
    int64_t side = job->what.m > job->what.n ? job->what.m : job->what.n;
    return (side * side / 16 + 5) * 16;
}

static inline flat_scratch flat_scratch_of(const bench_job *job) {
    int64_t pitch = flat_scratch_pitch(job);
    float *first = job->scratch;
    flat_scratch scratch = {first, first + pitch, first + 2 * pitch, first + 3 * pitch};
    return scratch;
}

/* rows and cols are 0 for the size's usual shape. These exit with a message on failure. */
void job_open(bench_job *job, const bench_case *what, int size, int64_t rows, int64_t cols);
/* Also makes a first call, which checks the arguments, takes the page faults and fills the outputs.
 */
void job_use(bench_job *job, const lq_context *context);
void job_call_library(const bench_job *job, int unused);
void job_close(bench_job *job);

/* Memory that lasts until job_close. */
void *job_allocate(bench_job *job, int64_t bytes);
void job_give_memory(bench_job *job, lq_tensor *tensor);

/* Fills a tensor with mean + spread * (seeded Gaussian noise). */
void fill_gaussian(const lq_tensor *tensor, float mean, float spread);
void zero_random_runs(const lq_tensor *tensor);

void fail(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

#endif
