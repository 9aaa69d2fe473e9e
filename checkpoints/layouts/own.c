/* The files that lanequant writes. The command records one scheme for the whole file, and Python
 * describes each weight. */
#include "checkpoints/layouts/own.h"

#include <stdlib.h>

#include "checkpoints/layouts/compressed_tensors.h"

/* ---- The command's schemes ----------------------------------------------------------------- */

/* Gives the format without its block, or false for an unknown scheme. */
static bool format_of_scheme(const char *scheme, format *f) {
    *f = (format){0};
    if (same_text(scheme, "mxfp4")) *f = MXFP4;
    if (same_text(scheme, "nvfp4")) *f = NVFP4;
    if (same_text(scheme, "int8")) *f = (format){.codes = LQ_INT8};
    if (same_text(scheme, "int4")) *f = (format){.codes = LQ_INT4, .packing = IN_WORDS};
    return f->codes || is_listed(scheme, LIST("", "fp8", "hif8", "mxfp8"));
}

bool declare_recorded(declaration *d, const json_t *metadata, problem *why) {
    const char *scheme = json_text(metadata, SCHEME_KEY), *size = json_text(metadata, BLOCK_KEY);
    format f;
    if (!format_of_scheme(scheme, &f)) return refuse(why, SCHEME_KEY " is '%s'", scheme);
    if (!*size) return true;
    if (!parse_block(size, &f.block)) f.block = (block){-1, -1};
    return add_format(d, f, why);
}

/* Only folders that no other loader reads have a config of this kind. */
static bool declare_own(declaration *d, problem *why) {
    const json_t *pair = json_member(d->config, "weight_block_size");
    format f;
    if (!format_of_scheme(json_text(d->config, SCHEME_KEY), &f))
        return refuse_setting(d->config, SCHEME_KEY, why);
    f.block = block_from(pair);
    return !pair || add_format(d, f, why);
}

const layout own_layout = {"lanequant", LIST("lanequant"), .declare = declare_own,
                           .recognise = recognise_compressed};

/* ---- Weights with descriptions of their own ------------------------------------------------ */

/* The weight's entry in the metadata, or NULL. */
static const json_t *description_of(const candidate *c) {
    const json_t *metadata = c->codes->shard->header.metadata;
    if (!is_listed(json_text(metadata, VERSION_KEY), DESCRIBING_VERSIONS)) return NULL;
    char *key = try_text(c->why, WEIGHT_KEY "%s", c->name);
    const json_t *found = key ? json_object_get(metadata, key) : NULL;
    free(key);
    return found;
}

static bool is_described(const candidate *c) { return description_of(c); }

/* Here 0 is the whole axis. */
static int64_t described_side(const json_t *pair, size_t index) {
    const json_t *side = json_array_get(pair, index);
    return json_is_integer(side) ? json_integer_value(side) : -1;
}

static bool read_description(const json_t *description, format *f, encoding *e, problem *why) {
    const json_t *pair = json_object_get(description, "block_size");
    const json_t *transposed = json_member(description, "transposed");
    f->block = (block){described_side(pair, 0), described_side(pair, 1)};
    f->codes = lq_type_from_name(json_text(description, "type"));
    e->transposed = json_is_true(transposed);
    if (!f->codes || f->codes == LQ_E8M0 || is_gguf(f->codes) || lq_type_bits(f->codes) > 8)
        return refuse_setting(description, "type", why);
    return !transposed || json_is_boolean(transposed) ||
           refuse_setting(description, "transposed", why);
}

static bool take_shift(candidate *c) {
    const tensor *scale = c->e->scale->tensor;
    const stored *shift = c->e->shift = claim(c, find_suffixed(c, "_shift"));
    return !shift || check_part(c, shift, LQ_F32, scale->rank, scale->shape);
}

/* The scale on top of the blocks' scales: one for the tensor, or one for each row. */
static bool take_outer_scale(candidate *c) {
    const stored *part = find_suffixed(c, "_tensor_scale");
    if (!part) return true;
    if (grid_of(part->tensor).cols == 1) return take_tensor_scale(c, "_tensor_scale", false);
    c->e->row_scale = claim(c, part);
    return check_part(c, part, LQ_F32, 1, &(int64_t){c->e->matrices * c->e->rows}) &&
           (part->tensor->type == LQ_F32 || refuse(c->why, "%s is not F32", part->tensor->name));
}

static bool recognise_described(candidate *c) {
    const json_t *text = description_of(c);
    json_t *description =
        text ? json_parse_object(json_string_value(text), json_string_length(text), c->why) : NULL;
    format f = {.packing = IN_BYTES};
    bool valid = description && read_description(description, &f, c->e, c->why);
    json_decref(description);
    if (!valid) return refuse_in(c->why, c->name);
    if (!take_scale(c)) return false;
    lq_type scales = c->e->scale->tensor->type;
    if (!is_float(scales)) f.scales = scales == LQ_E4M3 ? LQ_E4M3 : LQ_E8M0;
    if (!fit_formats(c, &f, 1) || !take_shift(c) || !take_outer_scale(c)) return false;
    if (!find_sibling(c, "left_factor")) return true;
    if (c->e->stacked || c->e->transposed) return refuse_codes(c);
    return take_transform(c, "left_factor", "right_factor");
}

const layout described_layout = {"lanequant", .marks = is_described,
                                 .recognise = recognise_described};
