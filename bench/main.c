/* lq-bench: the options, and the loop over cases, sizes and back ends. */
#include "call.h"
#include "check.h"
#include "listed.h"
#include "report.h"
#include "rivals.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage: lq-bench [OPTION]...\n"
    "Times lanequant beside the hardware's limit and beside its peers.\n"
    "\n"
    "  --filter TEXT      run the listed cases whose names contain TEXT (repeatable)\n"
    "  --case NAME        run one case, listed or not (repeatable)\n"
    "  --isa NAME         portable, avx2, avx512 or neon, or a -base form (repeatable);\n"
    "                     the default is each back end that this CPU can run\n"
    "  --size NAME        only cache or memory; a lone case takes either\n"
    "  --shape ROWSxCOLS  the shape of x, or of a product's weights; for flat_quant, ROWS tokens\n"
    "  --threads N        for lanequant and the limit; peers are timed only when N is 1\n"
    "  --seconds S        the least time spent on each result (default 0.1)\n"
    "  --no-peers         time only lanequant and the limit\n"
    "  --json             print a JSON array instead of a table\n"
    "  --list             print the cases and their sizes\n"
    "  --check            time nothing; check on small tensors that peers give lanequant's output\n"
    "  --help\n"
    "\n"
    "A case is named OPERATOR[+VARIANT]/INPUT/OUTPUT[/DIMENSIONS], for example:\n"
    "  block_quant/f16/e5m2/64x64   blocks of 64 rows and 64 columns (0 is the whole axis)\n"
    "  flat_quant/f16/int4/96x160   tokens of 96 by 160\n"
    "  matmul/bf16/int8/m12         12 rows of bf16 times int8 weights\n"
    "  linear/f32/nvfp4/m12         the same with packed weights: mxfp4, nvfp4, int4, int8, e4m3,\n"
    "                               e5m2, mxfp8, hif8, bf16 or f16\n"
    "  linear_pack/nvfp4/packed     packing them\n"
    "\n"
    "Variants:\n";

enum { MOST_CHOICES = 256 };

typedef struct bench_options {
    bench_case cases[MOST_CHOICES];
    lq_isa isas[MOST_CHOICES];
    int case_count, isa_count;
    int sizes, threads;
    int64_t rows, cols;
    double seconds;
    bool no_peers, json, list, check;
} bench_options;

static void add_case(bench_options *options, const char *name) {
    for (int i = 0; i < options->case_count; i++)
        if (!strcmp(options->cases[i].name, name)) return;
    if (options->case_count == MOST_CHOICES) fail("more than %d cases", MOST_CHOICES);
    bench_case *what = &options->cases[options->case_count++];
    if (!parse_case(name, what))
        fail("--case '%s' doesn't name a case; see --help and --list", name);
    if (listed_sizes(name)) what->sizes = listed_sizes(name);
}

static void add_matching_cases(bench_options *options, const char *text) {
    bool found = false;
    for (int i = 0; listed_case(i); i++) {
        if (!strstr(listed_case(i), text)) continue;
        add_case(options, listed_case(i));
        found = true;
    }
    if (!found) fail("--filter '%s' matches no case; see --list", text);
}

static void add_isa(bench_options *options, const char *name) {
    lq_context context = LQ_CONTEXT_DEFAULTS;
    lq_error error;
    if (!lq_isa_from_name(name, &context.isa)) fail("--isa '%s' is no back end; see --help", name);
    if (options->isa_count == MOST_CHOICES) fail("more than %d back ends", MOST_CHOICES);
    if (lq_isa_in_use(&context, &options->isas[options->isa_count++], &error))
        fail("%s", error.message);
}

static double parse_number(const char *option, const char *text, double least, double most) {
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= least && value <= most))
        fail("%s '%s' must be a number from %g to %g", option, text, least, most);
    return value;
}

static void parse_shape(bench_options *options, const char *text) {
    char rows[10] = "", cols[10] = "";
    int end = 0;
    (void)sscanf(text, "%9[0-9]x%9[0-9]%n", rows, cols, &end);
    options->rows = strtoll(rows, NULL, 10);
    options->cols = strtoll(cols, NULL, 10);
    if (text[end] || !options->rows || !options->cols || options->rows * options->cols >> 40)
        fail("--shape '%s' must be like 512x7168, with 1 to 2^40 elements", text);
}

