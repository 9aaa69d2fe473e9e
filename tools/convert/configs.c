#include "convert/configs.h"

#include <stdlib.h>

#include "checkpoints/stale.h"
#include "convert/ignored.h"
#include "convert/loaders.h"
#include "io/console.h"
#include "io/output.h"

/* ---- quantization_config ------------------------------------------------------------------- */

static json_t *fp8_config(const plan *p) {
    /* vLLM reads ignored_layers, which takes only names, and transformers the other list. */
    json_t *names = ignored_names(p), *patterns = json_copy(names);
    add_ignored_patterns(p, patterns, "");
    return json_pack("{ss ss ss s[II] ss* so so}", "quant_method", "fp8", "fmt", "e4m3",
                     "activation_scheme", "dynamic", "weight_block_size", (json_int_t)p->block.rows,
                     (json_int_t)p->block.cols, "scale_fmt", p->given->pow2_scales ? "ue8m0" : NULL,
                     "modules_to_not_convert", patterns, "ignored_layers", names);
}

/* compressed-tensors' description of codes. Dynamic scales are found as the model runs. */
static json_t *describe_codes(lq_type codes, const char *strategy, bool dynamic) {
    return json_pack("{sb sb si ss ss}", "symmetric", true, "dynamic", dynamic, "num_bits",
                     lq_type_bits(codes), "type",
                     codes == LQ_INT8 || codes == LQ_INT4 ? "int" : "float", "strategy", strategy);
}

static json_t *describe_weights(const plan *p) {
    const scheme *s = p->scheme;
    if (!p->block.cols) return describe_codes(s->codes, "channel", false);
    json_t *described =
        describe_codes(s->codes, has_global_scale(s) ? "tensor_group" : "group", false);
    if (s->scales == LQ_E8M0 || s->scales == LQ_E4M3)
        json_object_set_new(
            described, "scale_dtype",
            json_string(s->scales == LQ_E8M0 ? "torch.uint8" : "torch.float8_e4m3fn"));
    json_object_set_new(described, "group_size", json_integer(p->block.cols));
    return described;
}

static json_t *compressed_tensors_config(const plan *p) {
    const scheme *s = p->scheme;
    /* vLLM runs unpacked int8 weights only with int8 activations, which need no calibration. */
    json_t *inputs = s->codes == LQ_INT8 ? describe_codes(LQ_INT8, "token", true) : NULL;
    json_t *group = json_pack("{ss s[s] so so*}", "format", s->format, "targets", "Linear",
                              "weights", describe_weights(p), "input_activations", inputs);
    json_t *ignored = ignored_names(p);
    add_ignored_patterns(p, ignored, "re:");
    return json_pack("{ss ss ss s{so} so so*}", "quant_method", "compressed-tensors", "format",
                     s->format, "quantization_status", "compressed", "config_groups", "group_0",
                     group, "ignore", ignored, "dequantize",
                     needs_decoding_on_load(p) ? json_true() : NULL);
}

/* With no quant_method transformers refuses the model. With an unknown one, it would load the codes
 * as if they were the weights. */
static json_t *own_config(const plan *p) {
    return json_pack("{ss ss s[II]}", SCHEME_KEY, p->scheme->name, VERSION_KEY, FORMAT_VERSION,
                     "weight_block_size", (json_int_t)p->block.rows, (json_int_t)p->block.cols);
}

static json_t *quantization_config(const plan *p) {
    if (p->scheme->style == FP8_CONFIG) return fp8_config(p);
    return p->scheme->style == COMPRESSED_TENSORS ? compressed_tensors_config(p) : own_config(p);
}

/* ---- The files ----------------------------------------------------------------------------- */

static void save(const plan *p, const char *name, const json_t *document) {
    char *path = new_text("%s%s", p->folder, name);
    size_t size;
    problem why;
    char *text = document_text(document, &size, &why);
    if (!text) die("the output's %s: %s", path, why.message);
    file target = output_create(path);
    file_write(&target, text, (int64_t)size, 0);
    file_finish(&target);
    free(text);
    free(path);
}

bool changes_type_to_bf16(const plan *p) {
    return p->scheme && p->scheme->decodes_to_bf16 && p->model->config && p->float_type != LQ_BF16;
}

void write_configs(const plan *p) {
    json_t *config = p->model->config, *params = p->model->params;
    if (config) {
        clean_config(config);
        if (!p->scheme) set_configured_type(config, p->float_type, false);
        if (changes_type_to_bf16(p)) set_configured_type(config, LQ_BF16, true);
        if (p->scheme) json_object_set_new(config, "quantization_config", quantization_config(p));
        save(p, CONFIG_NAME, config);
    }
    if (params) {
        clean_params(params);
        if (p->scheme && !config)
            json_object_set_new(params, "quantization_config", quantization_config(p));
        save(p, PARAMS_NAME, params);
    }
}

void write_index(const plan *p, json_t *weight_map, int64_t bytes) {
    json_t *index = p->model->index;
    if (!json_is_object(json_object_get(index, "metadata")))
        json_object_set_new(index, "metadata", json_object());
    json_object_set_new(json_object_get(index, "metadata"), "total_size", json_integer(bytes));
    json_object_set(index, "weight_map", weight_map);
    save(p, p->model->index_name, index);
}
