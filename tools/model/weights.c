#include "model/weights.h"

#include <stdlib.h>
#include <string.h>

#include "io/text.h"
#include "model/declared.h"

#define UNKNOWN "%s is quantised by an unknown scheme: "

typedef struct search {
    const checkpoint *model;
    const block *given;
    bool *claimed; /* for each tensor by name, whether it is part of another */
    weights *found;
    problem *why;
} search;

/* The tensor whose name is the first `length` bytes of `name`, then `suffix`. */
static const stored *relative(const search *s, const char *name, size_t length,
                              const char *suffix) {
    char *other = new_text("%.*s%s", (int)length, name, suffix);
    const stored *found = checkpoint_find(s->model, other);
    free(other);
    return found;
}

static void claim(const search *s, const stored *part) {
    s->claimed[part - s->model->by_name] = true;
}

static bool is_all_zero(const stored *part) {
    unsigned char bytes[4096], any = 0;
    for (int64_t done = 0; done < part->tensor->bytes; done += sizeof bytes) {
        int64_t size = least(part->tensor->bytes - done, sizeof bytes);
        file_read(&part->shard->file, bytes, size, part->tensor->offset + done);
        for (int64_t i = 0; i < size; i++) any |= bytes[i];
    }
    return !any;
}

/* Deals with the other tensors that quantisers put in a weight's layer. */
static bool claim_companions(const search *s, const char *name) {
    static const char *const unknown[] = {"weight_scale_2", "weight_global_scale", "weight_g_idx",
                                          "weight_offset", "pre_quant_scale"};
    static const char *const for_runtime[] = {
        "weight_zero_point", "input_scale",       "input_zero_point", "input_scale_ub",
        "output_scale",      "output_zero_point", "activation_scale"};
    if (!ends_with(name, "weight")) return true;
    size_t layer = strlen(name) - strlen("weight");
    for (size_t i = 0; i < COUNT(unknown); i++)
        if (relative(s, name, layer, unknown[i]))
            return refuse(s->why, UNKNOWN "it has a %s", name, unknown[i]);
    const stored *zero_point = relative(s, name, layer, "weight_zero_point");
    if (zero_point && !is_all_zero(zero_point))
        return refuse(s->why, UNKNOWN "its weight_zero_point is not 0", name);
    for (size_t i = 0; i < COUNT(for_runtime); i++) {
        const stored *companion = relative(s, name, layer, for_runtime[i]);
        if (!companion) continue;
        claim(s, companion);
        s->found->for_runtime++;
    }
    return true;
}

/* Whether a tensor can't be plain numbers, even if no scale turns up. */
static bool holds_codes(const tensor *t) {
    static const char *const names[] = {"*weight", "*weight_packed", "*_blocks", NULL};
    if (is_float(t->type) || t->type == LQ_F64 || t->type == LQ_E8M0) return false;
    return t->dtype->name[0] == 'F' || t->type == LQ_HIF8 || t->type == LQ_INT4 ||
           matches_any(t->name, names);
}

static bool is_decodable(lq_type type) {
    return type != LQ_E8M0 && type != LQ_NO_TYPE && lq_type_bits(type) <= 8;
}

