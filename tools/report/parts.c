#include "report/parts.h"

#include <stdlib.h>

#include "io/console.h"
#include "io/models.h"

static void add_part(model_parts *parts, const char *path, char *prefix) {
    model_part *added = &parts->items[parts->count++];
    added->prefix = prefix;
    open_checkpoint(&added->model, path);
    parts->tensor_count += added->model.tensor_count;
    parts->shard_count += added->model.shard_count;
    parts->bytes += added->model.bytes;
}

model_parts open_parts(const char *path) {
    if (!is_pipeline(path)) {
        model_parts parts = {.items = allocate(1, sizeof(model_part))};
        add_part(&parts, path, new_text("%s", ""));
        return parts;
    }
    problem why;
    json_t *names = pipeline_models(path, &why);
    if (!names) die("%s", why.message);
    model_parts parts = {.items = allocate(json_array_size(names), sizeof(model_part))};
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        char *folder = new_text("%s/%s", path, name);
        add_part(&parts, folder, new_text("%s/", name));
        free(folder);
    }
    json_decref(names);
    return parts;
}

void close_parts(model_parts *parts) {
    for (model_part *p = parts->items; p < parts->items + parts->count; p++) {
        weights_free(&p->weights);
        checkpoint_close(&p->model);
        free(p->prefix);
    }
    free(parts->items);
}
