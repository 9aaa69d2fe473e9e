#include "checkpoints/checkpoint.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "checkpoints/files/text.h"

#define SHARD_SUFFIX ".safetensors"
#define INDEX_SUFFIX SHARD_SUFFIX ".index.json"

/* What transformers and diffusers call a model that is not sharded. */
static const char *const lone_names[] = {"model" SHARD_SUFFIX,
                                         "diffusion_pytorch_model" SHARD_SUFFIX, NULL};
static const char *const index_names[] = {"model" INDEX_SUFFIX,
                                          "diffusion_pytorch_model" INDEX_SUFFIX, NULL};

/* ---- Sets of file names, as the keys of JSON objects --------------------------------------- */

static bool add_name(json_t *names, const char *name, problem *why) {
    return set_add(names, name) || refuse_for_memory(why);
}

static const char *first_name(json_t *names) {
    return json_object_iter_key(json_object_iter(names));
}

/* The first of the list that is in the set, or NULL. */
static const char *first_of(const char *const *list, const json_t *names) {
    while (*list && !json_object_get(names, *list)) list++;
    return *list;
}

/* Adds the folder's entries that end with the suffix, in order. Hidden files don't count. */
static bool list_folder(const char *folder, const char *suffix, json_t *names, problem *why) {
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0) return refuse_for_errno(why, folder);
    bool valid = true;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (valid && name[0] != '.' && ends_with(name, suffix))
            valid = json_object_set_new(names, name, json_null()) == 0 ||
                    refuse(why, "%s/%s: the name is not UTF-8", folder, name);
        free(entries[i]);
    }
    free((void *)entries);
    return valid;
}

/* ---- The index, which is too large to keep, and so is read twice --------------------------- */

typedef struct index_reading {
    checkpoint *model;
    /* The first reading collects these. They are NULL in the second, which checks that each tensor
     * is in the shard that the index names. */
    json_t *shard_names;
} index_reading;

static bool note_shard(json_t *names, const char *key, const char *name, problem *why) {
    if (!name || strchr(name, '/') || !ends_with(name, SHARD_SUFFIX))
        return refuse(why,
                      "it puts %s in '%s', which is not a safetensors file directly inside the "
                      "model's folder",
                      key, name ? name : "?");
    return add_name(names, name, why);
}

static bool check_shard(const checkpoint *model, const char *key, const char *name, problem *why) {
    const stored *found = checkpoint_find(model, key);
    return (found && name && same_text(found->shard->name, name)) ||
           refuse(why, "it puts %s in %s, but it is not there", key, name ? name : "?");
}

static bool read_map_entry(void *state, const char *key, json_cursor *cursor, problem *why) {
    const index_reading *r = state;
    json_t *value = json_take_value(cursor, why);
    const char *name = json_string_value(value);
    bool valid = value && (r->shard_names ? note_shard(r->shard_names, key, name, why)
                                          : check_shard(r->model, key, name, why));
    json_decref(value);
    return valid;
}

static bool read_index_member(void *state, const char *key, json_cursor *cursor, problem *why) {
    const index_reading *r = state;
    if (same_text(key, "weight_map")) return json_take_members(cursor, read_map_entry, state, why);
    return json_keep_member(r->model->index, key, cursor, why);
}

static bool read_index(checkpoint *model, json_t *shard_names, problem *why) {
    json_object_clear(model->index);
    char *path = try_text(why, "%s/%s", model->path, model->index_name);
    bool valid =
        path && document_visit(path, read_index_member, &(index_reading){model, shard_names}, why);
    free(path);
    return valid;
}

/* ---- Finding a folder's shards ------------------------------------------------------------- */

/* Gives the model an empty index, whose name starts with `length` bytes of the stem. */
static bool name_index(checkpoint *model, const char *stem, size_t length, problem *why) {
    model->index_name = try_text(why, "%.*s" INDEX_SUFFIX, (int)length, stem);
    model->index = json_object();
    return (model->index_name && model->index) || refuse_for_memory(why);
}

/* This and the next choose the model's shards among the folder's safetensors `files`, and add them
 * to `names`. */
static bool shards_in_index(checkpoint *model, json_t *indexes, const json_t *files, json_t *names,
                            problem *why) {
    const char *index = first_of(index_names, indexes);
    if (!index && json_object_size(indexes) > 1)
        return refuse(why, "%s holds several indexes, such as %s: keep one", model->path,
                      first_name(indexes));
    if (!index) index = first_name(indexes);
    if (!name_index(model, index, strlen(index) - strlen(INDEX_SUFFIX), why) ||
        !read_index(model, names, why))
        return false;
    if (json_object_size(names) == 0)
        return refuse(why, "%s/%s has no weight_map of tensors", model->path, index);
    /* Loaders disagree about which of the two is the model. */
    const char *lone = first_of(lone_names, files);
    return !lone || json_object_get(names, lone) ||
           refuse(why, "%s holds both %s and the shards of %s: remove the stale one", model->path,
                  lone, index);
}

