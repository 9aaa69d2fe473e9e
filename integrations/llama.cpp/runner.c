#include "runner.h"

#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

/* ggml's CPU back end also uses OpenMP, so the two share their threads. The team has the same
 * size however few the tasks, because OpenMP is slow to change it. */
static void parallel_for(void *pool, int64_t count, lq_task *task, void *job) {
    atomic_llong taken = 0;
#pragma omp parallel num_threads(((const lq_context *)pool)->threads)
    {
        /* Each thread starts with the task of its own number. The shared counter is slower, so it
         * is used only if there are more tasks than threads. */
        int team = omp_get_num_threads();
        for (int64_t i = omp_get_thread_num(); i < count; i = team + taken++) {
            task(job, i);
            if (count <= team) break;
        }
    }
    (void)pool; /* some compilers don't count its use in the pragma */
}

static int cores;

/* They are counted at once, because --cpu-mask may later tie this thread to one of them. */
__attribute__((constructor)) static void count_cores(void) { cores = omp_get_num_procs(); }

void use_threads(lq_context *context, int threads) {
    if (threads > cores) threads = cores;
    context->threads = threads > 1 ? threads : 1;
    context->parallel_for = threads > 1 ? parallel_for : NULL;
    context->pool = context;
}

void dismiss_threads(void) { omp_pause_resource_all(omp_pause_soft); }

bool out_of_memory(node_runner *runner) {
    snprintf(runner->error.message, sizeof runner->error.message, "out of memory");
    return false;
}

bool reserve_workspace(node_runner *runner, size_t size) {
    if (size <= runner->workspace.size) return size > 0;
    free(runner->workspace.data);
    runner->workspace.data = malloc(size);
    runner->workspace.size = runner->workspace.data ? size : 0;
    return runner->workspace.data || out_of_memory(runner);
}
