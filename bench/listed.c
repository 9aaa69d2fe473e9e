#include "listed.h"

#include "cases.h"

#include <string.h>

#define LINEAR_CASES(weights)                                                                  \
    {"linear/f32/" weights "/m1", BOTH_SIZES}, {"linear/f32/" weights "/m4", IN_CACHE},        \
        {"linear/f32/" weights "/m16", IN_CACHE}, {"linear/f32/" weights "/m256", IN_CACHE}, { \
        "linear_pack/" weights "/packed", FROM_MEMORY                                          \
    }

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
    {"nv_quant/bf16/e2m1", BOTH_SIZES},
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

    /* The scale search. */
    {"block_quant+search/bf16/int4/1x32", IN_CACHE},
    {"block_quant+search/bf16/int4/1x128", IN_CACHE},
    {"mx_quant+search/bf16/e2m1", IN_CACHE},
    {"nv_quant+search/bf16/e2m1", IN_CACHE},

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
    {"block_quant+one_column/bf16/e4m3/128x128", IN_CACHE},
    {"block_quant+two_columns/bf16/e4m3/128x128", IN_CACHE},
    {"block_dequant+one_column/e4m3/bf16/128x128", IN_CACHE},
    {"block_dequant+two_columns/e4m3/bf16/128x128", IN_CACHE},
    {"block_dequant+subnormal/e4m3/bf16/128x128", IN_CACHE},
    {"block_dequant+ragged/e4m3/bf16/128x128", IN_CACHE},
    {"mx_quant+ragged/bf16/e2m1", IN_CACHE},
    {"mx_quant+subnormal/bf16/e2m1", IN_CACHE},
    {"nv_quant+own_scale/bf16/e2m1", IN_CACHE},
    {"grouped_quant_max+many_groups/bf16/e4m3", IN_CACHE},
    {"quant+per_column/bf16/int8", IN_CACHE},
    {"quant+per_column/bf16/int4", IN_CACHE},
    {"anti_quant+per_column/int8/f16", IN_CACHE},
    {"anti_quant+per_column/int4/bf16", IN_CACHE},
    {"anti_quant+per_row/int8/f16", IN_CACHE},
    {"amct_dequant+per_column/f32/f32", IN_CACHE},

    {"flat_quant/bf16/int4/24x24", IN_CACHE},
    {"flat_quant/bf16/int4/32x48", IN_CACHE},
    {"flat_quant/bf16/int4/64x64", IN_CACHE},
    {"flat_quant/bf16/int4/64x80", IN_CACHE},
    {"flat_quant/bf16/int4/86x128", IN_CACHE},
    {"flat_quant/bf16/int4/112x128", IN_CACHE},
    {"flat_quant/bf16/int4/128x224", IN_CACHE},
    {"flat_quant/bf16/e2m1/64x64", IN_CACHE},
    {"flat_quant+one_token/bf16/int4/64x64", IN_CACHE},
    {"flat_quant+channel_scale/bf16/int4/32x48", IN_CACHE},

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

    LINEAR_CASES("mxfp4"),
    LINEAR_CASES("int4"),
    LINEAR_CASES("nvfp4"),
    LINEAR_CASES("int8"),
    LINEAR_CASES("e4m3"),
    {"linear/f32/mxfp8/m1", BOTH_SIZES},
    {"linear/f32/hif8/m1", BOTH_SIZES},
    {"linear/f32/bf16/m1", BOTH_SIZES},
    {"linear/f32/bf16/m256", IN_CACHE},

    /* Row counts between those above, small layers, experts and `precise`. */
    {"linear/f32/int4/m2", IN_CACHE},
    {"linear/f32/int4/m3", IN_CACHE},
    {"linear/f32/int4/m7", IN_CACHE},
    {"linear/f32/int4/m13", IN_CACHE},
    {"linear/f32/int4/m31", IN_CACHE},
    {"linear/f32/e4m3/m3", IN_CACHE},
    {"linear/f32/e4m3/m13", IN_CACHE},
    {"linear+small/f32/int4/m1", IN_CACHE},
    {"linear+small/f32/int4/m16", IN_CACHE},
    {"linear+small/f32/int4/m256", IN_CACHE},
    {"linear+small/f32/int8/m1", IN_CACHE},
    {"linear+small/f32/e4m3/m1", IN_CACHE},
    {"linear+experts/f32/mxfp4/m1", IN_CACHE},
    {"linear+experts/f32/mxfp4/m256", IN_CACHE},
    {"linear+precise/f32/int4/m1", IN_CACHE},
    {"linear+precise/f32/int4/m256", IN_CACHE},
};

const char *listed_case(int index) { return index < COUNT_OF(listed) ? listed[index].name : NULL; }

int listed_sizes(const char *name) {
    for (int i = 0; i < COUNT_OF(listed); i++)
        if (!strcmp(name, listed[i].name)) return listed[i].sizes;
    return 0;
}
