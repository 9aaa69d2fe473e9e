/* FP8 with a scale for each block, row or tensor: DeepSeek's layout, which transformers calls fp8,
 * and Mistral's. */
#include <strings.h>

#include "checkpoints/layouts/compressed_tensors.h"

/* An FP8 model's experts may have 4 bits. DeepSeek-V4's are MXFP4 unless it says otherwise. */
static bool declare_experts(declaration *d, problem *why) {
    const json_t *holder = json_member(d->config, "expert_dtype") ? d->config : d->model_config;
    bool fp4 = json_member(holder, "expert_dtype")
                   ? same_text(json_text(holder, "expert_dtype"), "fp4")
                   : same_text(json_text(d->model_config, "model_type"), "deepseek_v4");
    fp4 |= same_text(json_text(d->config, "store_dtype"), "mxfp4");
    bool nvfp4 = strcasecmp(json_text(d->config, "moe_quant_algo"), "NVFP4") == 0;
    return (!fp4 || add_format(d, MXFP4, why)) && (!nvfp4 || add_format(d, NVFP4, why));
}

static bool declare_fp8(declaration *d, problem *why) {
    const json_t *pair = json_member(d->config, "weight_block_size");
    if (!declare_experts(d, why)) return false;
    if (pair) return add_format(d, (format){.block = block_from(pair)}, why);
    return add_format(d, PER_TENSOR, why) && add_format(d, PER_ROW, why) &&
           add_format(d, MXFP8, why);
}

/* NVFP4 experts have the names of compressed-tensors, or else of ModelOpt. */
static bool recognise_fp8(candidate *c) {
    if (ends_with(c->name, "weight_packed")) return recognise_compressed(c);
    /* A tensor called "scale" is a real parameter unless it is beside codes. */
    c->e->scale = claim(c, find_sibling(c, "scale"));
    if (!(c->e->scale || take_scale(c)) ||
        !fit_formats(c, c->declared->formats, c->declared->format_count))
        return false;
    if (c->e->scale_type != LQ_E4M3) return true;
    return c->e->stacked ? refuse_codes(c) : take_tensor_scale(c, "_scale_2", false);
}

const layout fp8_layout = {"fp8", LIST("fp8", "fbgemm_fp8", "mxfp8"), .declare = declare_fp8,
                           .recognise = recognise_fp8};

static bool declare_mistral(declaration *d, problem *why) {
    if (!same_text(json_text(d->config, "qformat_weight"), "fp8_e4m3"))
        return refuse_setting(d->config, "qformat_weight", why);
    if (!same_text(json_text(d->config, "qscheme_weight"), "BLOCK"))
        return add_format(d, PER_TENSOR, why) && add_format(d, PER_ROW, why);
    block size = {side_from(json_object_get(d->config, "block_size_out")),
                  side_from(json_object_get(d->config, "block_size_in"))};
    return add_format(d, (format){.block = size}, why);
}

const layout mistral_layout = {"mistral", .scale_name = "qscale_weight", .declare = declare_mistral,
                               .recognise = recognise_scaled};
