/* lq-bench's command line. */
#ifndef BENCH_OPTIONS_H
#define BENCH_OPTIONS_H

#include "cases.h"

enum { MOST_CHOICES = 256 };

/* An elementwise job with this many elements counts as one from memory. */
enum { MANY_ELEMENTS = 1 << 23 };

typedef struct bench_options {
    bench_case cases[MOST_CHOICES]; /* each with the sizes to run it at, which may be none */
    lq_isa isas[MOST_CHOICES];
    int case_count, isa_count;
    int threads;
    int64_t rows, cols; /* 0 without --shape */
    double seconds;
    bool no_peers, json, list, check;
} bench_options;

/* Exits after --help, or with a message if the options are wrong. */
void parse_options(int argc, char **argv, bench_options *options);

#endif
