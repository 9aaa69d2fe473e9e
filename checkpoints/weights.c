#include "checkpoints/weights.h"

#include <stdlib.h>
#include <string.h>

#include "checkpoints/declared.h"
#include "checkpoints/unclaimed.h"

/* ---- Kinds of tensors ---------------------------------------------------------------------- */

static bool is_plain_float(const tensor *t) { return is_float(t->type) || t->type == LQ_F64; }

/* Whether a tensor can't be plain numbers, even if no scale turns up. */
static bool holds_codes(const checkpoint *model, const tensor *t) {
    if (is_plain_float(t) || t->type == LQ_E8M0 || is_scale_name(t->name)) return false;
    bool is_small_float =
        t->dtype->name[0] == 'F'; /* F4, F6 and F8, even those that we can't read */
    if (is_small_float || t->type == LQ_HIF8 || t->type == LQ_INT4) return true;
    size_t length = strlen(t->name);
    return ends_with(t->name, "weight") || ends_with(t->name, "weight_packed") ||
           ends_with(t->name, "_blocks") ||
           (t->dtype->bits == 8 && ends_with(t->name, ".blocks")) ||
           (t->dtype->bits == 8 && (checkpoint_find_joined(model, t->name, length, "_scale") ||
                                    checkpoint_find_joined(model, t->name, length, "_scale_inv")));
}

/* The first tensor that holds codes, or NULL. */
static const tensor *first_codes(const checkpoint *model) {
    for (size_t i = 0; i < model->tensor_count; i++)
        if (holds_codes(model, model->by_name[i].tensor)) return model->by_name[i].tensor;
    return NULL;
}

/* Whether the tensor lies beside a linear layer's weight. */
static bool is_in_layer(const checkpoint *model, const char *name) {
    static const char *const weight_names[] = {"weight", "weight_packed", "qweight"};
    for (size_t i = 0; i < COUNT(weight_names); i++) {
        const stored *w =
            checkpoint_find_joined(model, name, last_part(name) - name, weight_names[i]);
        if (w && w->tensor->rank >= 2) return true;
    }
    return false;
}

/* Whether the name is that of some codes, followed by the suffix. Stacked experts name their
 * activations' scales so. */
static bool follows_codes(const checkpoint *model, const char *name, const char *suffix) {
    if (!ends_with(name, suffix)) return false;
    const stored *codes = checkpoint_find_joined(model, name, strlen(name) - strlen(suffix), "");
    return codes && holds_codes(model, codes->tensor);
}

/* Whether the tensor serves to quantise activations or the KV cache. Some models have real
 * parameters with these names, but not inside a linear layer, and not as scalars in attention. */
static bool is_for_runtime(const checkpoint *model, const declaration *d, const tensor *t) {
    static const char *const for_activations[] = {
        "input_scale",      "input_global_scale", "input_zero_point",
        "input_scale_ub",   "output_scale",       "output_zero_point",
        "activation_scale", "scale_input",        NULL};
    static const char *const for_cache[] = {"k_scale",      "v_scale",           "q_scale",
                                            "kv_scale",     "prob_output_scale", "k_zero_point",
                                            "v_zero_point", "q_zero_point",      NULL};
    const char *last = last_part(t->name);
    if (same_text(last, "qscale_act") || follows_codes(model, t->name, "_activation_scale"))
        return true;
    if (ends_with(t->name, "k_proj.k_bias") || ends_with(t->name, "v_proj.v_bias"))
        return d->layout == &modelopt_layout;
    bool is_scalar = t->bytes * 8 == t->dtype->bits;
    if (is_listed(last, for_cache))
        return is_scalar || json_member(d->config, "kv_cache_scheme") ||
               is_in_layer(model, t->name);
    return is_listed(last, for_activations) && is_in_layer(model, t->name);
}

/* ---- Recognising --------------------------------------------------------------------------- */

/* Claims the tensors that belong to no weight, and notes whether there is a scale anywhere. */
static void claim_extras(candidate *c, bool is_quantised, weights *found) {
    const checkpoint *model = c->model;
    /* The scales of one shard among many may be in the others. */
    c->has_scales = !model->is_folder && strstr(file_name(model->path), "-of-0");
    for (const stored *s = model->by_name; s < model->by_name + model->tensor_count; s++) {
        bool for_runtime = is_quantised && is_for_runtime(model, c->declared, s->tensor);
        if (for_runtime || is_comfy_flag(s->tensor->name)) claim(c, s);
        found->for_runtime += for_runtime;
        c->has_scales |= for_runtime || is_scale_name(s->tensor->name);
    }
}

