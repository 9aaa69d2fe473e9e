#include "convert/extras.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "checkpoints/files/text.h"
#include "checkpoints/stale.h"
#include "checkpoints/tiles.h"
#include "convert/twins.h"
#include "io/console.h"
#include "io/output.h"
#include "io/paths.h"

enum { MAX_FOLDER_DEPTH = 16, COPY_BYTES = 1 << 20 };

typedef struct search {
    extras *files;
    const char *root;
    json_t *models;   /* the converted models' folders */
    json_t *families; /* weights_family of each converted file */
    json_t *homes;    /* the resolved folders that count as the model's own */
} search;

/* File names need not be UTF-8, which Jansson otherwise insists on. */
static void record(json_t *object, const char *name, json_t *value) {
    json_object_set_new_nocheck(object, name, value);
}

static void add_home(const search *s, const char *path) {
    char resolved[PATH_MAX];
    if (realpath(path, resolved)) set_add(s->homes, resolved);
}

/* In a Hugging Face cache, each file of REPOSITORY/snapshots/REVISION links to REPOSITORY/blobs. */
static void find_homes(const search *s) {
    char resolved[PATH_MAX];
    if (!realpath(s->root, resolved)) die_of_errno(s->root);
    add_home(s, resolved);
    for (const char *at = resolved; (at = strstr(at, "/snapshots/")); at++) {
        char *blobs = new_text("%.*s/blobs", (int)(at - resolved), resolved);
        add_home(s, blobs);
        free(blobs);
    }
}

/* Records the file if it really lies outside the model. */
static void note_link(const search *s, const char *path, const char *name) {
    char resolved[PATH_MAX];
    if (!realpath(path, resolved)) die_of_errno(path);
    const char *home;
    json_t *unused;
    json_object_foreach(s->homes, home, unused) {
        if (path_holds(home, resolved)) return;
    }
    record(s->files->linked, name, json_string_nocheck(resolved));
}

static bool is_trainers_checkpoint(const char *path, const char *name) {
    static const char *const names[] = {"checkpoint-[0-9]*", "global_step[0-9]*", NULL};
    if (!is_folder(path)) return false;
    if (matches_any(file_name(name), names)) return true;
    char *state = new_text("%s/trainer_state.json", path);
    bool found = path_exists(state);
    free(state);
    return found;
}

/* NULL if the output should have the file or folder too. */
static const char *reason_to_leave_out(const search *s, const char *path, const char *name) {
    static const char *const records[] = {".git", ".cache", NULL};
    if (matches_any(file_name(name), records)) return "records of the old files";
    if (is_side_file(file_name(name)) && json_object_getn(s->models, name, file_name(name) - name))
        return "it describes the old quantisation";
    if (is_trainers_checkpoint(path, name)) return "a trainer's checkpoint";
    char *family = is_folder(path) ? NULL : weights_family(name);
    bool twin = family && json_object_get(s->families, family);
    free(family);
    return twin ? "another copy of the converted weights" : NULL;
}

static void walk(const search *s, const char *inside, int depth);

// NOLINTNEXTLINE(misc-no-recursion): MAX_FOLDER_DEPTH bounds it
static void sort_entry(const search *s, const char *name, int depth) {
    char *path = new_text("%s/%s", s->root, name);
    char *listed = new_text("%s%s", name, is_folder(path) ? "/" : "");
    bool converted = json_object_get(s->files->converted, name);
    const char *reason = converted ? NULL : reason_to_leave_out(s, path, name);
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists || !reason) output_protect(path); /* dies on a broken link that would be copied */
    if (reason) {
        record(s->files->left_out, listed, json_string(reason));
    } else if (S_ISDIR(status.st_mode)) {
        walk(s, listed, depth + 1);
    } else {
        note_link(s, path, name);
        if (!converted) record(s->files->copied, name, json_integer(status.st_size));
    }
    free(listed);
    free(path);
}

/* `inside` is "" or a subfolder's path with a final slash. */
// NOLINTNEXTLINE(misc-no-recursion): MAX_FOLDER_DEPTH bounds it
static void walk(const search *s, const char *inside, int depth) {
    static const char *const ignored[] = {".", "..", ".*.lanequant-partial", NULL};
    char *folder = new_text("%s/%s", s->root, inside);
    if (depth > MAX_FOLDER_DEPTH) die("%s: folders nest too deeply; is a link circular?", folder);
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0) die_of_errno(folder);
    for (int i = 0; i < count; i++) {
        char *name = new_text("%s%s", inside, entries[i]->d_name);
        if (!matches_any(entries[i]->d_name, ignored)) sort_entry(s, name, depth);
        free(name);
        free(entries[i]);
    }
    free((void *)entries);
    free(folder);
}

extras extras_new(void) {
    return (extras){json_object(), json_object(), json_object(), json_object()};
}

void extras_find(extras *files, const char *folder, json_t *models) {
    search s = {files, folder, models, json_object(), json_object()};
    const char *name;
    json_t *unused;
    json_object_foreach(files->converted, name, unused) {
        char *family = weights_family(name);
        if (family) set_add(s.families, family);
        free(family);
    }
    find_homes(&s);
    walk(&s, "", 0);
    json_decref(s.families);
    json_decref(s.homes);
}

void extras_copy(const extras *files, const char *folder) {
    void *buffer = allocate(COPY_BYTES, 1);
    const char *name;
    json_t *unused;
    json_object_foreach(files->copied, name, unused) {
        char *path = new_text("%s/%s", folder, name);
        file source = file_open(path), target = output_create(name);
        for (int64_t done = 0; done < source.size; done += COPY_BYTES) {
            int64_t size = least(source.size - done, COPY_BYTES);
            file_read(&source, buffer, size, done);
            file_write(&target, buffer, size, done);
        }
        file_finish(&target);
        file_close(&source);
        free(path);
    }
    free(buffer);
}

void extras_free(extras *files) {
    json_decref(files->converted);
    json_decref(files->copied);
    json_decref(files->left_out);
    json_decref(files->linked);
}
