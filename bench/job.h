/* A job is a case at one size: its tensors, filled with data. */
#ifndef BENCH_JOB_H
#define BENCH_JOB_H

#include "cases.h"
#include "data.h"

typedef struct bench_job {
    bench_case what;
    int size; /* IN_CACHE or FROM_MEMORY */
    lq_context context;
    const char *kernel; /* the one that the library chose, or NULL */

    /* Times are per element of x. In a product, x holds the weights and `a` the activations. */
    int64_t rows, cols; /* of x. A FlatQuant token is one row, and unused experts are left out. */
    int64_t block_rows, block_cols;
    lq_tensor x, y, scale, tensor_scale, offset, groups, amax, importance;
    lq_tensor p1, p2, channel_scale, factor, a, a_scale, expert_ids, mask;
    lq_buffer workspace, packed;
    double flops;   /* in a call; 0 if the job's limit is the speed of memory */
    float *scratch; /* for the peers of FlatQuant and matmul */

    struct bench_job *ordinary; /* the same case without its variant, for comparison; or NULL */
    bench_arena arena;
} bench_job;

/* The constants of the AMCT cases, and nv_quant's tensor scale for values of up to 8. */
#define AMCT_SCALE 37.5f
#define AMCT_OFFSET 3.0f
#define NV_TENSOR_SCALE 0.003f

/* The peers of matmul may decode this many rows of w into `scratch`, after a copy of a. */
#define SCRATCH_WEIGHT_ROWS 1024

/* The peers of FlatQuant find four aligned matrices in `scratch`, each with room to over-read. */
typedef struct flat_scratch {
    float *p1, *p2, *token;
    float *token_p2; /* the first of the two products */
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

/* rows and cols are 0 for the size's usual shape. It exits with a message on failure. */
void job_open(bench_job *job, const bench_case *what, int size, int64_t rows, int64_t cols);
void job_close(bench_job *job);

#endif
