/* A case is its name: OPERATOR[+VARIANT]/INPUT/OUTPUT[/DIMENSIONS]. */
#ifndef BENCH_CASES_H
#define BENCH_CASES_H

#include <lanequant.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

typedef enum case_operator {
    CAST,
    BLOCK_QUANT,
    BLOCK_DEQUANT,
    MX_QUANT,
    GROUPED_QUANT_MAX,
    QUANT,
    ANTI_QUANT,
    AMCT_QUANT,
    AMCT_WEIGHT_QUANT,
    AMCT_DEQUANT,
    AMCT_ANTI_QUANT,
    FLAT_QUANT,
    MATMUL
} case_operator;

/* One departure from the usual data, shape or options. */
typedef enum case_variant {
    USUAL,
    HYBRID,
    POW2,
    SPARSE,
    SUBNORMAL,
    RAGGED,
    SHORT,
    ONE_ROW,
    TENFOLD,
    PER_COLUMN,
    PER_ROW,
    MANY_GROUPS,
    ONE_TOKEN,
    BLOCKS
} case_variant;

enum { IN_CACHE = 1, FROM_MEMORY = 2, BOTH_SIZES = 3 };

typedef struct bench_case {
    const char *name;
    case_operator op;
    case_variant variant;
    lq_type input, output; /* for matmul, the types of a and w */
    int64_t m, n;          /* a block's rows and columns, a token's M and N, or matmul's M */
    int sizes;             /* IN_CACHE, FROM_MEMORY or both */
} bench_case;

/* The cases of a default run; NULL past the last one. */
const char *listed_case(int index);

/* Takes any name that follows the pattern, listed or not. */
bool parse_case(const char *name, bench_case *parsed);

/* For --help. */
void print_variants(void);

#endif
