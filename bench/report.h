/* Results go to standard output, as a table or a JSON array, and progress to standard error. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include "race.h"

typedef struct bench_report {
    bool json;
    int done, total; /* results */
} bench_report;

void report_begin(const bench_report *report, int threads);
void report_progress(const bench_report *report, const bench_job *job);
void report_result(bench_report *report, const bench_job *job, const bench_race *race);
void report_end(const bench_report *report);

#endif