static bool attach_scale(const search *s, weight *w) {
    tensor *codes = w->data.tensor;
    bool packed = ends_with(codes->name, "weight_packed");
    if (packed) w->name[strlen(w->name) - strlen("_packed")] = '\0';
    const stored *scale = relative(s, w->name, strlen(w->name), "_scale_inv");
    if (!scale) scale = relative(s, w->name, strlen(w->name), "_scale");
    if (!holds_codes(codes) && !(scale && codes->type == LQ_INT8)) return true;

    /* compressed-tensors keeps e8m0 scales, and pairs of e2m1 codes, as plain bytes. */
    const dtype *bytes = dtype_named("U8");
    if (scale && scale->tensor->dtype == bytes) scale->tensor->type = LQ_E8M0;
    if (packed && codes->dtype == bytes && !codes->type) codes->type = LQ_E2M1;
    lq_tensor view = weight_view(w);
    if (!is_decodable(codes->type) || view.rank < 2 || view.rank > 3 || lq_tensor_bytes(&view) < 0)
        return refuse(s->why, UNKNOWN "it is %s %s", codes->name, codes->dtype->name,
                      format_shape(codes->rank, codes->shape).text);
    if (!scale)
        return refuse(s->why,
                      "%s is %s, but its scale is missing: there is no %s_scale_inv or "
                      "%s_scale%s",
                      codes->name, codes->dtype->name, w->name, w->name,
                      s->model->is_folder ? "" : " (if another shard has it, name the folder)");
    /* int8 beside e8m0 is how some checkpoints pack 4-bit floats. */
    if (scale->tensor->type == LQ_E8M0 ? codes->type == LQ_INT8 : !is_float(scale->tensor->type))
        return refuse(s->why, UNKNOWN "it is %s with %s scales", codes->name, codes->dtype->name,
                      scale->tensor->dtype->name);
    w->scale = *scale;
    claim(s, scale);
    s->found->quantised++;
    return claim_companions(s, w->name) && find_block(s->model, s->given, w, s->why);
}

/* Names the first tensor that looks quantised, since a scheme belongs to no tensor by itself. */
static bool check_scheme(const search *s) {
    problem scheme_problem;
    if (s->model->tensor_count == 0 || declares_known_scheme(s->model, &scheme_problem))
        return true;
    const stored *example = s->model->by_name;
    for (size_t i = s->model->tensor_count; i-- > 0;)
        if (holds_codes(s->model->by_name[i].tensor)) example = &s->model->by_name[i];
    return refuse(s->why, UNKNOWN "%s", example->tensor->name, scheme_problem.message);
}

/* Keeps the weights that no other has claimed. */
static void drop_claimed(const search *s) {
    weights *found = s->found;
    size_t kept = 0;
    for (size_t i = 0; i < found->count; i++) {
        if (s->claimed[i])
            free(found->items[i].name);
        else
            found->items[kept++] = found->items[i];
    }
    found->count = kept;
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const weight *)left)->name, ((const weight *)right)->name);
}

static bool check_leftovers(const weights *found, problem *why) {

    for (const weight *w = found->items; w < found->items + found->count; w++) {
        if (is_scale_name(w->name))
            return refuse(why, "%s is a scale, but there are no codes for it to scale", w->name);
        if (w > found->items && by_name(w - 1, w) == 0)
            return refuse(why, "%s is stored twice, packed and not", w->name);
    }
    return true;
}

bool weights_find(const checkpoint *model, const block *given, weights *found, problem *why) {
    *found = (weights){.items = allocate(model->tensor_count, sizeof(weight))};
    search s = {model, given, allocate(model->tensor_count, sizeof(bool)), found, why};
    bool valid = check_scheme(&s);
    for (size_t i = 0; valid && i < model->tensor_count; i++) {
        weight *next = &found->items[found->count++];
        next->data = model->by_name[i];
        next->name = new_text("%s", next->data.tensor->name);
        valid = s.claimed[i] || attach_scale(&s, next);
    }
    drop_claimed(&s);
    free(s.claimed);
    qsort(found->items, found->count, sizeof(weight), by_name);
    return valid && check_leftovers(found, why);
}

void weights_open(checkpoint *model, const char *path, const block *given, weights *found) {
    problem why;
    checkpoint_open(model, path);
    if (!weights_find(model, given, found, &why)) die("%s: %s", path, why.message);
}

const weight *weight_named(const weights *found, const char *name) {
    return bsearch(&(weight){.name = (char *)name}, found->items, found->count, sizeof(weight),
                   by_name);
}

void weights_free(weights *found) {
    for (size_t i = 0; i < found->count; i++) free(found->items[i].name);
    free(found->items);
}
