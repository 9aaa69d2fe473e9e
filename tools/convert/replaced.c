#include "convert/replaced.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "checkpoints/files/text.h"
#include "checkpoints/stale.h"
#include "convert/twins.h"
#include "io/console.h"
#include "io/files.h"

enum { NAMES_IN_MESSAGE = 5 };

/* What libraries save beside a model's weights. They count as a model's own only in a folder that
 * has such weights. */
static const char *const companions[] = {"config.json",
                                         "params.json",
                                         "generation_config.json",
                                         "tokenizer.json",
                                         "tokenizer.model",
                                         "tokenizer_config.json",
                                         "special_tokens_map.json",
                                         "added_tokens.json",
                                         "vocab.json",
                                         "vocab.txt",
                                         "merges.txt",
                                         "spiece.model",
                                         "chat_template.json",
                                         "chat_template.jinja",
                                         "preprocessor_config.json",
                                         "processor_config.json",
                                         NULL};

typedef struct search {
    const char *root;
    json_t *written;            /* what this run writes: files, and folders with a final slash */
    json_t *replaced, *foreign; /* what is there now, and may or may not be removed */
} search;

static void add_written(const search *s, json_t *names) {
    const char *name;
    json_t *unused;
    json_object_foreach(names, name, unused) {
        set_add(s->written, name);
        for (const char *end = name; (end = strchr(end, '/')); end++)
            json_object_setn_new_nocheck(s->written, name, end + 1 - name, json_null());
    }
}

/* Weights in other formats don't count, since this command may not be able to make them again. */
static bool is_shard_or_index(const char *name) {
    return is_main_model_file(name) && strstr(name, ".safetensors");
}

static bool belongs_to_a_model(const char *name) {
    return is_shard_or_index(name) || is_side_file(name) || is_listed(name, companions);
}

/* `inside` is "" or a subfolder's path with a final slash. */
// NOLINTNEXTLINE(misc-no-recursion): it enters only folders that the output has too
static void walk(const search *s, const char *inside) {
    char *folder = new_text("%s/%s", s->root, inside);
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0) die_of_errno(folder);
    bool holds_model = false;
    for (int i = 0; i < count; i++) holds_model |= is_shard_or_index(entries[i]->d_name);

    for (int i = 0; i < count; i++) {
        const char *last = entries[i]->d_name;
        char *path = new_text("%s%s", folder, last);
        struct stat status;
        if (lstat(path, &status)) die_of_errno(path);
        bool subfolder = S_ISDIR(status.st_mode);
        char *name = new_text("%s%s%s", inside, last, subfolder ? "/" : "");
        bool written = json_object_get(s->written, name);
        bool own = !subfolder && holds_model && belongs_to_a_model(last);
        if (subfolder && written)
            walk(s, name);
        else if (!is_listed(last, LIST(".", "..")))
            set_add(written || own ? s->replaced : s->foreign, name);
        free(name);
        free(path);
        free(entries[i]);
    }
    free((void *)entries);
    free(folder);
}

_Noreturn static void die_of_foreign_files(const search *s) {
    char names[NAMES_IN_MESSAGE * 300] = "";
    size_t count = 0, used = 0;
    const char *name;
    json_t *unused;
    json_object_foreach(s->foreign, name, unused) {
        if (count++ < NAMES_IN_MESSAGE)
            used += snprintf(names + used, sizeof names - used, "%s%.256s", used ? ", " : "", name);
    }
    if (count > NAMES_IN_MESSAGE)
        snprintf(names + used, sizeof names - used, " and %zu more", count - NAMES_IN_MESSAGE);
    die("%s holds %s, which --force won't delete: it replaces only a model's own files and those "
        "that this run writes",
        s->root, names);
}

json_t *replaced_files(const char *folder, const extras *files) {
    search s = {folder, json_object(), json_object(), json_object()};
    add_written(&s, files->converted);
    add_written(&s, files->copied);
    if (is_folder(folder)) walk(&s, "");
    if (json_object_size(s.foreign)) die_of_foreign_files(&s);
    json_decref(s.written);
    json_decref(s.foreign);
    return s.replaced;
}
