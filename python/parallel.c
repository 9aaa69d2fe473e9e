/* PyTorch's OpenMP threads spin for milliseconds after each of its operators, so any other threads
 * would have to fight them for the cores. We therefore run on them where we can. Linking OpenMP
 * ourselves could load a second runtime, so we look up the one that PyTorch has loaded. */
#include "parallel.h"

#include <dlfcn.h>
#include <pthread.h>

#include "catalogue/pool.h"

/* What `#pragma omp parallel` compiles to. GNU's, LLVM's and Intel's runtimes all have it. */
typedef void openmp_parallel(void (*work)(void *), void *argument, unsigned threads,
                             unsigned flags);
typedef int openmp_max_threads(void);

static openmp_parallel *shared_parallel;
static openmp_max_threads *_Atomic shared_max_threads; /* NULL while nothing is shared */

/* GNU's runtime would wait for ever for the threads that the child has lost. */
static void after_fork(void) {
    shared_max_threads = NULL;
    pool_forget();
}

bool parallel_prepare(void) { return pthread_atfork(NULL, NULL, after_fork) == 0; }

void parallel_share_with(const char *library_path) {
    void *library = dlopen(library_path, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return;
    shared_parallel = (openmp_parallel *)dlsym(library, "GOMP_parallel");
    if (shared_parallel)
        shared_max_threads = (openmp_max_threads *)dlsym(library, "omp_get_max_threads");
}

void parallel_for(void *pool, int64_t count, lq_task *task, void *job) {
    const lq_context *context = pool;
    int threads = count < context->threads ? (int)count : context->threads;
    openmp_max_threads *max_threads = shared_max_threads;
    /* OpenMP would end the threads that a call leaves out. So all of its threads are called, and
     * those that find no vacancy return at once. */
    if (max_threads && threads <= max_threads())
        shared_parallel(pool_drain, &(task_queue){task, job, count, 0, threads}, 0, 0);
    else
        pool_parallel_for(pool, count, task, job);
}
