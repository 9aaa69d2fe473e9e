/* A race times the library, the limit and the peers on one job, in interleaved rounds. */
#ifndef BENCH_RACE_H
#define BENCH_RACE_H

#include "job.h"

#ifdef __cplusplus
extern "C" {
#endif

#define LIBRARY "lanequant"
#define LIMIT "limit"
#define ONE_THREAD "one thread" /* the library, for comparison in a race with more */

/* Does the whole job once. Entrants that share a name are methods of one contender, and only the
 * fastest counts. */
typedef void race_run(const bench_job *job, int method);

typedef struct race_entrant {
    const char *name;
    race_run *run;
    int method;
    bool retired;
    int64_t repeats; /* calls a sample */
    double best;     /* seconds a call */
} race_entrant;

typedef struct bench_race {
    race_entrant entrants[32];
    int count;
} bench_race;

void race_enter(bench_race *race, const char *name, race_run *run, int methods);
void race_time(bench_race *race, const bench_job *job, double seconds);
/* Nanoseconds per element for the fastest entrant with that name. */
double race_result(const bench_race *race, const bench_job *job, const char *name);
bool is_peer(const race_entrant *entrant);

/* Runs each peer once, straight after job_use. Those that give other outputs than the library's are
 * reported and leave the race. */
bool check_peers(bench_race *race, const bench_job *job);

/* Each of these enters the race if it can do the job on the job's back end. */
typedef void race_entry(bench_race *race, const bench_job *job);
race_entry enter_limit_baseline, enter_limit_avx2, enter_limit_avx512;
race_entry enter_plain_c_baseline, enter_plain_c_avx2, enter_plain_c_avx512;
race_entry enter_highway, enter_libxsmm, enter_openblas;

/* For the files that are compiled once per instruction set, with -DBENCH_ISA=avx2 and so on. */
#define PER_ISA(name) JOIN_NAMES(name, BENCH_ISA)
#define JOIN_NAMES(name, isa) PASTE_NAMES(name, isa)
#define PASTE_NAMES(name, isa) name##_##isa
#define SPECIALISED static inline __attribute__((always_inline))

static inline bool is_avx512(lq_isa isa) {
    return isa == LQ_ISA_AVX512 || isa == LQ_ISA_AVX512_BASE;
}
static inline bool is_avx2(lq_isa isa) { return isa == LQ_ISA_AVX2 || isa == LQ_ISA_AVX2_BASE; }

#ifdef __cplusplus
}
#endif

#endif
