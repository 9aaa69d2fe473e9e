#include "options.h"

#include "fail.h"
#include "listed.h"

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
    "  --shape ROWSxCOLS  the shape of x, or of a product's weights; for flat_quant, ROWS tokens;\n"
    "                     for attention, ROWS cells and heads of COLS\n"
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
    "  linear/f32/nvfp4/m12         the same with packed weights: mxfp4, nvfp4, int4, int4_128,\n"
    "                               int8, e4m3, e5m2, mxfp8, hif8, bf16, f16, or GGUF's q4_k etc.\n"
    "  linear_pack/nvfp4/packed     packing them\n"
    "  feedback_quant/bf16/q4_k     error feedback, to int4, int4_128, nvfp4, mxfp4 or q4_k\n"
    "  attention/f32/q8_0/t12       12 tokens of 32 heads of 128, and 8 cache heads of 4,096 "
    "cells\n"
    "\n"
    "Variants:\n";

static void add_case(bench_options *options, const char *name) {
    for (int i = 0; i < options->case_count; i++)
        if (!strcmp(options->cases[i].name, name)) return;
    if (options->case_count == MOST_CHOICES) fail("more than %d cases", MOST_CHOICES);
    bench_case *what = &options->cases[options->case_count++];
    if (!parse_case(name, what))
        fail("--case '%s' doesn't name a case; see --help and --list", name);
    if (is_listed_for_cache_only(name)) what->sizes = IN_CACHE;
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

static void add_available_isas(bench_options *options) {
    static const lq_isa back_ends[] = {LQ_ISA_AVX512, LQ_ISA_AVX2, LQ_ISA_NEON, LQ_ISA_PORTABLE};
    for (int i = 0; i < COUNT_OF(back_ends); i++)
        if (lq_isa_available(back_ends[i])) add_isa(options, lq_isa_name(back_ends[i]));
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

static int parse_size(const char *text) {
    if (!strcmp(text, size_name(IN_CACHE))) return IN_CACHE;
    if (!strcmp(text, size_name(FROM_MEMORY))) return FROM_MEMORY;
    fail("--size '%s' must be cache or memory", text);
}

/* `wanted` is what --size asks for. With --shape a case runs only once, and an elementwise one is
 * then named after the size that its shape is nearer to. */
static int sizes_to_run(const bench_options *options, const bench_case *what, int wanted) {
    if (options->rows && is_elementwise(what->op))
        return options->rows * options->cols < MANY_ELEMENTS ? IN_CACHE : FROM_MEMORY;
    /* A lone case runs at either size, except that FlatQuant has only one. */
    if (options->case_count == 1 && wanted != BOTH_SIZES && what->op != FLAT_QUANT) return wanted;
    int sizes = what->sizes & wanted;
    return options->rows && sizes == BOTH_SIZES ? IN_CACHE : sizes;
}

static void choose_sizes(bench_options *options, int wanted) {
    bool any = false;
    for (int i = 0; i < options->case_count; i++) {
        options->cases[i].sizes = sizes_to_run(options, &options->cases[i], wanted);
        any |= options->cases[i].sizes != 0;
    }
    if (!any) fail("none of these cases has --size %s", size_name(wanted));
}

void parse_options(int argc, char **argv, bench_options *options) {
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
    *options = (bench_options){.threads = 1, .seconds = 0.1};
    int sizes = BOTH_SIZES;
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 'f': add_matching_cases(options, optarg); break;
        case 'c': add_case(options, optarg); break;
        case 'i': add_isa(options, optarg); break;
        case 'z': sizes = parse_size(optarg); break;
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
    if (!options->isa_count) add_available_isas(options);
    choose_sizes(options, sizes);
}
