/* The cases of a default run, and the parser of their names. */
#include "cases.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    int sizes;
} listed[] = {
    /* The main cases. */
    {"block_quant/bf16/e4m3/1x128", BOTH_SIZES},
    {"block_quant/bf16/e5m2/1x128", BOTH_SIZES},
    {"block_quant/f16/e4m3/1x128", BOTH_SIZES},
    {"block_quant/bf16/e4m3/128x128", BOTH_SIZES},
    {"block_quant/bf16/hif8/1x128", BOTH_SIZES},
    {"grouped_quant_max/bf16/e4m3", BOTH_SIZES},
    {"block_dequant/e4m3/bf16/128x128", BOTH_SIZES},
    {"block_dequant/hif8/bf16/128x128", BOTH_SIZES},
    {"quant/bf16/int8", BOTH_SIZES},
    {"anti_quant/int8/f16", BOTH_SIZES},
    {"anti_quant/int4/bf16", BOTH_SIZES},
    {"mx_quant/bf16/e2m1", BOTH_SIZES},
    {"cast/bf16/e4m3", BOTH_SIZES},
    {"amct_quant/f32/f32", BOTH_SIZES},
    {"amct_weight_quant/int8/f32", BOTH_SIZES},
    {"amct_dequant/f32/f32", BOTH_SIZES},
    {"amct_anti_quant/f32/f32", BOTH_SIZES},

    /* Other types. */
    {"cast/f32/e4m3", IN_CACHE},
    {"cast/f32/hif8", IN_CACHE},
    {"cast/f32/bf16", IN_CACHE},
    {"cast/e4m3/f32", IN_CACHE},
    {"block_quant/f32/e4m3/1x128", IN_CACHE},
    {"block_quant/f16/hif8/1x128", IN_CACHE},
    {"block_quant/bf16/int4/1x128", IN_CACHE},
    {"block_dequant/e4m3/f32/128x128", IN_CACHE},
    {"block_dequant/e2m1/bf16/1x32", IN_CACHE},
    {"mx_quant/bf16/e4m3", IN_CACHE},
    {"grouped_quant_max/f32/e5m2", IN_CACHE},
    {"amct_quant/f16/f16", IN_CACHE},
    {"amct_quant/f64/f64", IN_CACHE},

    /* Other blocks, options, shapes and data, where a cliff could hide. */
    {"block_quant/bf16/e4m3/1x32", IN_CACHE},
    {"block_quant/bf16/e4m3/1x64", IN_CACHE},
    {"block_quant/bf16/e4m3/1x192", IN_CACHE},
    {"block_quant/bf16/e4m3/1x0", IN_CACHE},
    {"block_dequant/e4m3/bf16/1x128", IN_CACHE},
    {"block_quant+hybrid/bf16/hif8/1x128", IN_CACHE},
    {"block_quant+pow2/bf16/e4m3/1x128", IN_CACHE},
    {"block_quant+sparse/bf16/e4m3/1x128", IN_CACHE},
    {"block_quant+subnormal/bf16/e4m3/1x128", IN_CACHE},
    {"block_quant+ragged/bf16/e4m3/1x128", IN_CACHE},
    {"block_quant+short/bf16/e4m3/1x128", IN_CACHE},
    {"block_quant+one_row/bf16/e4m3/1x128", IN_CACHE},
    {"block_quant+tenfold/bf16/e4m3/1x128", IN_CACHE},
    {"block_dequant+subnormal/e4m3/bf16/128x128", IN_CACHE},
    {"block_dequant+ragged/e4m3/bf16/128x128", IN_CACHE},
    {"mx_quant+ragged/bf16/e2m1", IN_CACHE},
    {"grouped_quant_max+many_groups/bf16/e4m3", IN_CACHE},
    {"quant+per_column/bf16/int8", IN_CACHE},
    {"anti_quant+per_column/int8/f16", IN_CACHE},
    {"anti_quant+per_column/int4/bf16", IN_CACHE},
    {"anti_quant+per_row/int8/f16", IN_CACHE},
    {"amct_dequant+per_column/f32/f32", IN_CACHE},

    {"flat_quant/bf16/int4/64x64", IN_CACHE},
    {"flat_quant/bf16/int4/64x80", IN_CACHE},
    {"flat_quant/bf16/int4/86x128", IN_CACHE},
    {"flat_quant/bf16/int4/112x128", IN_CACHE},
    {"flat_quant/bf16/int4/128x224", IN_CACHE},
    {"flat_quant/bf16/e2m1/64x64", IN_CACHE},
    {"flat_quant+one_token/bf16/int4/64x64", IN_CACHE},

    {"matmul/bf16/e4m3/m1", FROM_MEMORY},
    {"matmul/bf16/e2m1/m1", FROM_MEMORY},
    {"matmul/bf16/hif8/m1", FROM_MEMORY},
    {"matmul/bf16/int8/m1", FROM_MEMORY},
    {"matmul/bf16/int4/m1", FROM_MEMORY},
    {"matmul/int4/int4/m1", FROM_MEMORY},
    {"matmul/bf16/e4m3/m4", FROM_MEMORY},
    {"matmul/bf16/e4m3/m8", IN_CACHE},
    {"matmul/bf16/e4m3/m32", IN_CACHE},
    {"matmul/bf16/e4m3/m256", IN_CACHE},
    {"matmul/int4/int4/m256", IN_CACHE},
    {"matmul/int8/int8/m32", IN_CACHE},
    {"matmul+blocks/int4/int4/m32", IN_CACHE},
};

