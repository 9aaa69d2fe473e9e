/* A peer's time means something only if it did the library's job. */
#ifndef BENCH_CHECK_H
#define BENCH_CHECK_H

#include "race.h"

/* Runs each peer once, straight after prepare_call. Those that give other outputs than the
 * library's are reported and leave the race. */
bool check_peers(bench_race *race, const bench_job *job);

#endif
