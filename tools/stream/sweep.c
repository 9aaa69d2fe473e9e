#include "stream/sweep.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "catalogue/pool.h"
#include "io/console.h"

enum {
    ALL_ELEMENTS = 4 << 20, /* in all workers' buffers together: 52 MiB */
    MAX_WORKERS = ALL_ELEMENTS / MAX_BLOCK_ELEMENTS,
    CACHED_ELEMENTS = 128 << 10 /* a tile of this size stays in a core's cache between steps */
};

crew crew_start(const lq_context *context, int64_t bytes_total) {
#ifdef __GLIBC__
    malloc_trim(0); /* parsing large headers leaves much memory free but resident */
#endif
    crew team = {.count = (int)least(context->threads, MAX_WORKERS), .bytes_total = bytes_total};
    team.workers = allocate(team.count, sizeof(worker));
    int64_t capacity = ALL_ELEMENTS / team.count & ~1; /* even, for 4-bit elements */
    for (int i = 0; i < team.count; i++)
        team.workers[i] = worker_new(context, capacity, team.count);
    return team;
}

void crew_finish(crew *team) {
    for (int i = 0; i < team->count; i++) worker_free(&team->workers[i]);
    free(team->workers);
    if (isatty(STDERR_FILENO)) fputs("\r\033[K", stderr);
}

/* To a multiple of the unit, but not to 0. */
static int64_t round_down(int64_t length, int64_t unit) {
    return length < unit ? unit : length / unit * unit;
}

/* What suits the decoders of both weights. */
static reading_advice advice_for(const worker *self, const job *work) {
    reading_advice first = decoder_advice(self->decoder, work->source);
    if (!work->other || first.rows_in_turn) return first;
    reading_advice second = decoder_advice(self->other_decoder, work->other);
    return second.rows_in_turn || second.rows > first.rows ? second : first;
}

/* Tiles have whole rows where those fit, since each row of a narrower tile costs a system call. */
static block tile_size(const job *work, int64_t advised_rows, int64_t capacity) {
    block unit = work->unit.rows ? work->unit : (block){1, 2};
    int64_t cols = work->shape.cols, cached = least(CACHED_ELEMENTS, capacity);
    while (advised_rows > 1 && cols > capacity / advised_rows) advised_rows /= 2;
    if (advised_rows % unit.rows == 0) unit.rows = advised_rows;
    if (unit.rows == 1 && cols > cached) return (block){1, round_down(cached, unit.cols)};
    if (unit.rows * cols > capacity)
        return (block){unit.rows, round_down(capacity / unit.rows, unit.cols)};
    return (block){round_down(cached / cols, unit.rows), cols};
}

static void show_progress(const crew *team) {
    static double last_shown;
    double now = seconds_now();
    if (now - last_shown < 0.2) return;
    last_shown = now;
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "\r%3.0f%% of %s",
                100.0 * (double)team->bytes_done / (double)team->bytes_total,
                format_size(team->bytes_total).text);
}

static void report_tile(crew *team, job *work, const tally *sums, double bytes) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    add_tally(&work->sums, sums);
    team->bytes_done += (int64_t)bytes;
    show_progress(team);
    pthread_mutex_unlock(&lock);
}

/* Every thread calls this, and goes on to the next job as soon as no tile is left to take. */
static void share_job(crew *team, const worker *self, job *work) {
    grid shape = work->shape;
    if (shape.matrices * shape.rows * shape.cols == 0) return;
    reading_advice advice = advice_for(self, work);
    block size = tile_size(work, advice.rows, self->capacity);
    int64_t down = divide_up(shape.rows, size.rows), across = divide_up(shape.cols, size.cols);
    int64_t count = shape.matrices * down * across;
    /* How many tiles in a row go to one thread, so that its decoder reads each band only once. */
    int64_t in_turn = advice.rows_in_turn >= shape.rows ? down * across
                      : advice.rows_in_turn > size.rows ? advice.rows_in_turn / size.rows * across
                                                        : 1;
    double bytes = (double)work->source->data.tensor->bytes * (work->share > 0 ? work->share : 1);
    for (int64_t first; (first = atomic_fetch_add(&work->taken, in_turn)) < count;) {
        for (int64_t i = first; i < least(first + in_turn, count); i++) {
            tile part = {i / across / down, i / across % down * size.rows, i % across * size.cols,
                         0, 0};
            part.rows = least(size.rows, shape.rows - part.row);
            part.cols = least(size.cols, shape.cols - part.col);
            tally sums = {0};
            work->visit(self, work, part, &sums);
            report_tile(team, work, &sums, bytes / (double)count);
        }
    }
}

typedef struct sweeping {
    crew *team;
    job *jobs;
    size_t count;
    atomic_int arrivals;
} sweeping;

static void share_jobs(void *argument) {
    sweeping *all = argument;
    const worker *self = &all->team->workers[all->arrivals++];
    for (size_t i = 0; i < all->count; i++) share_job(all->team, self, &all->jobs[i]);
}

void sweep(crew *team, job *jobs, size_t count) {
    for (size_t i = 0; i < count; i++) jobs[i].taken = 0;
    pool_run(team->count - 1, share_jobs, &(sweeping){team, jobs, count, 0});
}