static const layout *layout_for(const candidate *c) {
    for (const layout *const *each = layouts; *each; each++)
        if ((*each)->marks && (*each)->marks(c)) return *each;
    return c->declared->layout;
}

/* Refuses the combinations that a config can ask for, but that the decoder lacks. */
static bool check_decodable(const candidate *c) {
    const encoding *e = c->e;
    const char *fault = NULL;
    if (lq_type_bits(e->code_type) == 4 && e->block.cols % 2 && e->block.cols < e->cols)
        fault = "its 4-bit codes are in groups of an odd size";
    if ((e->zeros || e->groups) && (e->block.rows > 1 || !is_float(e->scale_type)))
        fault = "it has zero points or a g_idx, but no float scales for each row";
    if (fault) return refuse(c->why, UNKNOWN_SCHEME "%s", c->name, fault);
    return !needs_whole_rows(e) || e->cols <= MAX_WHOLE_ROW ||
           refuse(c->why, "%s is reordered or rotated, and its width is over the limit of %d",
                  c->name, MAX_WHOLE_ROW);
}

/* Fills in the weight's encoding. `c` is passed by value, since all weights start from the same. */
static bool recognise(candidate c, weight *w) {
    c.codes = &w->data;
    c.name = w->name;
    c.e = w->coded = try_allocate(1, sizeof(encoding), c.why);
    if (!c.e) return false;
    const layout *chosen = layout_for(&c);
    *c.e = (encoding){.layout = chosen->name, .tensor_scale = 1};
    return chosen->recognise(&c) && check_decodable(&c);
}

static void free_weight(weight *w) {
    free(w->name);
    free(w->coded);
}

static bool recognise_all(const candidate *c, weights *found) {
    const checkpoint *model = c->model;
    for (size_t i = 0; i < model->tensor_count; i++) {
        weight *next = &found->items[found->count++];
        next->data = model->by_name[i];
        if (c->claimed[i]) continue;
        next->name = strdup(next->data.tensor->name);
        if (!next->name) return refuse_for_memory(c->why);
        if (holds_codes(model, next->data.tensor) && !recognise(*c, next)) return false;
    }
    /* Drop the tensors that are parts of others. That has to wait until now, since a part's name
     * may sort before that of its codes. */
    found->count = 0;
    for (size_t i = 0; i < model->tensor_count; i++) {
        if (c->claimed[i]) {
            free_weight(&found->items[i]);
            continue;
        }
        found->quantised += found->items[i].coded != NULL;
        found->items[found->count++] = found->items[i];
    }
    return true;
}

/* ---- The whole model ----------------------------------------------------------------------- */

static int by_name(const void *left, const void *right) {
    return strcmp(((const weight *)left)->name, ((const weight *)right)->name);
}

const weight *weight_named(const weights *found, const char *name) {
    return bsearch(&(weight){.name = (char *)name}, found->items, found->count, sizeof(weight),
                   by_name);
}

/* Adds to a problem with the config the name of the first tensor that holds codes, if any does. */
static bool refuse_scheme(const tensor *codes, problem *why) {
    if (why->error_number) return false;
    return refuse(why, UNKNOWN_SCHEME "%s", codes ? codes->name : "the model", why->message);
}

static bool find_declared(candidate *c, bool has_codes, weights *found) {
    size_t count = c->model->tensor_count;
    found->items = try_allocate(count, sizeof(weight), c->why);
    c->claimed = try_allocate(count, sizeof(bool), c->why);
    bool valid = found->items && c->claimed;
    if (valid) claim_extras(c, has_codes || c->declared->config, found);
    const layout *declared = c->declared->layout;
    valid = valid && (!declared->claim_fillers || declared->claim_fillers(c)) &&
            recognise_all(c, found);
    free(c->claimed);
    if (valid) qsort(found->items, found->count, sizeof(weight), by_name);
    return valid && check_unclaimed(found, c->declared, c->why);
}

bool weights_find(const checkpoint *model, const block *given, weights *found, problem *why) {
    *found = (weights){0};
    if (!check_not_foreign(model, why)) return false;
    const tensor *codes = first_codes(model);
    declaration declared;
    candidate start = {.model = model, .declared = &declared, .why = why};
    bool valid = declaration_read(model, given, codes, &declared, why)
                     ? find_declared(&start, codes, found)
                     : refuse_scheme(codes, why);
    declaration_free(&declared);
    return valid;
}

void weights_free(weights *found) {
    for (size_t i = 0; i < found->count; i++) free_weight(&found->items[i]);
    free(found->items);
    *found = (weights){0};
}
