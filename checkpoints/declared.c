/* A quantiser's config may lie in three places: in the metadata of the safetensors files, in the
 * folder's config.json or params.json, or in a side file such as quantize_config.json. The second
 * replaces the first, and a side file adds the keys that they lack. */
#include "checkpoints/declared.h"

#include <libgen.h>
#include <stdlib.h>
#include <strings.h>

#include "checkpoints/layouts/own.h"

const layout *const layouts[] = {&described_layout,
                                 &flatquant_layout,
                                 &comfy_layout,
                                 &own_layout,
                                 &fp8_layout,
                                 &compressed_tensors_layout,
                                 &modelopt_layout,
                                 &quark_layout,
                                 &gpt_oss_layout,
                                 &gptq_layout,
                                 &awq_layout,
                                 &auto_round_layout,
                                 NULL};

const char *const config_keys[] = {"quantization_config", "compression_config", NULL};
const char *const params_keys[] = {"quantization", "quantization_config", NULL};

/* ---- In the files -------------------------------------------------------------------------- */

bool is_comfy_flag(const char *name) { return ends_with(name, "scaled_fp8"); }

static bool has_comfy_tensors(const checkpoint *model) {
    for (size_t i = 0; i < model->tensor_count; i++) {
        const char *name = model->by_name[i].tensor->name;
        if (is_comfy_flag(name) || ends_with(name, ".comfy_quant")) return true;
    }
    return false;
}

/* Parses an entry of a file's metadata. *object stays NULL if there is none. */
static bool parse_entry(const json_t *metadata, const char *key, json_t **object, problem *why) {
    const json_t *text = json_object_get(metadata, key);
    if (!text) return true;
    *object = json_parse_object(json_string_value(text), json_string_length(text), why);
    return *object || refuse_in(why, key);
}

static bool read_markers(declaration *d, const json_t *metadata, problem *why) {
    json_t *entry = NULL;
    if (!parse_entry(metadata, MARKERS_KEY, &entry, why)) return false;
    if (!entry) return true;
    if (!d->markers) d->markers = json_object();
    bool valid = json_object_update(d->markers, json_object_get(entry, "layers")) == 0;
    json_decref(entry);
    return valid || refuse(why, MARKERS_KEY " has no object of layers");
}

static bool read_metadata(const checkpoint *model, declaration *d, problem *why) {
    for (size_t i = 0; i < model->shard_count; i++) {
        const json_t *metadata = model->shards[i].header.metadata;
        if (!declare_recorded(d, metadata, why) || !read_markers(d, metadata, why) ||
            (!d->config && !parse_entry(metadata, config_keys[0], &d->config, why)))
            return false;
    }
    d->in_header = d->config;
    d->source = d->in_header ? "its metadata" : CONFIG_NAME;
    return true;
}

/* ---- In the folder ------------------------------------------------------------------------- */

static json_t *first_member(const json_t *object, const char *const *keys) {
    while (*keys && !json_member(object, *keys)) keys++;
    return *keys ? json_member(object, *keys) : NULL;
}

/* Mistral's folders hold the model twice, and params.json describes the consolidated files. */
static json_t *config_in_documents(const checkpoint *model, const json_t *config,
                                   const json_t *params) {
    json_t *found = first_member(config, config_keys);
    if (!found) found = first_member(json_object_get(config, NESTED_CONFIG), config_keys);
    bool prefers_params =
        !config || starts_with(file_name(model->shards->file.path), "consolidated");
    json_t *in_params = prefers_params ? first_member(params, params_keys) : NULL;
    return in_params ? in_params : found;
}

/* NULL for an unknown quant_method. A config without one is known by its other keys. */
static const layout *layout_of(const json_t *config, const layout *otherwise) {
    if (json_member(config, "quant_method")) {
        for (const layout *const *each = layouts; *each; each++)
            if ((*each)->methods && is_listed(json_text(config, "quant_method"), (*each)->methods))
                return *each;
        return NULL;
    }
    if (json_member(config, SCHEME_KEY) || json_member(config, VERSION_KEY)) return &own_layout;
    if (json_member(config, "qformat_weight")) return &mistral_layout;
    if (json_member(config, "quant_algo")) return &modelopt_layout;
    return json_member(config, "config_groups") ? &compressed_tensors_layout : otherwise;
}

/* Refuses a side file that contradicts the config. A wrong width or group size shows later, in the
 * tensors' shapes, but a wrong value of these keys would go unnoticed. */