static void parse_options(int argc, char **argv, bench_options *options) {
    static const struct option known[] = {{"filter", required_argument, NULL, 'f'},
                                          {"case", required_argument, NULL, 'c'},
                                          {"isa", required_argument, NULL, 'i'},
                                          {"size", required_argument, NULL, 'z'},
                                          {"shape", required_argument, NULL, 'x'},
                                          {"threads", required_argument, NULL, 't'},
                                          {"seconds", required_argument, NULL, 's'},
                                          {"no-peers", no_argument, NULL, 'n'},
                                          {"json", no_argument, NULL, 'j'},
                                          {"list", no_argument, NULL, 'l'},
                                          {"check", no_argument, NULL, 'k'},
                                          {"help", no_argument, NULL, 'h'},
                                          {NULL, 0, NULL, 0}};
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 'f': add_matching_cases(options, optarg); break;
        case 'c': add_case(options, optarg); break;
        case 'i': add_isa(options, optarg); break;
        case 'z':
            options->sizes = strcmp(optarg, "cache") != 0 ? FROM_MEMORY : IN_CACHE;
            if (strcmp(optarg, size_name(options->sizes)) != 0)
                fail("--size '%s' must be cache or memory", optarg);
            break;
        case 'x': parse_shape(options, optarg); break;
        case 't':
            options->threads = (int)parse_number("--threads", optarg, 1, 1024);
            if (options->threads != strtod(optarg, NULL))
                fail("--threads '%s' must be whole", optarg);
            break;
        case 's': options->seconds = parse_number("--seconds", optarg, 0, 3600); break;
        case 'n': options->no_peers = true; break;
        case 'j': options->json = true; break;
        case 'l': options->list = true; break;
        case 'k': options->check = true; break;
        case 'h':
            fputs(usage, stdout);
            print_variants();
            exit(0);
        default: fail("see --help");
        }
    }
    if (optind < argc) fail("unexpected argument '%s'; see --help", argv[optind]);
    if (!options->case_count) add_matching_cases(options, "");
    if (options->isa_count) return;
    static const lq_isa back_ends[] = {LQ_ISA_AVX512, LQ_ISA_AVX2, LQ_ISA_NEON, LQ_ISA_PORTABLE};
    for (int i = 0; i < COUNT_OF(back_ends); i++)
        if (lq_isa_available(back_ends[i])) add_isa(options, lq_isa_name(back_ends[i]));
}

/* A case with a shape of the user's runs once; an elementwise one, under the nearer size's name. */
static int sizes_to_run(const bench_options *options, const bench_case *what) {
    if (options->rows && is_elementwise(what->op))
        return options->rows * options->cols < 1 << 23 ? IN_CACHE : FROM_MEMORY;
    if (options->rows && what->sizes == BOTH_SIZES && options->sizes == BOTH_SIZES) return IN_CACHE;
    return what->sizes & options->sizes;
}

static void parallel_for(void *pool, int64_t count, lq_task *task, void *job) {
#pragma omp parallel for schedule(dynamic) num_threads(((const lq_context *)pool)->threads)
    for (int64_t i = 0; i < count; i++) task(job, i);
    (void)pool;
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
    enter_openblas(race, job);
}

/* False if a peer should have been there to check. */
static bool print_checked(const bench_job *job, const bench_race *race) {
    int peers = 0;
    printf("%s on %s:", job->what.name, lq_isa_name(job->context.isa));
    for (const race_entrant *entrant = race->entrants; entrant < race->entrants + race->count;
         entrant++) {
        if (!is_peer(entrant) || entrant->method) continue;
        printf(" %s", entrant->name);
        peers++;
    }
    puts(peers ? "" : " no peer");
    return peers > 0 || job->what.weights; /* ggml is optional */
}

/* False if a peer's output differs from the library's. */
static bool run_job(const bench_options *options, bench_job *job, bench_report *report) {
    bool agreed = true;
    for (int i = 0; i < options->isa_count; i++) {
        lq_context context = LQ_CONTEXT_DEFAULTS;
        context.isa = options->isas[i];
        context.threads = options->threads;
        context.parallel_for = options->threads > 1 ? parallel_for : NULL;
        context.pool = &job->context;
        prepare_call(job, &context);

        bench_race race = {0};
        bool peers = !options->no_peers && options->threads == 1;
        if (!options->check) report_progress(report, job);
        enter_all(&race, job, peers);
        /* Checking the largest elementwise jobs would take as long as timing them. */
        if (options->check ||
            (peers && (is_product(job->what.op) || job->rows * job->cols < 1 << 23)))
            agreed &= check_peers(&race, job);
        if (options->check) {
            agreed &= print_checked(job, &race);
            continue;
        }
        race_time(&race, job, options->seconds);
        report_result(report, job, &race);
    }
    return agreed;
}

static bool run_cases(const bench_options *options, bench_report *report) {
    bool agreed = true;
    for (const bench_case *what = options->cases; what < options->cases + options->case_count;
         what++) {
        int64_t rows = options->rows, cols = options->cols;
        if (options->check && !rows) { /* small enough for an emulator */
            rows = what->op == FLAT_QUANT ? 2 : is_elementwise(what->op) ? 130 : 24;
            cols = is_elementwise(what->op) ? 2304 : 256;
        }
        for (int size = IN_CACHE; size <= FROM_MEMORY; size++) {
            if (!(sizes_to_run(options, what) & size)) continue;
            bench_job job;
            job_open(&job, what, size, rows, cols);
            agreed &= run_job(options, &job, report);
            job_close(&job);
            if (options->check) break;
        }
    }
    return agreed;
}

int main(int argc, char **argv) {
    static bench_options options = {.sizes = BOTH_SIZES, .threads = 1, .seconds = 0.1};
    parse_options(argc, argv, &options);

    bench_report report = {.json = options.json};
    for (int i = 0; i < options.case_count; i++) {
        bench_case *what = &options.cases[i];
        /* A single case runs at any size that its operator has. */
        if (options.case_count == 1 && options.sizes != BOTH_SIZES && what->op != FLAT_QUANT)
            what->sizes = options.sizes;
        int sizes = sizes_to_run(&options, what);
        report.total += options.isa_count * __builtin_popcount(sizes);
        if (options.list && sizes)
            printf("%-43s %s\n", what->name,
                   sizes == BOTH_SIZES ? "cache memory" : size_name(sizes));
    }
    if (!report.total) fail("none of these cases has --size %s", size_name(options.sizes));
    if (options.list) return 0;

    if (!options.check) report_begin(&report, options.threads);
    bool agreed = run_cases(&options, &report);
    if (!options.check) report_end(&report);
    return !agreed;
}
