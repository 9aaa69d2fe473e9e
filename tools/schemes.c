#include "schemes.h"

#include "checkpoints/files/text.h"

#define GROUP(format, weights, rest)                                         \
    "{\"format\": \"" format "\", \"targets\": [\"Linear\"], \"weights\": {" \
    "\"symmetric\": true, \"dynamic\": false, " weights "}" rest "}"

#define FLOATS(bits, strategy, scale_dtype)                                       \
    "\"num_bits\": " bits ", \"type\": \"float\", \"strategy\": \"" strategy "\"" \
    ", \"scale_dtype\": \"torch." scale_dtype "\""

#define INTEGERS(bits, strategy) \
    "\"num_bits\": " bits ", \"type\": \"int\", \"strategy\": \"" strategy "\""

/* vLLM runs unpacked int8 weights only with int8 activations, which need no calibration here. */
#define INT8_INPUTS \
    ", \"input_activations\": {\"symmetric\": true, \"dynamic\": true, " INTEGERS("8", "token") "}"

static const scheme schemes[] = {
    {
        .name = "fp8",
        .codes = LQ_E4M3,
        .scales = LQ_F32,
        .codes_dtype = "F8_E4M3",
        .codes_suffix = "",
        .scales_suffix = "_scale_inv",
        .block = {128, 128},
        .block_choice = ANY_BLOCK,
        .style = FP8_CONFIG,
    },
    {
        .name = "hif8",
        .codes = LQ_HIF8,
        .scales = LQ_F32,
        .codes_dtype = "U8",
        .codes_suffix = "",
        .scales_suffix = "_scale_inv",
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
        .codes_suffix = "",
        .scales_suffix = "_scale",
        .block = {1, 0},
        .style = COMPRESSED_TENSORS,
        .config_group = GROUP("int-quantized", INTEGERS("8", "channel"), INT8_INPUTS),
    },
    {
        .name = "mxfp8",
        .codes = LQ_E4M3,
        .scales = LQ_E8M0,
        .codes_dtype = "F8_E4M3",
        .codes_suffix = "",
        .scales_suffix = "_scale",
        .block = {1, 32},
        .dst_type_max = 448, /* the OCP rule would clip the largest values of some blocks */
        .decodes_to_bf16 = true,
        .style = COMPRESSED_TENSORS,
        .config_group = GROUP("mxfp8-quantized", FLOATS("8", "group", "uint8"), ""),
    },
    {
        .name = "mxfp4",
        .codes = LQ_E2M1,
        .scales = LQ_E8M0,
        .codes_dtype = "U8",
        .codes_suffix = "_packed",
        .scales_suffix = "_scale",
        .block = {1, 32},
        .decodes_to_bf16 = true,
        .style = COMPRESSED_TENSORS,
        .config_group = GROUP("mxfp4-pack-quantized", FLOATS("4", "group", "uint8"), ""),
    },
    {
        .name = "nvfp4",
        .codes = LQ_E2M1,
        .scales = LQ_E4M3,
        .codes_dtype = "U8",
        .codes_suffix = "_packed",
        .scales_suffix = "_scale",
        .block = {1, 16},
        .decodes_to_bf16 = true,
        .style = COMPRESSED_TENSORS,
        .config_group =
            GROUP("nvfp4-pack-quantized", FLOATS("4", "tensor_group", "float8_e4m3fn"), ""),
    },
    {
        .name = "int4",
        .codes = LQ_INT4,
        .scales = LQ_NO_TYPE,
        .codes_dtype = "I32",
        .codes_suffix = "_packed",
        .scales_suffix = "_scale",
        .block = {1, 32},
        .block_choice = ANY_WIDTH,
        .style = COMPRESSED_TENSORS,
        .config_group = GROUP("pack-quantized", INTEGERS("4", "group"), ""),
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
