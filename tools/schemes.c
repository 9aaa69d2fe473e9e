#include "schemes.h"

#include "checkpoints/files/text.h"

static const scheme schemes[] = {
    {
        .name = "fp8",
        .codes = LQ_E4M3,
        .scales = LQ_F32,
        .codes_dtype = "F8_E4M3",
        .block = {128, 128},
        .block_choice = ANY_BLOCK,
        .style = FP8_CONFIG,
    },
    {
        .name = "hif8",
        .codes = LQ_HIF8,
        .scales = LQ_F32,
        .codes_dtype = "U8",
        .block = {128, 128},
        .block_choice = ANY_BLOCK,
        .dst_type_max = 15, /* up to there hif8 has three mantissa bits; near 32768 it has one */
        .style = OWN_CONFIG,
    },
    {
        .name = "int8",
        .codes = LQ_INT8,
        .scales = LQ_F32,
        .codes_dtype = "I8",
        .block = {1, 0},
        .style = COMPRESSED_TENSORS,
        .format = "int-quantized",
    },
    {
        .name = "mxfp8",
        .codes = LQ_E4M3,
        .scales = LQ_E8M0,
        .codes_dtype = "F8_E4M3",
        .block = {1, 32},
        .dst_type_max = 448, /* the OCP rule would clip the largest values of some blocks */
        .decodes_to_bf16 = true,
        .style = COMPRESSED_TENSORS,
        .format = "mxfp8-quantized",
    },
    {
        .name = "mxfp4",
        .codes = LQ_E2M1,
        .scales = LQ_E8M0,
        .codes_dtype = "U8",
        .block = {1, 32},
        .decodes_to_bf16 = true,
        .style = COMPRESSED_TENSORS,
        .format = "mxfp4-pack-quantized",
    },
    {
        .name = "nvfp4",
        .codes = LQ_E2M1,
        .scales = LQ_E4M3,
        .codes_dtype = "U8",
        .block = {1, 16},
        .decodes_to_bf16 = true,
        .style = COMPRESSED_TENSORS,
        .format = "nvfp4-pack-quantized",
    },
    {
        .name = "int4",
        .codes = LQ_INT4,
        .scales = LQ_NO_TYPE,
        .codes_dtype = "I32",
        .block = {1, 32},
        .block_choice = ANY_WIDTH,
        .style = COMPRESSED_TENSORS,
        .format = "pack-quantized",
    },
};

const scheme *scheme_named(const char *name) {
    for (size_t i = 0; i < COUNT(schemes); i++)
        if (same_text(schemes[i].name, name)) return &schemes[i];
    return NULL;
}

int codes_per_item(const scheme *s) {
    return dtype_named(s->codes_dtype)->bits / lq_type_bits(s->codes);
}
