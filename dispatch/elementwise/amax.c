#include "dispatch/elementwise/amax.h"

#include "codecs/scalar.h"
#include "dispatch/tasks.h"

typedef struct {
    const lq_kernels *kernels;
    const lq_tile *tile;
    float amax[LQ_MAX_PARTS];
} amax_job;

static void find_part_amax(void *opaque, lq_part part) {
    amax_job *job = opaque;
    const lq_tile tile = sub_tile(job->tile, part.row, part.rows, part.col, part.cols);
    job->amax[part.index] = job->kernels->amax(&tile);
}

float lq_find_amax(const lq_runner *runner, const lq_tile *tile) {
    amax_job job = {runner->kernels, tile, {0}};
    const int64_t parts =
        lq_run_parts(runner, tile->rows, tile->cols, (lq_block){1, 1}, find_part_amax, &job);
    for (int64_t i = 1; i < parts; i++) job.amax[0] = larger_magnitude(job.amax[0], job.amax[i]);
    return job.amax[0];
}
