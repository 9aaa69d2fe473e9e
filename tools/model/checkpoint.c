#include "model/checkpoint.h"

#include <dirent.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "io/text.h"
#include "model/schemes.h"

#define LONE_NAME "model.safetensors"

/* ---- Finding a folder's shards ------------------------------------------------------------- */

/* The keys of the result are the names, in order. Hidden files don't count. */
static json_t *files_ending_with(const char *folder, const char *suffix) {
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0) die_of_errno(folder);
    json_t *names = json_object();
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (name[0] != '.' && ends_with(name, suffix) &&
            json_object_set_new(names, name, json_null()))
            die("%s/%s: the name is not UTF-8", folder, name);
        free(entries[i]);
    }
    free((void *)entries);
    return names;
}

static const char *first_key(json_t *object) {
    return json_object_iter_key(json_object_iter(object));
}

static void load_index(checkpoint *model) {
    json_t *names = files_ending_with(model->path, ".safetensors.index.json");
    bool standard = json_object_get(names, LONE_NAME ".index.json");
    if (json_object_size(names) > 1 && !standard)
        die("%s holds several indexes, such as %s: keep one", model->path, first_key(names));
    if (json_object_size(names) > 0) {
        model->index_name = new_text("%s", standard ? LONE_NAME ".index.json" : first_key(names));
        char *path = new_text("%s/%s", model->path, model->index_name);
        model->index = load_json(path);
        free(path);
    }
    json_decref(names);
}

static json_t *shards_in_index(const checkpoint *model, json_t *files) {
    json_t *names = json_object(), *value, *map = json_object_get(model->index, "weight_map");
    if (json_object_size(map) == 0)
        die("%s/%s has no weight_map of tensors", model->path, model->index_name);
    if (json_object_size(map) > MAX_MODEL_TENSORS)
        die("%s/%s: its tensors are over the limit of %d in a model", model->path,
            model->index_name, MAX_MODEL_TENSORS);
    const char *key;
    json_object_foreach(map, key, value) {
        const char *name = json_string_value(value);
        if (!name || strchr(name, '/') || !ends_with(name, ".safetensors"))
            die("%s/%s puts %s in '%s', which is not a safetensors file directly inside the "
                "model's folder",
                model->path, model->index_name, key, name ? name : "?");
        json_object_set_new(names, name, json_null());
    }
    /* Loaders disagree about which of the two is the model. */
    if (json_object_get(files, LONE_NAME) && !json_object_get(names, LONE_NAME))
        die("%s holds both " LONE_NAME " and the shards of %s: remove the stale one", model->path,
            model->index_name);
    return names;
}

static json_t *shards_without_index(checkpoint *model, json_t *files) {
    size_t count = json_object_size(files);
    if (count == 0) die("%s holds no .safetensors file", model->path);
    if (json_object_get(files, LONE_NAME)) return json_pack("{sn}", LONE_NAME);
    const char *total = strstr(first_key(files), "-of-");
    if (total && strtoul(total + 4, NULL, 10) != count)
        die("%s has no index, and holds %zu shards though one is named %s", model->path, count,
            first_key(files));
    if (count > 1) {
        model->index_name = new_text(LONE_NAME ".index.json");
        model->index = json_object();
    }
    return json_incref(files);
}

/* ---- Opening them -------------------------------------------------------------------------- */

static void open_shard(checkpoint *model, const char *path, char *name) {
    shard *next = &model->shards[model->shard_count++];
    next->name = name;
    next->file = file_open(path);
    problem why;
    if (!header_read(&next->file, &next->header, &why)) die("%s: %s", path, why.message);
    model->tensor_count += next->header.count;
    if (model->tensor_count > MAX_MODEL_TENSORS)
        die("%s: its tensors are over the limit of %d in a model", model->path, MAX_MODEL_TENSORS);
}

/* All shards stay open, and some models have more than the usual soft limit of 1024. */
static void allow_many_files(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit)) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static void load_config(checkpoint *model, const char *folder) {
    char *path = new_text("%s/" CONFIG_NAME, folder);
    if (path_exists(path)) model->config = load_json(path);
    free(path);
}

static bool needs_config(const header *contents) {
    if (json_object_get(contents->metadata, VERSION_KEY)) return false;
    for (size_t i = 0; i < contents->count; i++)
        if (is_scale_name(contents->tensors[i].name)) return true;
    return false;
}

static void open_file(checkpoint *model) {
    model->shards = allocate(1, sizeof(shard));
    open_shard(model, model->path, NULL);
    char *path = new_text("%s", model->path);
    if (needs_config(&model->shards->header)) load_config(model, dirname(path));
    free(path);
}

static void open_folder(checkpoint *model) {
    load_config(model, model->path);

    load_index(model);
    json_t *files = files_ending_with(model->path, ".safetensors"), *unused;
    json_t *names =
        model->index ? shards_in_index(model, files) : shards_without_index(model, files);
    allow_many_files();
    model->shards = allocate(json_object_size(names), sizeof(shard));
    const char *name;
    json_object_foreach(names, name, unused) {
        char *path = new_text("%s/%s", model->path, name);
        open_shard(model, path, new_text("%s", name));
        free(path);
    }
    json_decref(names);
    json_decref(files);
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const stored *)left)->tensor->name, ((const stored *)right)->tensor->name);
}

static void sort_tensors(checkpoint *model) {
    stored *next = model->by_name = allocate(model->tensor_count, sizeof(stored));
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
            die("%s is in both %s and %s", a->tensor->name, a->shard->file.path,
                b->shard->file.path);
    }
}

static void check_index(const checkpoint *model) {
    const char *name;
    json_t *shard_name;
    json_object_foreach(json_object_get(model->index, "weight_map"), name, shard_name) {
        const stored *found = checkpoint_find(model, name);
        if (!found || strcmp(found->shard->name, json_string_value(shard_name)) != 0)
            die("%s/%s puts %s in %s, but it is not there", model->path, model->index_name, name,
                json_string_value(shard_name));
    }
    json_object_del(model->index, "weight_map");
}

void checkpoint_open(checkpoint *model, const char *path) {
    *model = (checkpoint){.path = path, .is_folder = is_folder(path)};
    (model->is_folder ? open_folder : open_file)(model);
    sort_tensors(model);
    if (model->index) check_index(model);
}

const stored *checkpoint_find(const checkpoint *model, const char *name) {
    stored key = {&(tensor){.name = (char *)name}, NULL};
    return bsearch(&key, model->by_name, model->tensor_count, sizeof key, by_name);
}

void checkpoint_close(checkpoint *model) {
    for (size_t i = 0; i < model->shard_count; i++) {
        free(model->shards[i].name);
        file_close(&model->shards[i].file);
        header_free(&model->shards[i].header);
    }
    free(model->shards);
    free(model->by_name);
    free(model->index_name);
    json_decref(model->index);
    json_decref(model->config);
}
