/* AMD's Quark. */
#include "checkpoints/layouts/layout.h"

static bool declare_layer(declaration *d, const json_t *layer, problem *why) {
    const json_t *spec = json_member(layer, "weight");
    if (!spec) return true;
    if (!json_is_object(spec)) return refuse(why, "it quantises weights in several stages");
    const char *type = json_text(spec, "dtype"), *scheme = json_text(spec, "qscheme");
    if (same_text(type, "fp4")) {
        if (json_integer_value(json_object_get(spec, "group_size")) != 32)
            return refuse_setting(spec, "group_size", why);
        if (!same_text(json_text(spec, "scale_format"), "e8m0"))
            return refuse_setting(spec, "scale_format", why);
        return add_format(d, MXFP4, why);
    }
    if (!same_text(type, "fp8_e4m3")) return refuse_setting(spec, "dtype", why);
    if (same_text(scheme, "per_tensor")) return add_format(d, PER_TENSOR, why);
    if (same_text(scheme, "per_block"))
        return add_format(d, (format){.block = block_from(json_member(spec, "block_size"))}, why);
    if (!same_text(scheme, "per_channel")) return refuse_setting(spec, "qscheme", why);
    const json_t *axis = json_member(spec, "ch_axis");
    if (axis && (!json_is_integer(axis) || json_integer_value(axis) != 0))
        return refuse_setting(spec, "ch_axis", why);
    return add_format(d, PER_ROW, why);
}

static bool declare_quark(declaration *d, problem *why) {
    static const char *const overrides[] = {"layer_quant_config", "layer_type_quant_config"};
    for (size_t i = 0; i < COUNT(overrides); i++) {
        const char *pattern;
        json_t *layer;
        json_object_foreach(json_object_get(d->config, overrides[i]), pattern, layer) {
            if (!declare_layer(d, layer, why)) return false;
        }
    }
    return declare_layer(d, json_object_get(d->config, "global_quant_config"), why);
}

static bool recognise_quark(candidate *c) {
    if (c->codes->tensor->rank != 2) return refuse_codes(c);
    /* Such a layer rotates its input as it runs. */
    if (find_sibling(c, "input_rotation"))
        return refuse(c->why, UNKNOWN_SCHEME "it has an input_rotation", c->name);
    return recognise_scaled(c);
}

const layout quark_layout = {"quark", LIST("quark"), .declare = declare_quark,
                             .recognise = recognise_quark};
