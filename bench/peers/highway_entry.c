#include "../rivals.h"
#include "highway.h"

static highway_block_quant *kernel;

static void run_block_quant(const bench_job *job, int streaming) {
    kernel(&(highway_blocks){job->x.data, job->y.data, job->scale.data, job->rows, job->cols,
                             job->block_rows, job->block_cols, streaming});
}

void enter_highway(bench_race *race, const bench_job *job) {
    const bench_case *what = &job->what;
    if (what->op != BLOCK_QUANT || what->variant == POW2 || job->cols % HIGHWAY_COLUMN_MULTIPLE ||
        job->block_cols % HIGHWAY_COLUMN_MULTIPLE)
        return;
    kernel = highway_find_block_quant(job->context.isa, what->input, what->output);
    if (kernel) race_enter(race, "highway", run_block_quant, 2);
}
