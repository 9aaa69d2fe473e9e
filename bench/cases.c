#include "cases.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const operator_names[] = {
    [CAST] = "cast",
    [BLOCK_QUANT] = "block_quant",
    [BLOCK_DEQUANT] = "block_dequant",
    [MX_QUANT] = "mx_quant",
    [NV_QUANT] = "nv_quant",
    [GROUPED_QUANT_MAX] = "grouped_quant_max",
    [QUANT] = "quant",
    [ANTI_QUANT] = "anti_quant",
    [AMCT_QUANT] = "amct_quant",
    [AMCT_WEIGHT_QUANT] = "amct_weight_quant",
    [AMCT_DEQUANT] = "amct_dequant",
    [AMCT_ANTI_QUANT] = "amct_anti_quant",
    [FLAT_QUANT] = "flat_quant",
    [FEEDBACK_QUANT] = "feedback_quant",
    [MATMUL] = "matmul",
    [LINEAR] = "linear",
    [LINEAR_PACK] = "linear_pack",
    [ATTENTION] = "attention",
};

static const weight_format weight_formats[] = {
    {"mxfp4", LQ_E2M1, LQ_E8M0, 1, 32},  {"nvfp4", LQ_E2M1, LQ_E4M3, 1, 16},
    {"int4", LQ_INT4, LQ_F16, 1, 32},    {"int4_128", LQ_INT4, LQ_F16, 1, 128},
    {"int8", LQ_INT8, LQ_F16, 1, 32},    {"e4m3", LQ_E4M3, LQ_F32, 128, 128},
    {"e5m2", LQ_E5M2, LQ_F32, 128, 128}, {"hif8", LQ_HIF8, LQ_F32, 128, 128},
    {"mxfp8", LQ_E4M3, LQ_E8M0, 1, 32},
};

/* Sets of operators, with a bit for each. */
enum {
    ELEMENTWISE = (1 << FLAT_QUANT) - 1,
    ROUNDING = 1 << CAST | 1 << BLOCK_QUANT | 1 << GROUPED_QUANT_MAX | 1 << QUANT,
    BLOCKWISE = 1 << BLOCK_QUANT | 1 << BLOCK_DEQUANT,
    BROADCASTING = 1 << QUANT | 1 << ANTI_QUANT | 1 << AMCT_WEIGHT_QUANT
};

static const struct {
    const char *name;
    int operators; /* those that it applies to */
    const char *meaning;
} variants[] = {
    [NO_VARIANT] = {"", -1, NULL},
    [HYBRID] = {"+hybrid", ROUNDING, "hif8's hybrid rounding"},
    [POW2] = {"+pow2", 1 << BLOCK_QUANT, "power-of-two scales"},
    [SPARSE] = {"+sparse", ELEMENTWISE, "half of the 128-element runs, at random, are zero"},
    [SUBNORMAL] = {"+subnormal", ELEMENTWISE, "subnormal input, or else subnormal scales"},
    [RAGGED] = {"+ragged", ELEMENTWISE, "rows 86 elements shorter, so unaligned and with tails"},
    [SHORT] = {"+short", ELEMENTWISE, "as many elements, in rows of 96"},
    [ONE_ROW] = {"+one_row", ELEMENTWISE, "one row a call"},
    [TENFOLD] = {"+tenfold", ELEMENTWISE, "ten times the rows"},
    [ONE_COLUMN] = {"+one_column", BLOCKWISE, "as many elements, in rows of 1"},
    [TWO_COLUMNS] = {"+two_columns", BLOCKWISE, "as many elements, in rows of 2"},
    [PER_COLUMN] = {"+per_column", BROADCASTING | 1 << AMCT_DEQUANT,
                    "a scale and an offset for each column"},
    [PER_ROW] = {"+per_row", BROADCASTING, "a scale and an offset for each row"},
    [MANY_GROUPS] = {"+many_groups", 1 << GROUPED_QUANT_MAX | 1 << MATMUL,
                     "8 groups a row, most of them empty; for matmul, 8 experts"},
    [ONE_TOKEN] = {"+one_token", 1 << FLAT_QUANT, "one token a call, with packed factors"},
    [CHANNEL_SCALE] = {"+channel_scale", 1 << FLAT_QUANT, "a scale for each element of a token"},
    [BLOCKS] = {"+blocks", 1 << MATMUL, "1x128 scales on both sides, not one a row"},
    [SEARCH] = {"+search", 1 << BLOCK_QUANT | 1 << MX_QUANT | 1 << NV_QUANT,
                "the scale search, with importance"},
    [OWN_SCALE] = {"+own_scale", 1 << NV_QUANT, "the tensor scale comes from x, and is not given"},
    [SMALL] = {"+small", 1 << LINEAR, "weights of 576x576"},
    [EXPERTS] = {"+experts", 1 << LINEAR, "each row chooses 8 of 128 experts of 768x2048"},
    [PRECISE] = {"+precise", 1 << LINEAR, "activations in two int8 planes"},
    [SHIFT] = {"+shift", 1 << LINEAR, "a shift beside each scale, as GPTQ and AWQ have"},
    [SMALL_HEADS] = {"+small_heads", 1 << ATTENTION, "heads of 64"},
    [UNGROUPED] = {"+ungrouped", 1 << ATTENTION, "heads of 64, with a cache head for each"},
    [LONG_CACHE] = {"+long", 1 << ATTENTION, "16,384 cells"},
};

