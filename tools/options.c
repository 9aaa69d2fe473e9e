#include "options.h"

#include <getopt.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "checkpoints/files/text.h"
#include "io/console.h"
#include "stream/sweep.h"

enum { MAX_THREADS = 1024 };

static const struct {
    char letter; /* what getopt_long returns for it; only -h is a short option too */
    const char *name, *value, *help;
} known[] = {
    {'s', "scheme", "NAME", SCHEME_NAMES " (default: fp8)"},
    {'b', "block-size", "N|RxC",
     "elements for each scale of fp8, hif8 (up to 128x128), int8 or int4 (32)"},
    {'p', "pow2-scales", NULL, "round the scales of fp8 and hif8 up to powers of two"},
    {'m', "importance", "FILE",
     "each layer's mean squared inputs, for more accurate 4-bit weights"},
    {'o', "only", "PATTERN", "quantise the weights whose names hold this; may be repeated"},
    {'k', "skip", "PATTERN", "leave alone those whose names hold this; may be repeated"},
    {'d', "dtype", "TYPE", "the type of decoded weights: bf16 (the default), f16 or f32"},
    {'n', "dry-run", NULL, "show the plan and write nothing"},
    {'f', "force", NULL, "replace OUT, unless it holds files that are not a model's"},
    {'j', "json", NULL, "print JSON instead of a table"},
    {'B', "input-block-size", "N|RxC",
     "the block size of a quantised input that doesn't record it"},
    {'i', "isa", "NAME", "a back end that `lanequant info` lists (default: the best)"},
    {'t', "threads", "N", "how many threads to use (default: one for each core)"},
    {'h', "help", NULL, NULL},
    {'V', "version", NULL, NULL},
};

static int32_t thread_count(const char *text) {
    char *end;
    long count = strtol(text, &end, 10);
    if (*end || count < 1 || count > MAX_THREADS)
        die_of_usage("--threads is '%s', not a number from 1 to %d", text, MAX_THREADS);
    return (int32_t)count;
}

static void append(const char *const *patterns, const char *pattern) {
    while (*patterns) patterns++;
    *(const char **)patterns = pattern;
}

static void take(options *given, char letter, const char *value) {
    static block input_block;
    switch (letter) {
    case 's':
        given->asked.scheme = scheme_named(value);
        if (!given->asked.scheme) die_of_usage("--scheme is '%s', not " SCHEME_NAMES, value);
        break;
    case 'd':
        given->asked.dtype = lq_type_from_name(value);
        if (!is_float(given->asked.dtype))
            die_of_usage("--dtype is '%s', not bf16, f16 or f32", value);
        break;
    case 'i':
        if (!lq_isa_from_name(value, &given->context.isa))
            die_of_usage("--isa is '%s', which names no back end: see lanequant info", value);
        break;
    case 'B':
        if (!parse_block(value, &input_block))
            die_of_usage("--input-block-size is '%s', not a size such as 128 or 1x128", value);
        given->input_block = &input_block;
        break;
    case 'b': given->block_text = value; break;
    case 'm': given->importance = value; break;
    case 't': given->context.threads = thread_count(value); break;
    case 'o': append(given->asked.only, value); break;
    case 'k': append(given->asked.skip, value); break;
    case 'p': given->asked.pow2_scales = true; break;
    case 'n': given->dry_run = true; break;
    case 'f': given->force = true; break;
    case 'j': given->json = true; break;
    case 'V': given->version = true; break;
    default: given->help = true;
    }
}

/* These depend on the scheme, which may come later on the command line. */
static void settle_scheme(options *given) {
    const scheme *s = given->asked.scheme;
    if (given->asked.pow2_scales && !has_square_block(s))
        die_of_usage("--pow2-scales is for fp8 and hif8, not %s", s->name);
    if (given->importance && !is_four_bit(s))
        die_of_usage("--importance is for mxfp4, nvfp4 and int4, not %s", s->name);
    if (!given->block_text) return;

    static block size;
    problem why;
    if (!parse_scheme_block(s, given->block_text, &size, &why))
        die_of_usage("--block-size %s", why.message);
    /* A block must fit a thread's buffers. */
    if (size.rows * size.cols < 1 || size.rows * size.cols > MAX_BLOCK_ELEMENTS)
        die_of_usage("--block-size is '%s', but a block has at least 1 and at most %d elements",
                     given->block_text, MAX_BLOCK_ELEMENTS);
    given->asked.block = &size;
}

/* Those that this process may run on. */
static int core_count(void) {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online < 1 ? 1 : (int)least(online, MAX_THREADS);
}

void options_parse(int argc, char **argv, options *given) {
    *given = (options){.context = LQ_CONTEXT_DEFAULTS,
                       .asked = {.scheme = scheme_named("fp8"),
                                 .dtype = LQ_BF16,
                                 .only = (const char **)allocate(argc, sizeof(char *)),
                                 .skip = (const char **)allocate(argc, sizeof(char *))}};
    given->context.threads = core_count();
    struct option table[COUNT(known) + 1] = {0};
    for (size_t i = 0; i < COUNT(known); i++)
        table[i] = (struct option){known[i].name, known[i].value != NULL, NULL, known[i].letter};

    for (int letter; (letter = getopt_long(argc, argv, "h", table, NULL)) != -1;) {
        if (letter == '?') die_of_usage("see lanequant --help");
        for (size_t i = 0; i < COUNT(known); i++) {
            if (known[i].letter != letter) continue;
            given->seen |= 1U << i;
            take(given, known[i].letter, optarg);
        }
    }
    settle_scheme(given);
    given->operands = argv + optind;
    given->operand_count = argc - optind;
}

static bool is_allowed(const char *name, const char *const *names) {
    return is_listed(name, names) || is_listed(name, LIST("isa", "threads"));
}

void options_allow(const options *given, const char *command, const char *const *names) {
    for (size_t i = 0; i < COUNT(known); i++)
        if (given->seen >> i & 1 && !is_allowed(known[i].name, names))
            die_of_usage("%s has no option --%s", command, known[i].name);
}

void options_print(const char *const *names) {
    for (size_t i = 0; i < COUNT(known); i++)
        if (is_allowed(known[i].name, names))
            printf("  --%s %-*s%s\n", known[i].name, 23 - (int)strlen(known[i].name),
                   known[i].value ? known[i].value : "", known[i].help);
}

void options_free(options *given) {
    free((void *)given->asked.only);
    free((void *)given->asked.skip);
}
