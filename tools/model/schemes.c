#include "model/schemes.h"

#include <stdlib.h>
#include <string.h>

#include "io/safetensors.h"
#include "io/text.h"

#define MX_GROUP(format, bits)                                               \
    "{\"format\": \"" format "\", \"targets\": [\"Linear\"], \"weights\": {" \
    "\"num_bits\": " bits ", \"type\": \"float\", \"strategy\": \"group\", " \
    "\"group_size\": 32, \"symmetric\": true, \"dynamic\": false, "          \
    "\"scale_dtype\": \"torch.uint8\"}}"

/* vLLM runs unpacked int8 weights only with int8 activations, which need no calibration here. */
#define INT8_GROUP                                                                          \
    "{\"format\": \"int-quantized\", \"targets\": [\"Linear\"], "                           \
    "\"weights\": {\"num_bits\": 8, \"type\": \"int\", \"strategy\": \"channel\", "         \
    "\"symmetric\": true, \"dynamic\": false}, "                                            \
    "\"input_activations\": {\"num_bits\": 8, \"type\": \"int\", \"strategy\": \"token\", " \
    "\"symmetric\": true, \"dynamic\": true}}"

static const scheme schemes[] = {
    {"fp8",
     LQ_E4M3,
     LQ_F32,
     "F8_E4M3",
     "F32",
     "",
     "_scale_inv",
     {128, 128},
     .any_block = true,
     .has_loaders = true},
    /* Scaling to 15 keeps a block where hif8 has three mantissa bits; near 32768 it has one. */
    {"hif8",
     LQ_HIF8,
     LQ_F32,
     "U8",
     "F32",
     "",
     "_scale_inv",
     {128, 128},
     .any_block = true,
     .dst_type_max = 15},
    {"mxfp8",
     LQ_E4M3,
     LQ_E8M0,
     "F8_E4M3",
     "U8",
     "",
     "_scale",
     {1, 32},
     .has_loaders = true,
     .config_group = MX_GROUP("mxfp8-quantized", "8")},
    {"mxfp4",
     LQ_E2M1,
     LQ_E8M0,
     "U8",
     "U8",
     "_packed",
     "_scale",
     {1, 32},
     .has_loaders = true,
     .config_group = MX_GROUP("mxfp4-pack-quantized", "4")},
    {"int8",
     LQ_INT8,
     LQ_F32,
     "I8",
     "F32",
     "",
     "_scale",
     {1, 0},
     .has_loaders = true,
     .config_group = INT8_GROUP},
};

const scheme *scheme_named(const char *name) {
    for (size_t i = 0; i < COUNT(schemes); i++)
        if (strcmp(schemes[i].name, name) == 0) return &schemes[i];
    return NULL;
}

bool is_scale_name(const char *name) {
    return ends_with(name, "weight_scale") || ends_with(name, "_scale_inv");
}

static int64_t side_within(int64_t side, int64_t length) {
    if (length == 0) return 1;
    return side == 0 ? length : least(side, length);
}

block block_within(block size, int64_t rows, int64_t cols) {
    return (block){side_within(size.rows, rows), side_within(size.cols, cols)};
}

/* Returns what follows the number, or NULL. */
static const char *parse_side(const char *text, int64_t *side) {
    char *end;
    *side = strtoll(text, &end, 10);
    return end > text && *side >= 0 && *side <= INT32_MAX ? end : NULL;
}

bool parse_block(const char *text, block *size) {
    const char *rest = parse_side(text, &size->rows);
    size->cols = size->rows;
    if (rest && (*rest == 'x' || *rest == ',')) rest = parse_side(rest + 1, &size->cols);
    return rest && !*rest;
}

json_t *scheme_config(const scheme *used, block size, bool pow2_scales, json_t *kept) {
    json_int_t rows = size.rows, cols = size.cols;
    if (used->config_group) {
        json_t *group = json_loads(used->config_group, 0, NULL);
        return json_pack("{ss sO ss s{so} sO}", "quant_method", "compressed-tensors", "format",
                         json_object_get(group, "format"), "quantization_status", "compressed",
                         "config_groups", "group_0", group, "ignore", kept);
    }
    /* With no quant_method transformers refuses the model. With an unknown one, it would load the
     * codes as if they were the weights. */
    if (!used->has_loaders)
        return json_pack("{ss ss s[II]}", SCHEME_KEY, used->name, VERSION_KEY, FORMAT_VERSION,
                         "weight_block_size", rows, cols);
    /* transformers reads modules_to_not_convert, and vLLM ignored_layers. */
    return json_pack("{ss ss ss s[II] ss* sO sO}", "quant_method", "fp8", "fmt", "e4m3",
                     "activation_scheme", "dynamic", "weight_block_size", rows, cols, "scale_fmt",
                     pow2_scales ? "ue8m0" : NULL, "modules_to_not_convert", kept, "ignored_layers",
                     kept);
}