static bool shards_without_index(checkpoint *model, json_t *files, json_t *names, problem *why) {
    size_t count = json_object_size(files);
    if (count == 0) return refuse(why, "%s holds no .safetensors file", model->path);
    const char *lone = first_of(lone_names, files), *first = first_name(files);
    if (lone) return add_name(names, lone, why);
    const char *total = strstr(first, "-of-"); /* as in model-00001-of-00004.safetensors */
    if (total && strtoul(total + strlen("-of-"), NULL, 10) != count)
        return refuse(why, "%s has no index, and holds %zu shards though one is named %s",
                      model->path, count, first);
    if (json_object_update(names, files)) return refuse_for_memory(why);
    /* A converted copy of several shards needs an index, so the model gets one. */
    const char *stem = total ? first : "model";
    return count == 1 || name_index(model, stem, strcspn(stem, "-"), why);
}

/* ---- Opening them -------------------------------------------------------------------------- */

static bool open_shard(checkpoint *model, const char *name, problem *why) {
    shard *next = &model->shards[model->shard_count++];
    next->name = try_text(why, "%s", name);
    char *path = try_text(why, "%s/%s", model->path, name);
    bool opened = next->name && path && try_open(path, &next->file, why);
    free(path);
    return opened;
}

static bool check_count(const checkpoint *model, size_t count, problem *why) {
    return count <= MAX_TENSORS ||
           refuse(why, "%s: its tensors are over the limit of %d", model->path, MAX_TENSORS);
}

/* Counting is much faster than parsing, so a model past the limit is refused at once. */
static bool survey_shards(const checkpoint *model, problem *why) {
    size_t at_least = 0, members;
    for (const shard *s = model->shards; s < model->shards + model->shard_count; s++) {
        if (!header_survey(&s->file, &members, why)) return refuse_in(why, s->file.path);
        if (!check_count(model, at_least += members - 1, why)) return false;
    }
    return true;
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const stored *)left)->tensor->name, ((const stored *)right)->tensor->name);
}

static bool sort_tensors(checkpoint *model, problem *why) {
    stored *next = model->by_name = try_allocate(model->tensor_count, sizeof(stored), why);
    if (!next) return false;
    for (const shard *s = model->shards; s < model->shards + model->shard_count; s++) {
        for (size_t i = 0; i < s->header.count; i++) {
            *next++ = (stored){&s->header.tensors[i], s};
            model->bytes += s->header.tensors[i].bytes;
        }
    }
    qsort(model->by_name, model->tensor_count, sizeof(stored), by_name);
    for (size_t i = 1; i < model->tensor_count; i++) {
        const stored *a = &model->by_name[i - 1], *b = a + 1;
        if (by_name(a, b) == 0)
            return refuse(why, "%s is in both %s and %s", a->tensor->name, a->shard->file.path,
                          b->shard->file.path);
    }
    return true;
}

static bool read_headers(checkpoint *model, problem *why) {
    for (shard *s = model->shards; s < model->shards + model->shard_count; s++) {
        if (!header_read(&s->file, &s->header, why)) return refuse_in(why, s->file.path);
        for (size_t i = 0; i < s->header.count; i++) {
            const tensor *t = &s->header.tensors[i];
            if (is_gguf(t->type))
                return refuse(why, "%s: tensor %s is %s, which only `lanequant run` reads",
                              s->file.path, t->name, lq_type_name(t->type));
        }
        model->tensor_count += s->header.count;
    }
    return check_count(model, model->tensor_count, why) && sort_tensors(model, why);
}

static bool open_shards(checkpoint *model, json_t *names, problem *why) {
    if (!(model->shards = try_allocate(json_object_size(names), sizeof(shard), why))) return false;
    const char *name;
    json_t *unused;
    json_object_foreach(names, name, unused) {
        if (!open_shard(model, name, why)) return false;
    }
    return survey_shards(model, why) && read_headers(model, why);
}

static bool load_configs(checkpoint *model, problem *why) {
    return load_if_present(model->path, CONFIG_NAME, &model->config, why) &&
           load_if_present(model->path, PARAMS_NAME, &model->params, why);
}

