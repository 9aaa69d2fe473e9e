/* FlatQuant's W4A4, as vllm-ascend stores it: int4 codes, and two square matrices (the factors)
 * that transform the layer's input. Files from 0.2.0 add a channel_scale. */
#include "checkpoints/layouts/layout.h"

static bool has_factors(const candidate *c) { return find_sibling(c, "left_trans"); }

static bool take_factor(candidate *c, const char *name, const stored **factor) {
    *factor = claim(c, find_sibling(c, name));
    if (!*factor) return refuse_missing(c, name);
    int64_t side = (*factor)->tensor->shape[0];
    if (!check_part(c, *factor, LQ_F32, 2, (int64_t[]){side, side})) return false;
    return (side > 0 && side <= LQ_FLAT_MAX_SIDE) ||
           refuse(c->why, "the side of %s is not between 1 and %d", (*factor)->tensor->name,
                  LQ_FLAT_MAX_SIDE);
}

bool take_transform(candidate *c, const char *left, const char *right) {
    encoding *e = c->e;
    if (!take_factor(c, left, &e->left) || !take_factor(c, right, &e->right)) return false;
    if (e->left->tensor->shape[0] * e->right->tensor->shape[0] != e->cols)
        return refuse(c->why, "the sides of its factors don't multiply to the width of %s",
                      c->name);
    e->clip_ratio = claim(c, find_sibling(c, "clip_ratio"));
    if (e->clip_ratio &&
        !check_part(c, e->clip_ratio, LQ_F32, e->clip_ratio->tensor->rank > 0, (int64_t[]){1}))
        return false;
    return take_channel_scale(c, "channel_scale");
}

static bool recognise_flatquant(candidate *c) {
    static const format formats[] = {{{1, 0}, .codes = LQ_INT8}, {{1, 0}, .codes = LQ_INT4}};
    /* The config gives each weight's method under the weight's name. */
    if (!check_setting(c->declared->config, c->name, LIST("W4A4_FLATQUANT_DYNAMIC"), c->why))
        return refuse(c->why, UNKNOWN_SCHEME "%s: %s", c->name, c->declared->source,
                      c->why->message);
    if (c->codes->tensor->rank != 2) return refuse_codes(c);
    if (!take_scale(c) || !fit_formats(c, formats, COUNT(formats))) return false;
    if (c->e->cols % 2) return refuse_codes(c);
    if (c->e->code_type == LQ_INT8) c->e->code_order = CODES_IN_BYTES;
    c->e->code_type = LQ_INT4;
    claim(c, find_suffixed(c, "_offset")); /* it is stored, but no loader uses it */
    return take_transform(c, "left_trans", "right_trans");
}

const layout flatquant_layout = {"flatquant", LIST("ascend"), "quant_model_description.json",
                                 .marks = has_factors, .recognise = recognise_flatquant};
