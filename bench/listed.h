/* The cases of a default run. */
#ifndef BENCH_LISTED_H
#define BENCH_LISTED_H

/* NULL past the last one. */
const char *listed_case(int index);

/* The sizes at which that case runs, or 0 if it is not listed. */
int listed_sizes(const char *name);

#endif
