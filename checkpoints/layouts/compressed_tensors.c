/* compressed-tensors, the layout of llm-compressor and of most of what the command writes. */
#include "checkpoints/layouts/compressed_tensors.h"

#include <string.h>

/* ---- The config ---------------------------------------------------------------------------- */

static const char *const known_formats[] = {"dense",
                                            "naive-quantized",
                                            "int-quantized",
                                            "float-quantized",
                                            "pack-quantized",
                                            "nvfp4-pack-quantized",
                                            "mxfp4-pack-quantized",
                                            "mxfp8-quantized",
                                            "mixed-precision",
                                            NULL};

static bool read_block(const json_t *weights, block *size, problem *why) {
    const char *strategy = json_text(weights, "strategy");
    const json_t *group_size = json_member(weights, "group_size");
    if (!json_member(weights, "strategy"))
        strategy = !group_size ? "tensor" : side_from(group_size) > 0 ? "group" : "channel";
    if (same_text(strategy, "tensor"))
        *size = PER_TENSOR.block;
    else if (same_text(strategy, "channel"))
        *size = PER_ROW.block;
    else if (same_text(strategy, "group") || same_text(strategy, "tensor_group"))
        *size = (block){1, side_from(group_size)};
    else if (same_text(strategy, "block"))
        *size = block_from(json_object_get(weights, "block_structure"));
    else
        return refuse_setting(weights, "strategy", why);
    return true;
}

static bool declare_weights(declaration *d, const json_t *weights, problem *why) {
    const json_t *bits = json_member(weights, "num_bits"), *sym = json_member(weights, "symmetric");
    bool four = json_integer_value(bits) == 4;
    format f = {.asymmetric = json_is_false(sym)};
    if ((bits || json_member(weights, "type")) && !four && json_integer_value(bits) != 8)
        return refuse_setting(weights, "num_bits", why);
    if (sym && !json_is_boolean(sym)) return refuse_setting(weights, "symmetric", why);
    if (!check_setting(weights, "type", LIST("int", "float"), why) ||
        !read_block(weights, &f.block, why))
        return false;

    /* If the config gives no type, the codes may be floats or integers. */
    const char *type = json_text(weights, "type");
    if (same_text(type, "float") && four) {
        block size = f.block;
        f = same_text(json_text(weights, "strategy"), "tensor_group") ? NVFP4 : MXFP4;
        f.block = size;
        return add_format(d, f, why);
    }
    if (!same_text(type, "int") && !add_format(d, f, why)) return false;
    if (same_text(type, "float")) return true;
    /* Integers of either width are packed into words, or stored one to a byte. */
    f.codes = LQ_INT8;
    if (!add_format(d, f, why)) return false;
    f.codes = four ? LQ_INT4 : LQ_INT8;
    f.packing = IN_WORDS;
    return add_format(d, f, why);
}

static bool declare_groups(declaration *d, problem *why) {
    /* Such weights are rotated, and wrong without the rotations that the config describes. */
    const json_t *transforms = json_member(d->config, "transform_config");
    if (transforms && !(json_is_object(transforms) && json_object_size(transforms) == 0))
        return refuse(why, "it has a transform_config");
    if (!check_setting(json_member(d->config, "sparsity_config"), "format", LIST("dense"), why) ||
        !check_setting(d->config, "format", known_formats, why))
        return false;
    const char *name;
    json_t *group;
    json_object_foreach(json_object_get(d->config, "config_groups"), name, group) {
        const json_t *weights = json_member(group, "weights");
        if (!check_setting(group, "format", known_formats, why)) return false;
        if (weights && !json_is_object(weights)) return refuse_setting(group, "weights", why);
        if (weights && !declare_weights(d, weights, why)) return false;
    }
    return true;
}

/* ---- A weight ------------------------------------------------------------------------------ */

/* The last word of a row may be padded, so only weight_shape tells the width. */
static bool take_width(candidate *c) {
    const tensor *codes = c->codes->tensor;
    const stored *part = claim(c, find_suffixed(c, "_shape"));
    if (codes->type != LQ_INT32) return true;
    if (codes->rank < 2) return refuse_codes(c);
    if (!part) return refuse_missing(c, "weight_shape");
    const tensor *t = part->tensor;
    if (!check_part(c, part, t->type == LQ_INT32 ? LQ_INT32 : LQ_INT64, 1, &(int64_t){codes->rank}))
        return false;
    int64_t shape[LQ_MAX_RANK] = {0}, item = t->dtype->bits / 8;
    for (int axis = 0; axis < codes->rank; axis++)
        if (!try_read_stored(part, &shape[axis], item, axis * item, c->why)) return false;
    int last = codes->rank - 1;
    c->e->cols = shape[last];
    bool fits = shape[last] >= 0 && (divide_up(shape[last], 8) == codes->shape[last] ||
                                     divide_up(shape[last], 4) == codes->shape[last]);
    return (fits && memcmp(shape, codes->shape, last * sizeof *shape) == 0) ||
           refuse(c->why, "%s holds %s, which is not the shape of %s", t->name,
                  format_shape(codes->rank, shape).text, codes->name);
}

static bool take_zeros(candidate *c) {
    encoding *e = c->e;
    const stored *zeros = claim(c, find_suffixed(c, "_zero_point"));
    if (!zeros) return c->fits_symmetric || refuse_missing(c, "weight_zero_point");
    bool in_words = e->is_unsigned && zeros->tensor->type == LQ_INT32, all_zero = false;
    if (!in_words && !holds_only(zeros, 0, &all_zero, c->why)) return false;
    if (all_zero) return true;
    if (!c->fits_asymmetric || !has_integer_codes(e))
        return refuse(c->why, UNKNOWN_SCHEME "its weight_zero_point is not 0", c->name);
    e->zeros = zeros;
    e->zero_order = in_words ? ZEROS_IN_WORDS : ZEROS_PLAIN;
    const tensor *scale = e->scale->tensor;
    if (!in_words) return check_part(c, zeros, LQ_INT8, scale->rank, scale->shape);
    int64_t shape[] = {e->matrices, divide_up(e->rows, 32 / lq_type_bits(e->code_type)),
                       grid_of_scales(e).cols};
    return check_part(c, zeros, LQ_INT32, 2 + e->stacked, shape + !e->stacked);
}

bool recognise_compressed(candidate *c) {
    bool packed = ends_with(c->name, "weight_packed") && strip_suffix(c, "_packed");
    const tensor *codes = c->codes->tensor;
    if (!packed && (!codes->type || codes->type == LQ_INT32)) return refuse_codes(c);
    return take_width(c) && recognise_scaled(c) && take_zeros(c) &&
           take_groups(c, find_suffixed(c, "_g_idx")) &&
           (c->e->scale_type != LQ_E4M3 || take_tensor_scale(c, "_global_scale", true));
}

const layout compressed_tensors_layout = {
    "compressed-tensors", LIST("compressed-tensors", "compressed_tensors"),
    .scale_name = "qscale_weight", /* in Mistral's own folders */
    .declare = declare_groups, .recognise = recognise_compressed};
