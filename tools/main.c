#include <getopt.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "io/json.h"
#include "options.h"
#include "run/call.h"

static const char usage[] =
    "Usage: lanequant info\n"
    "       lanequant run [--isa NAME] [--threads N] OP IN OUT [ATTRIBUTE=VALUE]...\n"
    "       lanequant --help | --version\n";

static void command_info(const options *given) {
    lq_isa chosen;
    lq_error error;
    if (lq_isa_in_use(&given->context, &chosen, &error)) die("%s", error.message);
    printf("lanequant %s\nback ends:", lq_version());
    for (lq_isa isa = LQ_ISA_PORTABLE; lq_isa_name(isa); isa++)
        if (lq_isa_available(isa)) printf(" %s", lq_isa_name(isa));
    printf("\nchosen: %s\nextensions: %s\nthreads: %d\n", lq_isa_name(chosen),
           *lq_isa_extensions(chosen) ? lq_isa_extensions(chosen) : "none", given->context.threads);
}

int main(int argc, char **argv) {
    static const struct option known[] = {{"isa", 1, 0, 'i'},
                                          {"threads", 1, 0, 't'},
                                          {"help", 0, 0, 'h'},
                                          {"version", 0, 0, 'V'},
                                          {0}};
    options given = {.context = LQ_CONTEXT_DEFAULTS};
    given.context.threads = omp_get_max_threads();
    start_json();
    for (int letter; (letter = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (letter == 'i' && !lq_isa_from_name(optarg, &given.context.isa))
            die_of_usage("--isa %s is no back end", optarg);
        if (letter == 't') given.context.threads = (int32_t)strtol(optarg, NULL, 10);
        if (letter == 'h') fputs(usage, stdout), print_operators();
        if (letter == 'V') print_line("lanequant %s", lq_version());
        if (letter == 'h' || letter == 'V') return 0;
        if (letter == '?') return 2;
    }
    given.operands = argv + optind + 1;
    given.operand_count = argc - optind - 1;
    if (given.operand_count == 0 && strcmp(argv[optind], "info") == 0)
        command_info(&given);
    else if (given.operand_count >= 3 && strcmp(argv[optind], "run") == 0)
        command_run(&given);
    else
        die_of_usage("see lanequant --help");
    return 0;
}
