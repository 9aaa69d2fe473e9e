/* How the commands go through a model with all threads and little memory. A job cuts one weight
 * into tiles, and names a visitor to call for each. A sweep shares the tiles of many jobs among a
 * crew of workers, one for each thread, and shows its progress on a terminal. */
#ifndef LANEQUANT_SWEEP_H
#define LANEQUANT_SWEEP_H

#include "stream/tally.h"
#include "stream/worker.h"

enum { MAX_BLOCK_ELEMENTS = 1 << 16 }; /* a worker's capacity is at least this */

typedef struct job job;
typedef void visitor(const worker *self, const job *work, tile part, tally *sums);

struct job {
    visitor *visit;
    const weight *source;
    const weight *other;  /* what the source is compared with, if anything */
    const void *settings; /* the visitor's own */
    grid shape;           /* what is cut into tiles */
    block unit;   /* optional: tiles are made of these, even if one exceeds a worker's capacity */
    double share; /* for progress: the fraction of the source that it covers, or 0 for all */
    tally sums;   /* of all visits */
    _Atomic int64_t taken; /* the tiles that workers have begun */
};

typedef struct crew {
    worker *workers;
    int count;
    int64_t bytes_done, bytes_total; /* of the jobs' sources, over all sweeps */
} crew;

/* A crew reads the weights of open models only, and must finish before they are freed. */
crew crew_start(const lq_context *context, int64_t bytes_total);
void sweep(crew *team, job *jobs, size_t count);
void crew_finish(crew *team);

#endif
