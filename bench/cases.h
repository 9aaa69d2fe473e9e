/* A case says what to time. It is read from a name: OPERATOR[+VARIANT]/INPUT/OUTPUT[/DIMENSIONS]. */
#ifndef BENCH_CASES_H
#define BENCH_CASES_H

#include <lanequant.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

/* The elementwise operators come before FLAT_QUANT. */
typedef enum case_operator {
    CAST,
    BLOCK_QUANT,
    BLOCK_DEQUANT,
    MX_QUANT,
    NV_QUANT,
    GROUPED_QUANT_MAX,
    QUANT,
    ANTI_QUANT,
    AMCT_QUANT,
    AMCT_WEIGHT_QUANT,
    AMCT_DEQUANT,
    AMCT_ANTI_QUANT,
    FLAT_QUANT,
    FEEDBACK_QUANT,
    MATMUL,
    LINEAR,
    LINEAR_PACK,
    ATTENTION
} case_operator;

/* One departure from the ordinary data, shape or options. cases.c says what each means. */
typedef enum case_variant {
    NO_VARIANT,
    HYBRID,
    POW2,
    SPARSE,
    SUBNORMAL,
    RAGGED,
    SHORT,
    ONE_ROW,
    TENFOLD,
    ONE_COLUMN,
    TWO_COLUMNS,
    PER_COLUMN,
    PER_ROW,
    MANY_GROUPS,
    ONE_TOKEN,
    CHANNEL_SCALE,
    BLOCKS,
    SEARCH,
    OWN_SCALE,
    SMALL,
    EXPERTS,
    PRECISE,
    SHIFT,
    SMALL_HEADS,
    UNGROUPED,
    LONG_CACHE
} case_variant;

/* The sizes of a case's tensors, as bits. */
enum { IN_CACHE = 1, FROM_MEMORY = 2, BOTH_SIZES = 3 };
const char *size_name(int sizes);

/* How the linear cases store their weights. One of GGUF's types has only `codes`. */
typedef struct weight_format {
    const char *name;
    lq_type codes, scales;
    int block_rows, block_cols;
} weight_format;

typedef struct bench_case {
    const char *name;
    case_operator op;
    case_variant variant;
    lq_type input, output; /* in a product, the types of the activations and the weights or cache */
    weight_format weights; /* for linear, linear_pack and feedback_quant */
    int64_t m, n; /* a block's rows and columns, a token's M and N, or the rows of activations */
    int sizes;    /* IN_CACHE, FROM_MEMORY or both */
} bench_case;

static inline bool is_gguf(lq_type type) { return lq_type_block_elements(type) > 2; }
static inline double bits_per_element(lq_type type) {
    return 8.0 * lq_type_block_bytes(type) / lq_type_block_elements(type);
}

static inline bool is_product(case_operator op) {
    return op == MATMUL || op == LINEAR || op == ATTENTION;
}
static inline bool is_elementwise(case_operator op) { return op < FLAT_QUANT; }

/* Whether the variant's cost is shown against the same case without it. */
bool has_ordinary_form(case_variant variant);

/* False if the name doesn't follow the pattern. */
bool parse_case(const char *name, bench_case *parsed);

/* For --help. */
void print_variants(void);

#endif
