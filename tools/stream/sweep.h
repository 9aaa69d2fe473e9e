/* Visits every tile of many tensors on all threads, and shows progress on a terminal. */
#ifndef LANEQUANT_SWEEP_H
#define LANEQUANT_SWEEP_H

#include "stream/tally.h"
#include "stream/tiles.h"

enum { MAX_BLOCK_ELEMENTS = 1 << 16 }; /* a worker's capacity is at least this */

typedef struct job job;
typedef void visitor(const worker *self, const job *work, tile part, tally *sums);

struct job {
    visitor *visit;
    const weight *source;
    const weight *other;  /* what the source is compared with, if anything */
    const void *settings; /* the visitor's own */
    grid shape;
    block unit;   /* no tile splits one of these, even if it exceeds a worker's capacity */
    double share; /* the part of the source that it covers, for showing progress; 0 is all */
    tally sums;   /* of all visits */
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
