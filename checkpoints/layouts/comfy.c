/* ComfyUI. Each layer has a marker: some JSON, in the file's metadata or in a tensor of bytes.
 * Older files have instead one tensor called scaled_fp8, and a scale_weight for each layer. */
#include <stdlib.h>
#include <string.h>

#include "checkpoints/layouts/layout.h"

enum { MAX_MARKER_BYTES = 64 << 10, DEFAULT_ROTATION = 256 };

/* ---- Markers ------------------------------------------------------------------------------- */

static json_t *marker_in_header(const candidate *c) {
    if (!c->declared->markers || !ends_with(c->name, ".weight")) return NULL;
    char *layer = try_text(c->why, "%.*s", (int)(strlen(c->name) - strlen(".weight")), c->name);
    json_t *marker = layer ? json_object_get(c->declared->markers, layer) : NULL;
    free(layer);
    return marker;
}

/* ModelOpt writes the same markers beside a config of its own, but orders its codes differently. */
static bool has_marker(const candidate *c) {
    if (c->declared->in_header && c->declared->layout == &modelopt_layout) return false;
    return marker_in_header(c) || find_sibling(c, "comfy_quant");
}

/* The caller frees the result, which is NULL after a failure. */
static json_t *take_marker(candidate *c) {
    const stored *part = claim(c, find_sibling(c, "comfy_quant"));
    json_t *marker = json_incref(marker_in_header(c));
    if (marker || !part) return marker;
    const tensor *t = part->tensor;
    if (t->bytes > MAX_MARKER_BYTES) {
        describe_problem(c->why, "%s is over the limit of %d bytes", t->name, MAX_MARKER_BYTES);
        return NULL;
    }
    char *text = try_allocate(t->bytes, 1, c->why);
    if (text && try_read_stored(part, text, t->bytes, 0, c->why))
        marker = json_parse_object(text, t->bytes, c->why);
    free(text);
    if (!marker) refuse_in(c->why, t->name);
    return marker;
}

/* An option is either in the marker itself or in its `params`. */
static const json_t *holder_of(const json_t *marker, const char *key) {
    return json_member(marker, key) ? marker : json_object_get(marker, "params");
}

/* ---- Weights ------------------------------------------------------------------------------- */

static bool refuse_option(const candidate *c, const json_t *marker, const char *key) {
    refuse_setting(holder_of(marker, key), key, c->why);
    return refuse(c->why, UNKNOWN_SCHEME "in its marker, %s", c->name, c->why->message);
}

/* With `convrot`, each run of a row's values was multiplied by a Hadamard matrix before it was
 * quantised. A run's length is a power of 4. */
static bool read_rotation(candidate *c, const json_t *marker, bool always) {
    const json_t *flag = json_member(holder_of(marker, "convrot"), "convrot");
    if (flag && !json_is_false(flag) && !(json_is_true(flag) && has_integer_codes(c->e)))
        return refuse_option(c, marker, "convrot");
    if (!always && !json_is_true(flag)) return true;
    const json_t *given = json_member(holder_of(marker, "convrot_groupsize"), "convrot_groupsize");
    int64_t size = given ? json_integer_value(given) : DEFAULT_ROTATION, power = 4;
    while (power < size && power < LQ_FLAT_MAX_SIDE * LQ_FLAT_MAX_SIDE) power *= 4;
    if (size != power) return refuse_option(c, marker, "convrot_groupsize");
    c->e->rotation = size;
    return c->e->cols % size == 0 ||
           refuse(c->why, "%s is rotated in runs of %d, which don't divide its width", c->name,
                  (int)size);
}

/* These formats pad the weight and don't store its true size. A bias is the only sign of that. */
static bool fit_tiled(candidate *c, format f) {
    f.scale_order = SCALES_TILED;
    if (!fit_formats(c, &f, 1)) return false;
    const stored *bias = find_sibling(c, "bias");
    return !bias || bias->tensor->shape[0] == c->e->rows ||
           refuse(c->why,
                  "%s is padded, since its bias is shorter, and its true size is not stored",
                  c->name);
}

static bool fit_marker(candidate *c, const json_t *marker, const char *name) {
    static const format int8[] = {{{0, 0}, .codes = LQ_INT8}, {{1, 0}, .codes = LQ_INT8}};
    static const format int4 = {{1, 0}, LQ_INT4, .packing = IN_BYTES};
    if (same_text(name, "float8_e4m3fn")) return fit_formats(c, &(format){.codes = LQ_E4M3}, 1);
    if (same_text(name, "float8_e5m2")) return fit_formats(c, &(format){.codes = LQ_E5M2}, 1);
    if (same_text(name, "int8_tensorwise")) return fit_formats(c, int8, COUNT(int8));
    if (same_text(name, "convrot_w4a4")) return fit_formats(c, &int4, 1);
    if (same_text(name, "mxfp8"))
        return fit_tiled(c, (format){{1, 32}, LQ_E4M3, .scales = LQ_E8M0});
    if (!same_text(name, "nvfp4")) return refuse_option(c, marker, "format");
    if (c->declared->layout == &modelopt_layout)
        return refuse(c->why, "%s is ambiguous: it has ComfyUI's marker, but ModelOpt's config",
                      c->name);
    c->e->code_order = CODES_HIGH_FIRST;
    return fit_tiled(c, NVFP4) && take_tensor_scale(c, "_scale_2", false);
}

static bool recognise_marked(candidate *c) {
    if (c->codes->tensor->rank != 2) return refuse_codes(c);
    json_t *marker = take_marker(c);
    const char *name = json_text(marker, "format");
    bool valid = marker && take_scale(c) && fit_marker(c, marker, name) &&
                 read_rotation(c, marker, same_text(name, "convrot_w4a4")) &&
                 take_channel_scale(c, "pre_quant_scale");
    json_decref(marker);
    return valid;
}

static bool recognise_comfy(candidate *c) {
    if (has_marker(c)) return recognise_marked(c);
    if (c->codes->tensor->rank < 2) return recognise_cast(c); /* biases and norms have no scale */
    c->e->scale = claim(c, find_sibling(c, "scale_weight"));
    if (!c->e->scale) return refuse_missing(c, "marker or scale_weight");
    return fit_formats(c, &PER_TENSOR, 1);
}

const layout comfy_layout = {"comfyui", .scale_name = "scale_weight", .marks = has_marker,
                             .recognise = recognise_comfy};
