#include "race.h"

#include "fail.h"

#include <math.h>
#include <omp.h>
#include <string.h>

enum { LEAST_ROUNDS = 3, FINALISTS = 3 };
#define SAMPLE_SECONDS 4e-4
#define WARM_UP_SECONDS 4e-3

void race_enter(bench_race *race, const char *name, race_run *run, int methods) {
    if (race->count + methods > COUNT_OF(race->entrants)) fail("no room for %s", name);
    for (int method = 0; method < methods; method++)
        race->entrants[race->count++] = (race_entrant){
            .name = name, .run = run, .method = method, .repeats = 1, .best = INFINITY};
}

bool is_peer(const race_entrant *entrant) {
    static const char *const others[] = {LIBRARY, LIMIT, ONE_THREAD, ORDINARY};
    for (int i = 0; i < COUNT_OF(others); i++)
        if (!strcmp(entrant->name, others[i])) return false;
    return true;
}

void race_sample(race_entrant *entrant, const bench_job *job) {
    /* The entrant before may have pushed the data out of cache, which matters to short calls. */
    if (job->size == IN_CACHE && entrant->best < WARM_UP_SECONDS)
        entrant->run(job, entrant->method);
    double start = omp_get_wtime();
    for (int64_t i = 0; i < entrant->repeats; i++) entrant->run(job, entrant->method);
    double seconds = (omp_get_wtime() - start) / (double)entrant->repeats;
    entrant->best = fmin(entrant->best, seconds);
    entrant->repeats = 1 + (int64_t)(SAMPLE_SECONDS / fmax(entrant->best, 1e-8));
}

/* A contender keeps its few fastest methods, and none that takes half as long again as its best. */
static void retire_slow_methods(bench_race *race) {
    for (int i = 0; i < race->count; i++) {
        race_entrant *entrant = &race->entrants[i];
        int faster = 0;
        for (const race_entrant *rival = race->entrants; rival < race->entrants + race->count;
             rival++) {
            if (strcmp(rival->name, entrant->name) != 0) continue;
            faster += rival->best < entrant->best;
            entrant->retired |= rival->best * 1.5 < entrant->best;
        }
        entrant->retired |= faster >= FINALISTS;
    }
}

/* Other programs and interrupts only ever add time, so the best sample is the result. */
void race_time(bench_race *race, const bench_job *job, double seconds) {
    double start = omp_get_wtime();
    for (int round = 0; round < LEAST_ROUNDS || omp_get_wtime() - start < seconds; round++) {
        for (int i = 0; i < race->count; i++) {
            race_entrant *entrant = &race->entrants[i];
            /* Long calls vary little, so they get two samples, and very long ones get one. */
            if (round == LEAST_ROUNDS - 1 && entrant->best > seconds) continue;
            if (isfinite(entrant->best) && entrant->best > 5 * seconds + 0.1) continue;
            if (!entrant->retired) race_sample(entrant, job);
        }
        if (omp_get_wtime() - start > seconds / 3) retire_slow_methods(race);
    }
}

double race_result(const bench_race *race, const bench_job *job, const char *name) {
    double best = INFINITY;
    for (int i = 0; i < race->count; i++)
        if (!strcmp(race->entrants[i].name, name)) best = fmin(best, race->entrants[i].best);
    if (job->ordinary && !strcmp(name, ORDINARY)) job = job->ordinary;
    return best * 1e9 / (double)(job->rows * job->cols);
}
