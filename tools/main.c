/* Picks the command, and prints help. */
#include "checkpoints/files/text.h"
#include "commands.h"
#include "io/console.h"

static void command_info(const options *given) {
    lq_isa chosen = given->context.isa;
    printf("lanequant %s\nback ends:", lq_version());
    for (lq_isa isa = LQ_ISA_PORTABLE; lq_isa_name(isa); isa++)
        if (lq_isa_available(isa)) printf(" %s", lq_isa_name(isa));
    printf("\nchosen: %s\nextensions: %s\nthreads: %d\n", lq_isa_name(chosen),
           *lq_isa_extensions(chosen) ? lq_isa_extensions(chosen) : "none", given->context.threads);
}

typedef struct command {
    const char *name, *operands;
    int least_operands, most_operands;
    const char *const *options; /* their names, apart from those that all commands take */
    void (*run)(const options *given);
    const char *summary;
} command;

static const command commands[] = {
    {"quantize", " IN OUT", 2, 2,
     LIST("scheme", "block-size", "pow2-scales", "importance", "only", "skip", "dry-run", "force",
          "input-block-size"),
     command_quantize, "Quantise a model's linear weights and copy the rest"},
    {"dequantize", " IN OUT", 2, 2, LIST("dtype", "dry-run", "force", "input-block-size"),
     command_dequantize, "Decode a model's quantised weights and copy the rest"},
    {"inspect", " IN", 1, 1, LIST("json", "input-block-size"), command_inspect,
     "List a model's scheme, tensors, sizes and NaN counts"},
    {"compare", " A B", 2, 2, LIST("json", "input-block-size"), command_compare,
     "List each tensor's error in B against A, worst first"},
    {"run", " OP IN OUT [ATTRIBUTE=VALUE]...", 3, INT32_MAX, LIST("force"), command_run,
     "Run one operator on the tensors of a safetensors file"},
    {"info", "", 0, 0, LIST(NULL), command_info,
     "List the back ends that this CPU can run, and the one chosen"},
};

static void print_help(void) {
    puts("Usage: lanequant COMMAND [OPTION]... [OPERAND]...\n");
    for (size_t i = 0; i < COUNT(commands); i++)
        printf("  %-12s%s\n", commands[i].name, commands[i].summary);
    printf(
        "\nA model is a safetensors file, a Hugging Face folder or a diffusers pipeline.\n"
        "For example:\n\n"
        "  lanequant quantize model model-fp8\n"
        "  lanequant compare model model-fp8\n\n"
        "`lanequant COMMAND --help` lists a command's options, and --version prints the "
        "version.\n\n"
        "Limits: a header, index or config.json holds at most %d MiB of JSON, with %d levels of\n"
        "nesting. A model holds at most %d tensors.\n",
        MAX_JSON_BYTES >> 20, MAX_JSON_DEPTH, MAX_TENSORS);
}

static void print_command_help(const command *chosen) {
    printf("Usage: lanequant %s [OPTION]...%s\n%s.\n\n", chosen->name, chosen->operands,
           chosen->summary);
    options_print(chosen->options);
    if (chosen->run == command_run) print_operators();
}

static const command *take_command(options *given) {
    if (given->operand_count == 0) die_of_usage("no command was given: see lanequant --help");
    const char *name = *given->operands++;
    given->operand_count--;
    for (size_t i = 0; i < COUNT(commands); i++)
        if (same_text(commands[i].name, name)) return &commands[i];
    die_of_usage("'%s' is no command: see lanequant --help", name);
}

static void run_command(const command *chosen, options *given) {
    options_allow(given, chosen->name, chosen->options);
    if (given->operand_count < chosen->least_operands ||
        given->operand_count > chosen->most_operands)
        die_of_usage("usage: lanequant %s [OPTION]...%s", chosen->name, chosen->operands);
    lq_isa isa;
    lq_error error;
    if (lq_isa_in_use(&given->context, &isa, &error)) die("%s", error.message);
    given->context.isa = isa;
    chosen->run(given);
}

int main(int argc, char **argv) {
    options given;
    prepare_for_limits();
    options_parse(argc, argv, &given);
    if (given.version)
        printf("lanequant %s\n", lq_version());
    else if (given.help && given.operand_count == 0)
        print_help();
    else if (given.help)
        print_command_help(take_command(&given));
    else
        run_command(take_command(&given), &given);
    options_free(&given);
    if (fflush(stdout) || ferror(stdout)) die_of_errno("standard output");
    return 0;
}
