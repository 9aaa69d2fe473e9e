#include "checkpoints/write/configs.h"

#include <stdlib.h>

#include "checkpoints/stale.h"
#include "checkpoints/write/ignored.h"
#include "checkpoints/write/loaders.h"

/* ---- quantization_config ------------------------------------------------------------------- */

/* These give NULL if memory runs out, as json_pack does for a NULL member. */

static json_t *fp8_config(const plan *p) {
    /* vLLM reads ignored_layers, which takes only names, and transformers the other list. */
    return json_pack("{ss ss ss s[II] ss* so so}", "quant_method", "fp8", "fmt", "e4m3",
                     "activation_scheme", "dynamic", "weight_block_size", (json_int_t)p->block.rows,
                     (json_int_t)p->block.cols, "scale_fmt", p->asked->pow2_scales ? "ue8m0" : NULL,
                     "modules_to_not_convert", ignored_modules(p, "", true), "ignored_layers",
                     ignored_modules(p, "re:", false));
}

/* compressed-tensors' description of codes. Dynamic scales are found as the model runs. */
static json_t *describe_codes(const plan *p, bool dynamic) {
    const scheme *s = p->scheme;
    const char *whole_row = dynamic ? "token" : "channel";
    const char *group = has_tensor_scale(s) ? "tensor_group" : "group";
    const char *byte = s->scales == LQ_E8M0 ? "torch.uint8" : "torch.float8_e4m3fn";
    json_t *described =
        json_pack("{sb sb si ss ss ss* sI}", "symmetric", true, "dynamic", dynamic, "num_bits",
                  lq_type_bits(s->codes), "type",
                  s->codes == LQ_INT8 || s->codes == LQ_INT4 ? "int" : "float", "strategy",
                  p->block.cols ? group : whole_row, "scale_dtype",
                  has_fixed_block(s) ? byte : NULL, "group_size", (json_int_t)p->block.cols);
    if (!p->block.cols) json_object_del(described, "group_size");
    return described;
}

static json_t *compressed_tensors_config(const plan *p) {
    const scheme *s = p->scheme;
    /* vLLM runs unpacked int8 weights only with int8 activations, which need no calibration. */
    json_t *inputs = s->codes == LQ_INT8 ? describe_codes(p, true) : NULL;
    json_t *group = json_pack("{ss s[s] so so*}", "format", s->format, "targets", "Linear",
                              "weights", describe_codes(p, false), "input_activations", inputs);
    /* transformers would fill what it fails to load with wrong or random numbers, and only warn.
     * But it raises on a key that it doesn't know here, and shows that key. Engines pass over it. */
    const char *fault = transformers_fault(p);
    if (fault &&
        json_object_set_new(
            group, text_of("transformers would misread %s: use lanequant.torch.load", fault).text,
            json_true())) {
        json_decref(group);
        return NULL;
    }
    return json_pack("{ss ss ss s{so} so so*}", "quant_method", "compressed-tensors", "format",
                     s->format, "quantization_status", "compressed", "config_groups", "group_0",
                     group, "ignore", ignored_modules(p, "re:", true), "dequantize",
                     needs_decoding_on_load(p) ? json_true() : NULL);
}

/* With no quant_method transformers refuses the model. With an unknown one, it would load the codes
 * as if they were the weights. */
static json_t *own_config(const plan *p) {
    return json_pack("{ss ss s[II]}", SCHEME_KEY, p->scheme->name, VERSION_KEY, FORMAT_VERSION,
                     "weight_block_size", (json_int_t)p->block.rows, (json_int_t)p->block.cols);
}

static json_t *quantization_config(const plan *p) {
    if (is_block_fp8(p->scheme)) return fp8_config(p);
    return p->scheme->format ? compressed_tensors_config(p) : own_config(p);
}

/* ---- The files ----------------------------------------------------------------------------- */

static bool save(const plan *p, const output *out, const char *name, const json_t *document,
                 problem *why) {
    short_text path = text_of("%s%s", p->folder, name);
    size_t size;
    char *text = document_text(document, &size, why);
    if (!text) return refuse_in(why, text_of("the output's %s", path.text).text);
    file target;
    bool written = output_create(out, path.text, &target, why) &&
                   try_write(&target, text, (int64_t)size, 0, why);
    free(text);
    return finish_file(&target, written, why);
}

/* transformers decodes the schemes with one-byte scales to bf16, whatever the model's type. */
bool changes_type_to_bf16(const plan *p) {
    return p->scheme && has_fixed_block(p->scheme) && p->model->config && p->float_type != LQ_BF16;
}

bool write_configs(const plan *p, const output *out, problem *why) {
    json_t *config = p->model->config, *params = p->model->params;
    json_t *declaring = config ? config : params;
    clean_config(config);
    clean_params(params);
    bool valid = p->scheme || set_configured_type(config, p->float_type, false, why);
    if (changes_type_to_bf16(p)) valid = valid && set_configured_type(config, LQ_BF16, true, why);
    if (p->scheme && declaring)
        valid = valid && try_set(declaring, "quantization_config", quantization_config(p), why);
    return valid && (!config || save(p, out, CONFIG_NAME, config, why)) &&
           (!params || save(p, out, PARAMS_NAME, params, why));
}

bool write_index(const plan *p, const output *out, json_t *weight_map, int64_t bytes,
                 problem *why) {
    json_t *index = p->model->index;
    return (json_is_object(json_object_get(index, "metadata")) ||
            try_set(index, "metadata", json_object(), why)) &&
           try_set(json_object_get(index, "metadata"), "total_size", json_integer(bytes), why) &&
           try_set(index, "weight_map", json_incref(weight_map), why) &&
           save(p, out, p->model->index_name, index, why);
}
