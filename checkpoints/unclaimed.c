#include "checkpoints/unclaimed.h"

#include <string.h>

bool is_scale_name(const char *name) {
    const char *const *parts = LIST("scale_weight", "qscale_weight", "weight_scale_2", "qzeros",
                                    "weight_global_scale", "comfy_quant");
    return ends_with(name, "weight_scale") || ends_with(name, "_scale_inv") ||
           ends_with(name, "_proj_scales") || ends_with(name, "_weight.scales") ||
           is_listed(last_part(name), parts);
}

/* Whether a tensor looks like a part of the quantised weight `w`. Their names have the first
 * `shared` bytes in common. */
static bool is_unknown_part(const weight *w, const char *name, size_t shared) {
    static const char *const words[] = {"scale", "zero", "g_idx", "lora", "_trans", "absmax"};
    if (ends_with(w->name, "weight") && starts_with(name, w->name)) return true;
    for (size_t i = 0; i < COUNT(words); i++)
        if (strstr(name + shared, words[i])) return true;
    return false;
}

/* Looks for such parts among the tensors of w's layer. They sort next to w, so this walks from it
 * in the direction `step`. */
static bool check_neighbours(const weights *found, const weight *w, ptrdiff_t step, problem *why) {
    bool in_layer = ends_with(w->name, ".weight");
    size_t shared = strlen(w->name) - (in_layer ? strlen("weight") : 0);
    for (ptrdiff_t i = w - found->items + step; i >= 0 && i < (ptrdiff_t)found->count; i += step) {
        const char *name = found->items[i].name;
        if (strncmp(name, w->name, shared) != 0) break;
        bool is_close = starts_with(name, w->name) || !strchr(name + shared, '.');
        if (is_close && is_unknown_part(w, name, shared))
            return refuse(why, UNKNOWN_SCHEME "it has a %s", w->name, last_part(name));
    }
    return true;
}

/* ---- FP8 that seems to have no scale ------------------------------------------------------- */

static bool is_cast_matrix(const weight *w) {
    return w->coded && !w->coded->scale && w->data.tensor->rank >= 2;
}

/* The length of "X." in the names "X.weight", "X.weight.data" and "X.other". A module with a
 * `weight` is a single layer, so all that lies below it belongs to it. */
static size_t module_length(const char *name, bool *is_layer) {
    const char *inner = strstr(name, ".weight."), *own = inner ? inner + 1 : last_part(name);
    *is_layer = inner || same_text(own, "weight");
    return own - name;
}

static int64_t element_count(const tensor *t) { return t->bytes * 8 / t->dtype->bits; }

static bool could_scale(const weight *other, const weight *w) {
    const tensor *t = other->data.tensor;
    return !other->coded && !ends_with(t->name, "bias") && t->type != LQ_INT64 &&
           element_count(t) > 0 && element_count(t) < element_count(w->data.tensor);
}

/* Scales go by many names, so any smaller tensor in w's module may be one. This walks from w in the
 * direction `step`, until another such weight of the module takes over. */
static bool check_alone(const weights *found, const weight *w, ptrdiff_t step, problem *why) {
    bool is_layer;
    size_t shared = module_length(w->name, &is_layer);
    for (ptrdiff_t i = w - found->items + step; i >= 0 && i < (ptrdiff_t)found->count; i += step) {
        const weight *other = &found->items[i];
        if (strncmp(other->name, w->name, shared) != 0) break;
        bool unused, is_sibling = module_length(other->name, &unused) == shared;
        if (is_sibling && is_cast_matrix(other)) break;
        if ((is_layer || is_sibling || starts_with(other->name, w->name)) && could_scale(other, w))
            return refuse(why, UNKNOWN_SCHEME "nothing declares it, and %s may be its scale",
                          w->name, other->name);
    }
    return true;
}

/* ---- The whole model ----------------------------------------------------------------------- */

static bool is_stray_scale(const weight *w, const declaration *d) {
    const char *own_name = d->layout->scale_name;
    return is_scale_name(w->name) || (own_name && same_text(last_part(w->name), own_name)) ||
           (d->config && w->data.tensor->type == LQ_E8M0);
}

bool check_unclaimed(const weights *found, const declaration *d, problem *why) {
    const weight *end = found->items + found->count;
    for (const weight *w = found->items; w < end; w++) {
        if (w + 1 < end && same_text(w->name, w[1].name))
            return refuse(why, "%s is stored twice, packed and not", w->name);
        if (w->coded &&
            !(check_neighbours(found, w, -1, why) && check_neighbours(found, w, 1, why)))
            return false;
        if (is_cast_matrix(w) && !(check_alone(found, w, -1, why) && check_alone(found, w, 1, why)))
            return false;
    }
    for (const weight *w = found->items; w < end; w++)
        if (is_stray_scale(w, d))
            return refuse(why, "%s is a scale or marker, but there are no codes for it", w->name);
    return true;
}
