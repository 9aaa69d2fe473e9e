#include "convert/extras.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/output.h"
#include "io/text.h"
#include "model/schemes.h"

enum { MAX_FOLDER_DEPTH = 16, COPY_BYTES = 1 << 20 };

/* Git's and the Hub client's records describe the old weights, and may hold copies of them. */
static const char *const ignored[] = {".", "..", ".git", ".cache", ".*.lanequant-partial", NULL};

static const char *const stale_weights[] = {"*.bin",
                                            "*.pth",
                                            "*.gguf",
                                            "*.onnx",
                                            "*.onnx[_.]data",
                                            "*.h5",
                                            "*.msgpack",
                                            "*.ot",
                                            "*.tflite",
                                            "*.ckpt",
                                            "*.bin.index.json",
                                            "*.h5.index.json",
                                            "*.msgpack.index.json",
                                            "model[-.]*safetensors*",
                                            "*consolidated*.safetensors*",
                                            "*consolidated*.pt",
                                            NULL};

static bool is_rewritten(const checkpoint *model, const char *name) {
    for (size_t i = 0; i < model->shard_count; i++)
        if (strcmp(name, model->shards[i].name) == 0) return true;
    return strcmp(name, CONFIG_NAME) == 0 ||
           (model->index_name && strcmp(name, model->index_name) == 0);
}

/* `inside` is "" or a subfolder's path with a final slash. */
// NOLINTNEXTLINE(misc-no-recursion): MAX_FOLDER_DEPTH bounds it
static void walk(const checkpoint *model, const char *inside, int depth, extras *found) {
    char *folder = new_text("%s/%s", model->path, inside);
    if (depth > MAX_FOLDER_DEPTH) die("%s: folders nest too deeply; is a link circular?", folder);
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0) die_of_errno(folder);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char *path = new_text("%s%s", folder, name);
        char *relative = new_text("%s%s%s", inside, name, is_folder(path) ? "/" : "");
        if (!matches_any(name, ignored)) {
            bool stale = matches_any(relative, stale_weights);
            if (!stale || access(path, F_OK) == 0) output_protect(path);
            if (ends_with(relative, "/"))
                walk(model, relative, depth + 1, found);
            else if (!is_rewritten(model, relative))
                json_array_append_new(stale ? found->stale : found->copied,
                                      json_string_nocheck(relative));
        }
        free(relative);
        free(path);
        free(entries[i]);
    }
    free((void *)entries);
    free(folder);
}

extras extras_find(const checkpoint *model) {
    extras found = {json_array(), json_array()};
    if (model->is_folder) walk(model, "", 0, &found);
    return found;
}

void extras_copy(const checkpoint *model, const extras *found) {
    void *buffer = allocate(COPY_BYTES, 1);
    for (size_t i = 0; i < json_array_size(found->copied); i++) {
        const char *name = json_string_value(json_array_get(found->copied, i));
        char *path = new_text("%s/%s", model->path, name);
        file source = file_open(path), target = output_create(name);
        for (int64_t done = 0; done < source.size; done += COPY_BYTES) {
            int64_t size = least(COPY_BYTES, source.size - done);
            output_check_signals();
            file_read(&source, buffer, size, done);
            file_write(&target, buffer, size, done);
        }
        file_finish(&target);
        file_close(&source);
        free(path);
    }
    free(buffer);
}

void extras_free(extras *found) {
    json_decref(found->copied);
    json_decref(found->stale);
}
