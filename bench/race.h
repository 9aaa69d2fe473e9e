/* A race times the library, the limit and the peers on one job, in interleaved rounds. */
#ifndef BENCH_RACE_H
#define BENCH_RACE_H

#include "job.h"

#define LIBRARY "lanequant"
#define LIMIT "limit"
#define ONE_THREAD "one thread" /* the library, for comparison in a race with more */
#define ORDINARY "ordinary"     /* the library, on the case without its variant */

/* Does the whole job once. A contender may have several methods, numbered from 0. Each is an entrant
 * of its own under the same name, and only the fastest counts. */
typedef void race_run(const bench_job *job, int method);

typedef struct race_entrant {
    const char *name;
    race_run *run;
    int method;
    bool retired;    /* a slow method, which gets no more samples */
    int64_t repeats; /* calls in a sample */
    double best;     /* seconds for a call */
} race_entrant;

typedef struct bench_race {
    race_entrant entrants[32];
    int count;
} bench_race;

void race_enter(bench_race *race, const char *name, race_run *run, int methods);
/* Times one entrant once. */
void race_sample(race_entrant *entrant, const bench_job *job);
/* Times all entrants in turn, for at least `seconds`. */
void race_time(bench_race *race, const bench_job *job, double seconds);
/* Nanoseconds per element for the fastest entrant with that name. */
double race_result(const bench_race *race, const bench_job *job, const char *name);

bool is_peer(const race_entrant *entrant);
/* True for one entrant of each peer. */
static inline bool names_a_peer(const race_entrant *entrant) {
    return is_peer(entrant) && entrant->method == 0;
}

#endif