static const char *const operator_names[] = {
    [CAST] = "cast",
    [BLOCK_QUANT] = "block_quant",
    [BLOCK_DEQUANT] = "block_dequant",
    [MX_QUANT] = "mx_quant",
    [GROUPED_QUANT_MAX] = "grouped_quant_max",
    [QUANT] = "quant",
    [ANTI_QUANT] = "anti_quant",
    [AMCT_QUANT] = "amct_quant",
    [AMCT_WEIGHT_QUANT] = "amct_weight_quant",
    [AMCT_DEQUANT] = "amct_dequant",
    [AMCT_ANTI_QUANT] = "amct_anti_quant",
    [FLAT_QUANT] = "flat_quant",
    [MATMUL] = "matmul",
};

enum {
    ELEMENTWISE = (1 << FLAT_QUANT) - 1,
    ROUNDING = 1 << CAST | 1 << BLOCK_QUANT | 1 << GROUPED_QUANT_MAX | 1 << QUANT,
    BROADCASTING = 1 << QUANT | 1 << ANTI_QUANT | 1 << AMCT_WEIGHT_QUANT
};

static const struct {
    const char *name;
    int operators; /* a bit for each that it applies to */
    const char *meaning;
} variants[] = {
    [USUAL] = {"", -1, NULL},
    [HYBRID] = {"+hybrid", ROUNDING, "hif8's hybrid rounding"},
    [POW2] = {"+pow2", 1 << BLOCK_QUANT, "power-of-two scales"},
    [SPARSE] = {"+sparse", ELEMENTWISE, "half of the 128-element runs, at random, are zero"},
    [SUBNORMAL] = {"+subnormal", ELEMENTWISE, "subnormal input, or else subnormal scales"},
    [RAGGED] = {"+ragged", ELEMENTWISE, "rows 86 elements shorter, so unaligned and with tails"},
    [SHORT] = {"+short", ELEMENTWISE, "as many elements, in rows of 96"},
    [ONE_ROW] = {"+one_row", ELEMENTWISE, "one row a call"},
    [TENFOLD] = {"+tenfold", ELEMENTWISE, "ten times the rows"},
    [PER_COLUMN] = {"+per_column", BROADCASTING | 1 << AMCT_DEQUANT,
                    "a scale and an offset for each column"},
    [PER_ROW] = {"+per_row", BROADCASTING, "a scale and an offset for each row"},
    [MANY_GROUPS] = {"+many_groups", 1 << GROUPED_QUANT_MAX | 1 << MATMUL,
                     "8 groups a row, most of them empty; for matmul, 8 experts"},
    [ONE_TOKEN] = {"+one_token", 1 << FLAT_QUANT, "one token a call, with packed factors"},
    [BLOCKS] = {"+blocks", 1 << MATMUL, "1x128 scales on both sides, not one a row"},
};

const char *listed_case(int index) { return index < COUNT_OF(listed) ? listed[index].name : NULL; }

void print_variants(void) {
    for (int i = USUAL + 1; i < COUNT_OF(variants); i++)
        printf("  %-14s%s\n", variants[i].name, variants[i].meaning);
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
    if (parsed->op == MATMUL)
        (void)sscanf(text, "/m%7[0-9]%n", m, &end);
    else if (parsed->op == BLOCK_QUANT || parsed->op == BLOCK_DEQUANT || parsed->op == FLAT_QUANT)
        (void)sscanf(text, "/%7[0-9]x%7[0-9]%n", m, n, &end);
    else
        return !*text;
    parsed->m = strtoll(m, NULL, 10);
    parsed->n = strtoll(n, NULL, 10);
    if (parsed->op == MATMUL && parsed->m == 0) return false;
    if (parsed->op == FLAT_QUANT && parsed->m * parsed->n == 0) return false;
    return end > 0 && !text[end];
}

bool parse_case(const char *name, bench_case *parsed) {
    char op[40], input[8], output[8];
    int end = 0;
    *parsed = (bench_case){.name = name};
    if (sscanf(name, "%39[^/]/%7[a-z0-9]/%7[a-z0-9]%n", op, input, output, &end) != 3) return false;
    parsed->input = lq_type_from_name(input);
    parsed->output = lq_type_from_name(output);
    if (!parsed->input || !parsed->output || !parse_operator(op, parsed) ||
        !parse_dimensions(name + end, parsed))
        return false;

    /* Products of few rows wait for their weights; other products wait for arithmetic. */
    parsed->sizes = parsed->op == MATMUL && parsed->m <= 4             ? FROM_MEMORY
                    : parsed->op == MATMUL || parsed->op == FLAT_QUANT ? IN_CACHE
                                                                       : BOTH_SIZES;
    for (int i = 0; i < COUNT_OF(listed); i++)
        if (!strcmp(name, listed[i].name)) parsed->sizes = listed[i].sizes;
    return true;
}
