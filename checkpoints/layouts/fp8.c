/* FP8 with a scale for each block, row or tensor: DeepSeek's layout, which transformers calls fp8,
 * and Mistral's. */
#include "checkpoints/layouts/layout.h"

/* DeepSeek-V4's experts hold e2m1 in I8, with MX scales. */
static bool declare_experts(declaration *d, problem *why) {
    const json_t *holder = json_member(d->config, "expert_dtype") ? d->config : d->model_config;
    bool fp4 = json_member(holder, "expert_dtype")
                   ? same_text(json_text(holder, "expert_dtype"), "fp4")
                   : same_text(json_text(d->model_config, "model_type"), "deepseek_v4");
    return !fp4 || add_format(d, MXFP4, why);
}

static bool declare_fp8(declaration *d, problem *why) {
    const json_t *pair = json_member(d->config, "weight_block_size");
    if (!declare_experts(d, why)) return false;
    if (pair) return add_format(d, (format){.block = block_from(pair)}, why);
    return add_format(d, PER_TENSOR, why) && add_format(d, PER_ROW, why) &&
           add_format(d, MXFP8, why);
}

/* A tensor called "scale" is a real parameter unless it is beside codes. */
static bool recognise_fp8(candidate *c) {
    c->e->scale = claim(c, find_sibling(c, "scale"));
    return (c->e->scale || take_scale(c)) &&
           fit_formats(c, c->declared->formats, c->declared->format_count);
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
