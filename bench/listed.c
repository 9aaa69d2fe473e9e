#include "listed.h"

#include "cases.h"

#include <string.h>

/* The main elementwise cases, which run both in cache and from memory. */
static const char *const main_cases[] = {
    "block_quant/bf16/e4m3/1x128",
    "block_quant/bf16/e5m2/1x128",
    "block_quant/f16/e4m3/1x128",
    "block_quant/bf16/e4m3/128x128",
    "block_quant/bf16/hif8/1x128",
    "grouped_quant_max/bf16/e4m3",
    "block_dequant/e4m3/bf16/128x128",
    "block_dequant/hif8/bf16/128x128",
    "quant/bf16/int8",
    "anti_quant/int8/f16",
    "anti_quant/int4/bf16",
    "mx_quant/bf16/e2m1",
    "nv_quant/bf16/e2m1",
    "cast/bf16/e4m3",
    "amct_quant/f32/f32",
    "amct_weight_quant/int8/f32",
    "amct_dequant/f32/f32",
    "amct_anti_quant/f32/f32",
};

static const char *const cache_only_cases[] = {
    /* Other types. */
    "cast/f32/e4m3",
    "cast/f32/hif8",
    "cast/f32/bf16",
    "cast/e4m3/f32",
    "block_quant/f32/e4m3/1x128",
    "block_quant/f16/hif8/1x128",
    "block_quant/bf16/int4/1x128",
    "block_dequant/e4m3/f32/128x128",
    "block_dequant/e2m1/bf16/1x32",
    "mx_quant/bf16/e4m3",
    "grouped_quant_max/f32/e5m2",
    "amct_quant/f16/f16",
    "amct_quant/f64/f64",

    /* The scale search. */
    "block_quant+search/bf16/int4/1x32",
    "block_quant+search/bf16/int4/1x128",
    "mx_quant+search/bf16/e2m1",
    "nv_quant+search/bf16/e2m1",

    /* Other blocks, options, shapes and data, where a cliff could hide. */
    "block_quant/bf16/e4m3/1x32",
    "block_quant/bf16/e4m3/1x64",
    "block_quant/bf16/e4m3/1x192",
    "block_quant/bf16/e4m3/1x0",
    "block_dequant/e4m3/bf16/1x128",
    "block_quant+hybrid/bf16/hif8/1x128",
    "block_quant+pow2/bf16/e4m3/1x128",
    "block_quant+sparse/bf16/e4m3/1x128",
    "block_quant+subnormal/bf16/e4m3/1x128",
    "block_quant+ragged/bf16/e4m3/1x128",
    "block_quant+short/bf16/e4m3/1x128",
    "block_quant+one_row/bf16/e4m3/1x128",
    "block_quant+tenfold/bf16/e4m3/1x128",
    "block_quant+one_column/bf16/e4m3/128x128",
    "block_quant+two_columns/bf16/e4m3/128x128",
    "block_dequant+one_column/e4m3/bf16/128x128",
    "block_dequant+two_columns/e4m3/bf16/128x128",
    "block_dequant+subnormal/e4m3/bf16/128x128",
    "block_dequant+ragged/e4m3/bf16/128x128",
    "mx_quant+ragged/bf16/e2m1",
    "mx_quant+subnormal/bf16/e2m1",
    "nv_quant+own_scale/bf16/e2m1",
    "grouped_quant_max+many_groups/bf16/e4m3",
    "quant+per_column/bf16/int8",
    "quant+per_column/bf16/int4",
    "anti_quant+per_column/int8/f16",
    "anti_quant+per_column/int4/bf16",
    "anti_quant+per_row/int8/f16",
    "amct_dequant+per_column/f32/f32",
};

#define LINEAR_CASES(weights)                                                               \
    "linear/f32/" weights "/m1", "linear/f32/" weights "/m4", "linear/f32/" weights "/m16", \
        "linear/f32/" weights "/m256", "linear_pack/" weights "/packed"

#define ATTENTION_CASES(cache) \
    "attention/f32/" cache "/t1", "attention/f32/" cache "/t8", "attention/f32/" cache "/t512"

