/* The cases of a default run. */
#ifndef BENCH_LISTED_H
#define BENCH_LISTED_H

#include <stdbool.h>

/* NULL past the last one. */
const char *listed_case(int index);

/* Whether the case is one of the rarer elementwise ones, which are not timed from memory. */
bool is_listed_for_cache_only(const char *name);

#endif
