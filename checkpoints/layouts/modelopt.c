/* NVIDIA's Model Optimizer. */
#include <strings.h>

#include "checkpoints/layouts/layout.h"

/* Its files for ComfyUI may have tiled scales, and don't record whether they do. */
static bool declare_maybe_tiled(declaration *d, format f, problem *why) {
    if (!add_format(d, f, why)) return false;
    f.scale_order = SCALES_TILED;
    return !(d->markers || d->in_header) || add_format(d, f, why);
}

static bool declare_algorithm(declaration *d, const json_t *settings, problem *why) {
    const struct {
        const char *name;
        format format;
    } algorithms[] = {{"FP8", PER_TENSOR},
                      {"W8A16_FP8", PER_TENSOR},
                      {"FP8_PER_CHANNEL_PER_TOKEN", PER_ROW},
                      {"FP8_PB_WO", {.block = {128, 128}}},
                      {"MXFP8", MXFP8},
                      {"NVFP4", NVFP4},
                      {"W4A16_NVFP4", NVFP4},
                      {"NVFP4_AWQ", NVFP4}};
    for (size_t i = 0; i < COUNT(algorithms); i++) {
        format f = algorithms[i].format;
        if (strcasecmp(json_text(settings, "quant_algo"), algorithms[i].name) == 0)
            return (f.scales ? declare_maybe_tiled : add_format)(d, f, why);
    }
    return refuse_setting(settings, "quant_algo", why);
}

static bool declare_modelopt(declaration *d, problem *why) {
    if (!json_member(d->config, "quant_algo")) return true; /* only the KV cache is quantised */
    if (strcasecmp(json_text(d->config, "quant_algo"), "MIXED_PRECISION") != 0)
        return declare_algorithm(d, d->config, why);
    const char *layer;
    json_t *settings;
    json_object_foreach(json_object_get(d->config, "quantized_layers"), layer, settings) {
        if (!declare_algorithm(d, settings, why)) return false;
    }
    return true;
}

static bool recognise_modelopt(candidate *c) {
    if (c->codes->tensor->rank != 2) return refuse_codes(c); /* stacked experts are transposed */
    return recognise_scaled(c) && take_channel_scale(c, "pre_quant_scale") &&
           (c->e->code_type != LQ_E2M1 || take_tensor_scale(c, "_scale_2", false));
}

const layout modelopt_layout = {
    "modelopt",
    LIST("modelopt", "modelopt_fp4", "modelopt_fp8", "modelopt_mixed", "modelopt_mxfp8"),
    "hf_quant_config.json", .declare = declare_modelopt, .recognise = recognise_modelopt};
