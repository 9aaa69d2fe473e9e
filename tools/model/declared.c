#include "model/declared.h"

#include <string.h>

#include "io/text.h"

/* ---- Schemes ------------------------------------------------------------------------------- */

/* Early compressed-tensors used the second name, and multimodal models may nest either. */
static const char *const config_keys[] = {"quantization_config", "compression_config"};
#define NESTED "text_config"

static json_t *quantization_config(const json_t *config) {
    for (size_t i = 0; i < COUNT(config_keys); i++) {
        json_t *found = json_object_get(config, config_keys[i]);
        if (!found) found = json_object_get(json_object_get(config, NESTED), config_keys[i]);
        if (found && !json_is_null(found)) return found;
    }
    return NULL;
}

void remove_quantization_config(json_t *config) {
    for (size_t i = 0; i < COUNT(config_keys); i++) {
        json_object_del(config, config_keys[i]);
        json_object_del(json_object_get(config, NESTED), config_keys[i]);
    }
}

/* "" if there is no such string. */
static const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

bool declares_known_scheme(const checkpoint *model, problem *why) {
    static const char *const methods[] = {"fp8", "fbgemm_fp8", "compressed-tensors", NULL};
    for (size_t i = 0; i < model->shard_count; i++) {
        const char *name = text_at(model->shards[i].header.metadata, SCHEME_KEY);
        if (*name && !scheme_named(name)) return refuse(why, SCHEME_KEY " is '%s'", name);
    }
    const json_t *config = quantization_config(model->config);
    if (!config || scheme_named(text_at(config, SCHEME_KEY))) return true;
    const char *method = text_at(config, "quant_method");
    if (!matches_any(method, methods))
        return refuse(why, "the quant_method in " CONFIG_NAME " is '%s'", method);
    /* Such weights are rotated, and wrong without the rotations that the config describes. */
    return json_object_size(json_object_get(config, "transform_config")) == 0 ||
           refuse(why, CONFIG_NAME " has a transform_config");
}

/* ---- Blocks -------------------------------------------------------------------------------- */

/* Collects the declared blocks that give a weight's scale its shape. */
typedef struct fitting {
    int64_t rows, cols, scale_rows, scale_cols;
    int declared;
    block found; /* {0, 0} until one fits */
    bool malformed, conflict;
} fitting;

static void try_block(fitting *f, block size) {
    f->declared++;
    if (size.rows < 0 || size.cols < 0) {
        f->malformed = true;
        return;
    }
    size = block_within(size, f->rows, f->cols);
    if (divide_up(f->rows, size.rows) != f->scale_rows ||
        divide_up(f->cols, size.cols) != f->scale_cols)
        return;
    f->conflict |= f->found.rows && (f->found.rows != size.rows || f->found.cols != size.cols);
    f->found = size;
}

/* -1 if it is malformed. */
static int64_t side(const json_t *number) {
    return json_integer_value(number) > 0 ? json_integer_value(number) : -1;
}

static void try_pair(fitting *f, const json_t *pair) {
    if (!pair || json_is_null(pair)) return;
    try_block(f, (block){side(json_array_get(pair, 0)), side(json_array_get(pair, 1))});
}

static void try_config(fitting *f, const json_t *config) {
    try_pair(f, json_object_get(config, "weight_block_size"));
    const char *name;
    json_t *group;
    json_object_foreach(json_object_get(config, "config_groups"), name, group) {
        const json_t *layout = json_object_get(group, "weights");
        const char *strategy = text_at(layout, "strategy");
        if (strcmp(strategy, "tensor") == 0) try_block(f, (block){0, 0});
        if (strcmp(strategy, "channel") == 0) try_block(f, (block){1, 0});
        if (strcmp(strategy, "block") == 0) try_pair(f, json_object_get(layout, "block_structure"));
        if (strcmp(strategy, "group") == 0)
            try_block(f, (block){1, side(json_object_get(layout, "group_size"))});
    }
}

/* A scale for the whole tensor may be a scalar, and scales for its rows a vector. */
static bool measure(const weight *w, fitting *f) {
    lq_tensor view = weight_view(w);
    const tensor *scale = w->scale.tensor;
    int stacked = view.rank == 3, axes = scale->rank - stacked;
    *f = (fitting){.rows = view.shape[stacked],
                   .cols = view.shape[stacked + 1],
                   .scale_rows = axes > 0 ? scale->shape[stacked] : 1,
                   .scale_cols = axes > 1 ? scale->shape[stacked + 1] : 1};
    return axes >= 0 && axes <= 2 && (!stacked || scale->shape[0] == view.shape[0]);
}

static const char *fault(const fitting *f, bool declared) {
    if (f->conflict)
        return "its block size is ambiguous, since the model declares two that fit: pass "
               "--input-block-size";
    if (f->malformed) return "the declared block size is not a pair of positive integers";
    if (declared) return "the scale's shape doesn't fit the declared block size";
    return "its block size is ambiguous: give weight_block_size in " CONFIG_NAME
           ", or pass --input-block-size";
}

bool find_block(const checkpoint *model, const block *given, weight *w, problem *why) {
    fitting f;
    bool ranks_fit = measure(w, &f);
    const char *recorded = text_at(w->data.shard->header.metadata, BLOCK_KEY);
    block size;
    /* The user's size overrules config.json, but not what the file itself records. */
    if (*recorded)
        try_block(&f, parse_block(recorded, &size) ? size : (block){-1, -1});
    else if (given)
        try_block(&f, *given);
    if (!given) try_config(&f, quantization_config(model->config));
    bool declared = f.declared > 0;
    if (!declared) { /* these layouts need no declaring */
        try_block(&f, (block){0, 0});
        try_block(&f, (block){1, 0});
        if (w->scale.tensor->type == LQ_E8M0) try_block(&f, (block){1, 32});
    }
    w->block = f.found;
    if (ranks_fit && f.found.rows && !f.conflict) return true;

    lq_tensor view = weight_view(w);
    return refuse(why, "%s is %s and %s is %s; %s", w->name,
                  format_shape(view.rank, view.shape).text, w->scale.tensor->name,
                  format_shape(w->scale.tensor->rank, w->scale.tensor->shape).text,
                  fault(&f, declared || !ranks_fit));
}
