/* A peer's time means something only if it did the library's job. */
#ifndef BENCH_CHECK_H
#define BENCH_CHECK_H

#include "race.h"

/* Runs each peer once, straight after prepare_call. Those that give other outputs than the
 * library's are reported and leave the race, and the result is then false. */
bool check_peers(bench_race *race, const bench_job *job);

/* Prints --check's line, which names the peers. False if there is none and there should be. */
bool print_checked(const bench_race *race, const bench_job *job);

#endif