bool has_ordinary_form(case_variant variant) {
    return 1 << variant & (1 << SUBNORMAL | 1 << ONE_COLUMN | 1 << TWO_COLUMNS | 1 << PER_COLUMN |
                           1 << CHANNEL_SCALE | 1 << SEARCH | 1 << SMALL | 1 << EXPERTS |
                           1 << PRECISE | 1 << SHIFT | 1 << SMALL_HEADS | 1 << LONG_CACHE);
}

const char *size_name(int sizes) {
    return sizes == IN_CACHE ? "cache" : sizes == FROM_MEMORY ? "memory" : "cache memory";
}

void print_variants(void) {
    for (int i = NO_VARIANT + 1; i < COUNT_OF(variants); i++)
        printf("  %-16s%s\n", variants[i].name, variants[i].meaning);
}

static bool parse_operator(const char *text, bench_case *parsed) {
    for (int op = 0; op < COUNT_OF(operator_names); op++) {
        size_t length = strlen(operator_names[op]);
        if (strncmp(text, operator_names[op], length) != 0) continue;
        for (int variant = 0; variant < COUNT_OF(variants); variant++) {
            if (strcmp(text + length, variants[variant].name) != 0) continue;
            parsed->op = op;
            parsed->variant = variant;
            return variants[variant].operators >> op & 1;
        }
    }
    return false;
}

static bool parse_dimensions(const char *text, bench_case *parsed) {
    char m[8] = "", n[8] = "";
    int end = 0;
    if (parsed->op == ATTENTION)
        (void)sscanf(text, "/t%7[0-9]%n", m, &end);
    else if (is_product(parsed->op))
        (void)sscanf(text, "/m%7[0-9]%n", m, &end);
    else if (parsed->op == BLOCK_QUANT || parsed->op == BLOCK_DEQUANT || parsed->op == FLAT_QUANT)
        (void)sscanf(text, "/%7[0-9]x%7[0-9]%n", m, n, &end);
    else
        return !*text;
    parsed->m = strtoll(m, NULL, 10);
    parsed->n = strtoll(n, NULL, 10);
    if (is_product(parsed->op) && parsed->m == 0) return false;
    if (parsed->op == FLAT_QUANT && parsed->m * parsed->n == 0) return false;
    return end > 0 && !text[end];
}

static bool parse_types(const char *input, const char *output, bench_case *parsed) {
    parsed->input = lq_type_from_name(input);
    parsed->output = lq_type_from_name(output);
    const bool packs = parsed->op == LINEAR_PACK;
    if (!packs && parsed->op != LINEAR && parsed->op != FEEDBACK_QUANT)
        return parsed->input && parsed->output;

    const char *weights = packs ? input : output;
    const lq_type type = lq_type_from_name(weights);
    if (is_gguf(type) || type == LQ_F16 || type == LQ_BF16)
        parsed->weights = (weight_format){lq_type_name(type), type, LQ_NO_TYPE, 1, 0};
    for (int i = 0; i < COUNT_OF(weight_formats); i++)
        if (!strcmp(weights, weight_formats[i].name)) parsed->weights = weight_formats[i];
    if (!parsed->weights.name) return false;
    parsed->output = parsed->weights.codes;
    return packs ? !strcmp(output, "packed") : parsed->input != LQ_NO_TYPE;
}

/* Products of few rows wait for their weights, and other products wait for arithmetic. */
static int usual_sizes(const bench_case *what) {
    switch (what->op) {
    case FLAT_QUANT:
    case FEEDBACK_QUANT: return IN_CACHE;
    case MATMUL: return what->m <= 4 ? FROM_MEMORY : IN_CACHE;
    case LINEAR: return what->m == 1 && what->variant == NO_VARIANT ? BOTH_SIZES : IN_CACHE;
    case ATTENTION: return what->m == 1 ? FROM_MEMORY : IN_CACHE;
    case LINEAR_PACK: return FROM_MEMORY;
    default: return BOTH_SIZES;
    }
}

bool parse_case(const char *name, bench_case *parsed) {
    char op[40], input[16], output[16];
    int end = 0;
    *parsed = (bench_case){.name = name};
    if (sscanf(name, "%39[^/]/%15[a-z0-9_]/%15[a-z0-9_]%n", op, input, output, &end) != 3 ||
        !parse_operator(op, parsed) || !parse_types(input, output, parsed) ||
        !parse_dimensions(name + end, parsed))
        return false;
    parsed->sizes = usual_sizes(parsed);
    return true;
}