static bool open_folder(checkpoint *model, problem *why) {
    json_t *indexes = json_object(), *files = json_object(), *names = json_object();
    bool valid = load_configs(model, why) && list_folder(model->path, INDEX_SUFFIX, indexes, why) &&
                 list_folder(model->path, SHARD_SUFFIX, files, why);
    if (json_object_size(indexes))
        valid = valid && shards_in_index(model, indexes, files, names, why) &&
                open_shards(model, names, why) && read_index(model, NULL, why);
    else
        valid = valid && shards_without_index(model, files, names, why) &&
                open_shards(model, names, why);
    json_decref(indexes);
    json_decref(files);
    json_decref(names);
    return valid;
}

static bool open_file(checkpoint *model, problem *why) {
    if (!(model->shards = try_allocate(1, sizeof(shard), why))) return false;
    model->shard_count = 1;
    return try_open(model->path, &model->shards->file, why) && read_headers(model, why);
}

bool checkpoint_open(checkpoint *model, const char *path, problem *why) {
    *model = (checkpoint){.path = try_text(why, "%s", path), .is_folder = is_folder(path)};
    return model->path && (model->is_folder ? open_folder : open_file)(model, why);
}

bool checkpoint_open_shards(checkpoint *model, const char *folder, json_t *names, problem *why) {
    *model = (checkpoint){.path = try_text(why, "%s", folder), .is_folder = true};
    if (json_object_size(names) == 0) return refuse(why, "no file of %s is named", folder);
    return model->path && load_configs(model, why) && open_shards(model, names, why);
}

void checkpoint_close(checkpoint *model) {
    for (size_t i = 0; i < model->shard_count; i++) {
        free(model->shards[i].name);
        close_input(&model->shards[i].file);
        header_free(&model->shards[i].header);
    }
    free(model->path);
    free(model->shards);
    free(model->by_name);
    free(model->index_name);
    json_decref(model->index);
    json_decref(model->config);
    json_decref(model->params);
    *model = (checkpoint){0};
}

/* ---- Looking things up --------------------------------------------------------------------- */

typedef struct joined_name {
    const char *start, *end;
    size_t length;
} joined_name;

static int compare_joined(const void *key, const void *element) {
    const joined_name *wanted = key;
    const char *name = ((const stored *)element)->tensor->name;
    int order = strncmp(wanted->start, name, wanted->length);
    return order ? order : strcmp(wanted->end, name + wanted->length);
}

const stored *checkpoint_find_joined(const checkpoint *model, const char *start, size_t length,
                                     const char *end) {
    return bsearch(&(joined_name){start, end, length}, model->by_name, model->tensor_count,
                   sizeof(stored), compare_joined);
}

const stored *checkpoint_find(const checkpoint *model, const char *name) {
    return checkpoint_find_joined(model, "", 0, name);
}

bool try_read_stored(const stored *source, void *data, int64_t size, int64_t offset, problem *why) {
    return try_read(&source->shard->file, data, size, source->tensor->offset + offset, why);
}

bool load_if_present(const char *folder, const char *name, json_t **document, problem *why) {
    *document = NULL;
    char *path = try_text(why, "%s/%s", folder, name);
    bool valid = path && (!path_exists(path) || (*document = document_load(path, why)));
    free(path);
    return valid;
}

/* ---- Pipelines ----------------------------------------------------------------------------- */

bool is_pipeline(const char *path) {
    problem ignored;
    char *index = try_text(&ignored, "%s/model_index.json", path);
    bool found = index && path_exists(index);
    free(index);
    return found;
}

static bool add_if_model(const char *root, const char *name, json_t *models, problem *why) {
    char *path = try_text(why, "%s/%s", root, name);
    json_t *files = json_object();
    bool valid = path && (!is_folder(path) || list_folder(path, SHARD_SUFFIX, files, why));
    if (valid && json_object_size(files) && json_array_append_new(models, json_string(name)))
        valid = refuse_for_memory(why);
    json_decref(files);
    free(path);
    return valid;
}

json_t *pipeline_models(const char *path, problem *why) {
    json_t *entries = json_object(), *models = json_array(), *unused;
    bool valid = list_folder(path, "", entries, why);
    const char *name;
    json_object_foreach(entries, name, unused) {
        valid = valid && add_if_model(path, name, models, why);
    }
    json_decref(entries);
    if (valid && json_array_size(models) == 0)
        valid = refuse(why, "no sub-folder of the pipeline %s holds a .safetensors file", path);
    if (valid) return models;
    json_decref(models);
    return NULL;
}
