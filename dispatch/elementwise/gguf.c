#include "dispatch/elementwise/gguf.h"

#include "codecs/gguf.h"

typedef struct {
    const lq_kernels *kernels;
    lq_tile tile;
} gguf_job;

static void decode_part(void *opaque, lq_part part) {
    const gguf_job *job = opaque;
    const lq_tile tile = sub_stored_tile(&job->tile, part.row, part.rows, part.col, part.cols);
    job->kernels->decode_gguf(&tile);
}

void lq_run_gguf_decoding(const lq_runner *runner, lq_tile tile) {
    gguf_job job = {runner->kernels, tile};
    lq_report_kernel(runner, runner->kernels->name);
    lq_run_parts(runner, tile.rows, tile.cols, (lq_block){1, K_BLOCK}, decode_part, &job);
}
