/* NVIDIA's Model Optimizer. */
#include "checkpoints/layouts/layout.h"

static bool declare_algorithm(declaration *d, const json_t *settings, problem *why) {
    const char *name = json_text(settings, "quant_algo");
    if (same_text(name, "FP8")) return add_format(d, PER_TENSOR, why);
    if (same_text(name, "FP8_PER_CHANNEL_PER_TOKEN")) return add_format(d, PER_ROW, why);
    if (same_text(name, "FP8_PB_WO")) return add_format(d, (format){.block = {128, 128}}, why);
    if (!is_listed(name, LIST("NVFP4", "W4A16_NVFP4", "NVFP4_AWQ")))
        return refuse_setting(settings, "quant_algo", why);
    /* Its files for ComfyUI may have tiled scales, and don't record whether they do. */
    format tiled = NVFP4;
    tiled.scale_order = SCALES_TILED;
    return add_format(d, NVFP4, why) &&
           (!(d->markers || d->in_header) || add_format(d, tiled, why));
}

static bool declare_modelopt(declaration *d, problem *why) {
    if (!json_member(d->config, "quant_algo")) return true; /* only the KV cache is quantised */
    if (!same_text(json_text(d->config, "quant_algo"), "MIXED_PRECISION"))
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

const layout modelopt_layout = {"modelopt", LIST("modelopt"), "hf_quant_config.json",
                                .declare = declare_modelopt, .recognise = recognise_modelopt};