static bool check_agreement(const json_t *config, const json_t *side, const char *name,
                            problem *why) {
    static const char *const keys[] = {"checkpoint_format", "format", "version", "quant_algo"};
    for (size_t i = 0; i < COUNT(keys); i++) {
        const char *ours = json_text(config, keys[i]), *theirs = json_text(side, keys[i]);
        if (*ours && *theirs && strcasecmp(ours, theirs) != 0)
            return refuse(why, "%s is ambiguous: it is %s in the config, but %s in %s", keys[i],
                          ours, theirs, name);
    }
    return true;
}

/* Takes a copy of the config, in place of any before it. ModelOpt may nest its settings. */
static bool adopt_config(declaration *d, json_t *found, problem *why) {
    json_t *config = json_copy(found), *nested = json_member(found, "quantization");
    if (!config || (json_is_object(nested) && json_object_update_missing(config, nested))) {
        json_decref(config);
        return refuse_for_memory(why);
    }
    bool valid = check_agreement(config, nested, "its `quantization`", why);
    json_decref(d->config);
    d->config = config;
    d->layout = layout_of(config, NULL);
    return valid;
}

/* A side file supplies the whole config, or the keys that it lacks. */
static bool read_side_file(declaration *d, const char *folder, const layout *owner, problem *why) {
    json_t *document;
    if (!load_if_present(folder, owner->side_file, &document, why)) return false;
    if (!document) return true;
    json_t *side = json_member(document, "quantization"); /* ModelOpt nests its settings */
    if (!side) side = document;
    bool valid = check_agreement(d->config, side, owner->side_file, why);
    if (!d->config) {
        d->config = json_incref(side);
        d->source = owner->side_file;
    } else if (json_object_update_missing(d->config, side)) {
        valid = refuse(why, "%s holds no object of settings", owner->side_file);
    }
    d->layout = layout_of(d->config, owner);
    json_decref(document);
    return valid;
}

static bool read_folder(const checkpoint *model, const char *folder, declaration *d, problem *why) {
    json_t *params = json_incref(model->params);
    d->model_config = json_incref(model->config);
    if (!model->is_folder && !(load_if_present(folder, CONFIG_NAME, &d->model_config, why) &&
                               load_if_present(folder, PARAMS_NAME, &params, why)))
        return false;
    json_t *found = config_in_documents(model, d->model_config, params);
    if (found) d->source = found == first_member(params, params_keys) ? PARAMS_NAME : CONFIG_NAME;
    bool valid = !found || adopt_config(d, found, why);
    json_decref(params);
    if (!valid) return false;
    for (const layout *const *each = layouts; *each; each++) {
        bool is_possible = d->layout ? d->layout == *each : !json_member(d->config, "quant_method");
        if (is_possible && (*each)->side_file && !read_side_file(d, folder, *each, why))
            return false;
    }
    return true;
}

/* Reads the configs in a lone file's folder. */
static bool read_beside(const checkpoint *model, declaration *d, problem *why) {
    char *path = try_text(why, "%s", model->path);
    bool valid = path && read_folder(model, dirname(path), d, why);
    free(path);
    return valid;
}

/* ---- Both ---------------------------------------------------------------------------------- */

static bool declare_formats(declaration *d, bool recorded, problem *why) {
    if (!d->layout) return refuse_setting(d->config, "quant_method", why);
    if (recorded && d->layout->recognise == gptq_layout.recognise)
        return refuse(why, "it says %s, but the model's files have a " BLOCK_KEY, d->layout->name);
    return !d->layout->declare || d->layout->declare(d, why);
}

bool declaration_read(const checkpoint *model, const block *given, bool has_codes, declaration *d,
                      problem *why) {
    *d = (declaration){0};
    if (!read_metadata(model, d, why)) return false;
    if (d->config && !adopt_config(d, d->config, why)) return false;
    size_t recorded = d->format_count; /* the formats that the command wrote into the metadata */
    bool is_ours = recorded || json_object_get(model->shards->header.metadata, VERSION_KEY);
    bool is_comfy = d->markers || has_comfy_tensors(model);
    if (model->is_folder && !read_folder(model, model->path, d, why)) return false;
    bool borrows = !model->is_folder && has_codes && !is_ours && !is_comfy && !d->config;
    if (borrows && !read_beside(model, d, why)) return false;

    if (!d->config)
        d->layout = is_comfy ? &comfy_layout : recorded ? &own_layout : &undeclared_layout;
    /* The user's size overrules a config, but not what the files themselves record. */
    d->given = is_ours || is_comfy ? NULL : given;
    if (!declare_formats(d, recorded, why)) return refuse_in(why, d->source);
    /* With such files, the user's size drops the config's formats, which may contradict them. */
    if (recorded && given) d->format_count = recorded;
    return true;
}

void declaration_free(declaration *d) {
    json_decref(d->model_config);
    json_decref(d->config);
    json_decref(d->markers);
}
