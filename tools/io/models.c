#include "io/models.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "checkpoints/output/files.h"
#include "io/console.h"

/* All shards stay open, and some models have more than the usual soft limit of 1024. */
static void allow_many_files(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit)) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

void open_checkpoint(checkpoint *model, const char *path) {
    allow_many_files();
    problem why;
    if (!checkpoint_open(model, path, &why)) die("%s", why.message);
}

static void add_part(model_parts *parts, const char *root, const char *name) {
    model_part *added = &parts->items[parts->count++];
    added->folder = new_text("%s%s", name, *name ? "/" : "");
    open_checkpoint(&added->model, path_in(root, name).text);
    parts->tensor_count += added->model.tensor_count;
    parts->shard_count += added->model.shard_count;
    parts->bytes += added->model.bytes;
}

model_parts open_parts(const char *path) {
    problem why;
    json_t *names = is_pipeline(path) ? pipeline_models(path, &why) : json_pack("[s]", "");
    if (!names) die("%s", why.message);
    model_parts parts = {.items = allocate(json_array_size(names), sizeof(model_part))};
    for (size_t i = 0; i < json_array_size(names); i++)
        add_part(&parts, path, json_string_value(json_array_get(names, i)));
    json_decref(names);
    return parts;
}

void find_weights(model_parts *parts, const block *given) {
    problem why;
    for (model_part *p = parts->items; p < parts->items + parts->count; p++)
        if (!weights_find(&p->model, given, &p->weights, &why))
            die("%s: %s", p->model.path, why.message);
}

void close_parts(model_parts *parts) {
    for (model_part *p = parts->items; p < parts->items + parts->count; p++) {
        weights_free(&p->weights);
        checkpoint_close(&p->model);
        free(p->folder);
    }
    free(parts->items);
}