/* parse_case chooses these cases' sizes, from their rows. */
static const char *const product_cases[] = {
    "flat_quant/bf16/int4/24x24",
    "flat_quant/bf16/int4/32x48",
    "flat_quant/bf16/int4/64x64",
    "flat_quant/bf16/int4/64x80",
    "flat_quant/bf16/int4/86x128",
    "flat_quant/bf16/int4/112x128",
    "flat_quant/bf16/int4/128x224",
    "flat_quant/bf16/e2m1/64x64",
    "flat_quant+one_token/bf16/int4/64x64",
    "flat_quant+channel_scale/bf16/int4/32x48",

    "feedback_quant/f32/int4",
    "feedback_quant/f32/nvfp4",
    "feedback_quant/f32/mxfp4",
    "feedback_quant/f32/q4_k",

    "matmul/bf16/e4m3/m1",
    "matmul/bf16/e2m1/m1",
    "matmul/bf16/hif8/m1",
    "matmul/bf16/int8/m1",
    "matmul/bf16/int4/m1",
    "matmul/int4/int4/m1",
    "matmul/bf16/e4m3/m4",
    "matmul/bf16/e4m3/m8",
    "matmul/bf16/e4m3/m32",
    "matmul/bf16/e4m3/m256",
    "matmul/int4/int4/m256",
    "matmul/int8/int8/m32",
    "matmul+blocks/int4/int4/m32",

    LINEAR_CASES("mxfp4"),
    LINEAR_CASES("int4"),
    LINEAR_CASES("nvfp4"),
    LINEAR_CASES("int8"),
    LINEAR_CASES("e4m3"),
    LINEAR_CASES("q4_k"),
    LINEAR_CASES("q5_k"),
    LINEAR_CASES("q6_k"),
    LINEAR_CASES("q3_k"),
    LINEAR_CASES("q2_k"),
    LINEAR_CASES("q4_0"),
    LINEAR_CASES("q4_1"),
    LINEAR_CASES("q5_0"),
    LINEAR_CASES("q5_1"),
    LINEAR_CASES("q8_0"),
    LINEAR_CASES("iq4_nl"),
    LINEAR_CASES("iq4_xs"),
    LINEAR_CASES("gguf_mxfp4"),
    LINEAR_CASES("gguf_nvfp4"),
    "linear/f32/mxfp8/m1",
    "linear/f32/hif8/m1",
    "linear/f32/bf16/m1",
    "linear/f32/bf16/m256",

    /* Row counts between those above, small layers, experts, `precise` and shifts. */
    "linear/f32/int4/m2",
    "linear/f32/int4/m3",
    "linear/f32/int4/m7",
    "linear/f32/int4/m13",
    "linear/f32/int4/m31",
    "linear/f32/e4m3/m3",
    "linear/f32/e4m3/m13",
    "linear+small/f32/int4/m1",
    "linear+small/f32/int4/m16",
    "linear+small/f32/int4/m256",
    "linear+small/f32/int8/m1",
    "linear+small/f32/e4m3/m1",
    "linear+experts/f32/mxfp4/m1",
    "linear+experts/f32/mxfp4/m256",
    "linear+precise/f32/int4/m1",
    "linear+precise/f32/int4/m256",
    "linear+shift/f32/int4/m1",
    "linear+shift/f32/int4/m256",
    "linear+shift/f32/int4_128/m1",
    "linear+shift/f32/int4_128/m4",
    "linear+shift/f32/int4_128/m16",
    "linear+shift/f32/int4_128/m256",

    ATTENTION_CASES("f16"),
    ATTENTION_CASES("q8_0"),
    ATTENTION_CASES("q4_0"),
    ATTENTION_CASES("e4m3"),
    ATTENTION_CASES("hif8"),
    "attention/f32/bf16/t1",
    "attention/f32/int8/t1",
    "attention/f32/f16/t3",
    "attention+small_heads/f32/f16/t1",
    "attention+small_heads/f32/f16/t512",
    "attention+ungrouped/f32/f16/t1",
    "attention+ungrouped/f32/f16/t8",
    "attention+long/f32/f16/t1",
    "attention+long/f32/f16/t512",
};

const char *listed_case(int index) {
    if (index < COUNT_OF(main_cases)) return main_cases[index];
    index -= COUNT_OF(main_cases);
    if (index < COUNT_OF(cache_only_cases)) return cache_only_cases[index];
    index -= COUNT_OF(cache_only_cases);
    return index < COUNT_OF(product_cases) ? product_cases[index] : NULL;
}

bool is_listed_for_cache_only(const char *name) {
    for (int i = 0; i < COUNT_OF(cache_only_cases); i++)
        if (!strcmp(name, cache_only_cases[i])) return true;
    return false;
}
