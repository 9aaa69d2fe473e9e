/* lq-bench times the library beside the hardware's limit and beside its peers.
 *
 * A case (cases.h) names what to time. At each size it becomes a job (job.h), which has tensors.
 * On each back end the job gets a race (race.h) between the library's call (call.h) and its rivals
 * (rivals.h). The peers' outputs are checked (check.h), and the times are reported (report.h). */
#include "call.h"
#include "check.h"
#include "options.h"
#include "report.h"
#include "rivals.h"

#include <stdio.h>

static void parallel_for(void *pool, int64_t count, lq_task *task, void *job) {
#pragma omp parallel for schedule(dynamic) num_threads(((const lq_context *)pool)->threads)
    for (int64_t i = 0; i < count; i++) task(job, i);
    (void)pool; /* some compilers don't count its use in the pragma */
}

static void call_on_one_thread(const bench_job *job, int method) {
    bench_job alone = *job;
    alone.context.threads = 1;
    alone.context.parallel_for = NULL;
    call_library(&alone, method);
}

static void call_ordinary(const bench_job *job, int method) { call_library(job->ordinary, method); }

static void enter_all(bench_race *race, const bench_job *job, bool peers) {
    race_entry *limit = enter_limit_baseline, *plain_c = enter_plain_c_baseline;
#ifdef __x86_64__
    if (is_avx2(job->context.isa)) limit = enter_limit_avx2, plain_c = enter_plain_c_avx2;
    if (is_avx512(job->context.isa)) limit = enter_limit_avx512, plain_c = enter_plain_c_avx512;
#endif
    race_enter(race, LIBRARY, call_library, 1);
    if (job->context.threads > 1) race_enter(race, ONE_THREAD, call_on_one_thread, 1);
    if (job->ordinary) race_enter(race, ORDINARY, call_ordinary, 1);
    limit(race, job);
    if (!peers) return;
    plain_c(race, job);
#ifdef HAVE_GGML
    enter_ggml(race, job);
#endif
#ifdef HAVE_HIGHWAY
    enter_highway(race, job);
#endif
#ifdef HAVE_LIBXSMM
    enter_libxsmm(race, job);
#endif
#ifdef HAVE_OPENBLAS
    enter_openblas(race, job);
#endif
}

static bool has_peers(const bench_options *options) {
    return !options->no_peers && options->threads == 1;
}

static bench_race start_race(const bench_options *options, bench_job *job, lq_isa isa) {
    lq_context context = LQ_CONTEXT_DEFAULTS;
    context.isa = isa;
    context.threads = options->threads;
    context.parallel_for = options->threads > 1 ? parallel_for : NULL;
    context.pool = &job->context;
    prepare_call(job, &context);

    bench_race race = {0};
    enter_all(&race, job, has_peers(options));
    return race;
}

/* The job is small enough for an emulator, unless --shape says otherwise. */
static bool check_case(const bench_options *options, const bench_case *what) {
    int64_t rows = options->rows, cols = options->cols;
    if (!rows) {
        rows = what->op == FLAT_QUANT ? 2 : is_elementwise(what->op) ? 130 : 24;
        cols = is_elementwise(what->op) ? 2304 : what->op == ATTENTION ? 64 : 256;
    }
    bench_job job;
    job_open(&job, what, what->sizes & IN_CACHE || what->op == ATTENTION ? IN_CACHE : FROM_MEMORY,
             rows, cols);
    bool agreed = true;
    for (int i = 0; i < options->isa_count; i++) {
        bench_race race = start_race(options, &job, options->isas[i]);
        agreed &= check_peers(&race, &job);
        agreed &= print_checked(&race, &job);
    }
    job_close(&job);
    return agreed;
}

static bool time_case(const bench_options *options, const bench_case *what, int size,
                      bench_report *report) {
    bench_job job;
    job_open(&job, what, size, options->rows, options->cols);
    /* Checking the largest elementwise jobs would take as long as timing them. */
    bool is_checked =
        has_peers(options) && (is_product(what->op) || job.rows * job.cols < MANY_ELEMENTS);
    bool agreed = true;
    for (int i = 0; i < options->isa_count; i++) {
        report_progress(report, &job);
        bench_race race = start_race(options, &job, options->isas[i]);
        if (is_checked) agreed &= check_peers(&race, &job);
        race_time(&race, &job, options->seconds);
        report_result(report, &job, &race);
    }
    job_close(&job);
    return agreed;
}

/* These two return false if a peer's output differs from the library's. */

static bool check_cases(const bench_options *options) {
    bool agreed = true;
    for (int i = 0; i < options->case_count; i++)
        if (options->cases[i].sizes) agreed &= check_case(options, &options->cases[i]);
    return agreed;
}

static bool time_cases(const bench_options *options) {
    bench_report report = {.json = options->json};
    for (int i = 0; i < options->case_count; i++)
        report.total += options->isa_count * __builtin_popcount(options->cases[i].sizes);
    report_begin(&report, options->threads);
    bool agreed = true;
    for (int i = 0; i < options->case_count; i++)
        for (int size = IN_CACHE; size <= FROM_MEMORY; size++)
            if (options->cases[i].sizes & size)
                agreed &= time_case(options, &options->cases[i], size, &report);
    report_end(&report);
    return agreed;
}

static void list_cases(const bench_options *options) {
    for (int i = 0; i < options->case_count; i++) {
        const bench_case *what = &options->cases[i];
        if (what->sizes) printf("%-43s %s\n", what->name, size_name(what->sizes));
    }
}

int main(int argc, char **argv) {
    static bench_options options;
    parse_options(argc, argv, &options);
    if (options.list) {
        list_cases(&options);
        return 0;
    }
    bool agreed = options.check ? check_cases(&options) : time_cases(&options);
    return agreed ? 0 : 1;
}
