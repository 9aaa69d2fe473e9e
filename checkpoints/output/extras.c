#include "checkpoints/output/extras.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "checkpoints/files/text.h"
#include "checkpoints/output/twins.h"
#include "checkpoints/stale.h"
#include "checkpoints/tiles.h"

enum { MAX_FOLDER_DEPTH = 16, COPY_BYTES = 1 << 20 };

typedef struct search {
    extras *files;
    const output *out;
    char home[PATH_MAX]; /* the input, resolved */
    json_t *models;      /* the folder of each converted file: "", or such as "unet/" */
    json_t *families;    /* weights_family of each */
    int depth;
} search;

/* In a Hugging Face cache, each file of REPOSITORY/snapshots/REVISION links to REPOSITORY/blobs. */
static bool is_at_home(const char *home, const char *path) {
    for (const char *at = home; (at = strstr(at, "/snapshots/")); at++) {
        char blobs[PATH_MAX];
        if (realpath(text_of("%.*s/blobs", (int)(at - home), home).text, blobs) &&
            path_holds(blobs, path))
            return true;
    }
    return path_holds(home, path);
}

/* NULL if the output should have the file or folder too. */
static const char *reason_to_leave_out(const search *s, const char *path, const char *name) {
    const char *last = file_name(name);
    if (is_listed(last, LIST(".git", ".cache"))) return "records of the old files";
    if (is_side_file(last) && json_object_getn(s->models, name, last - name))
        return "it describes the old quantisation";
    if (is_folder(path)) {
        bool trainers = matches_any(last, LIST("checkpoint-[0-9]*", "global_step[0-9]*")) ||
                        path_exists(path_in(path, "trainer_state.json").text);
        return trainers ? "a trainer's checkpoint" : NULL;
    }
    short_text family = weights_family(name);
    bool twin = *family.text && json_object_get(s->families, family.text);
    return twin ? "another copy of the converted weights" : NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): MAX_FOLDER_DEPTH bounds it
static bool sort_entry(void *state, const char *name, problem *why) {
    if (matches_any(file_name(name), LIST(".*lanequant-partial*"))) return true;
    search s = *(const search *)state;
    short_text path = path_in(s.out->input.text, name);
    short_text listed = text_of("%s%s", name, is_folder(path.text) ? "/" : "");
    bool converted = json_object_get(s.files->converted, name);
    const char *reason = converted ? NULL : reason_to_leave_out(&s, path.text, name);
    struct stat status;
    char resolved[PATH_MAX];
    bool exists = stat(path.text, &status) == 0 && realpath(path.text, resolved);
    if (!exists && !reason) return refuse_for_errno(why, path.text);
    if (exists && !output_protect(s.out, path.text, why)) return false;

    if (reason) return try_set(s.files->left_out, listed.text, json_string(reason), why);
    if (S_ISDIR(status.st_mode))
        return ++s.depth <= MAX_FOLDER_DEPTH
                   ? visit_folder(s.out->input.text, listed.text, sort_entry, &s, why)
                   : refuse(why, "%s: folders nest too deeply; is a link circular?", path.text);
    return (is_at_home(s.home, resolved) ||
            try_set(s.files->linked, name, json_string_nocheck(resolved), why)) &&
           (converted || try_set(s.files->copied, name, json_integer(status.st_size), why));
}

extras extras_new(void) {
    return (extras){json_object(), json_object(), json_object(), json_object()};
}

bool extras_find(extras *files, const output *out, problem *why) {
    const char *folder = out->input.text, *name;
    search s = {.files = files, .out = out, .models = json_object(), .families = json_object()};
    bool valid = realpath(folder, s.home) || refuse_for_errno(why, folder);
    json_t *unused;
    json_object_foreach(files->converted, name, unused) {
        short_text inside = text_of("%.*s", (int)(file_name(name) - name), name);
        valid = valid && try_set(s.models, inside.text, json_null(), why) &&
                try_set(s.families, weights_family(name).text, json_null(), why);
    }
    valid = valid && visit_folder(folder, "", sort_entry, &s, why);
    json_decref(s.models);
    json_decref(s.families);
    return valid;
}

static bool copy_file(const output *out, const char *name, void *buffer, problem *why) {
    file source, target = {0};
    bool valid = try_open(path_in(out->input.text, name).text, &source, why) &&
                 output_create(out, name, &target, why);
    for (int64_t done = 0; valid && done < source.size; done += COPY_BYTES) {
        int64_t size = least(source.size - done, COPY_BYTES);
        valid = try_read(&source, buffer, size, done, why) &&
                try_write(&target, buffer, size, done, why);
    }
    close_input(&source);
    return finish_file(&target, valid, why);
}

bool extras_copy(const extras *files, const output *out, problem *why) {
    void *buffer = try_allocate(COPY_BYTES, 1, why);
    bool valid = buffer;
    const char *name;
    json_t *unused;
    json_object_foreach(files->copied, name, unused) {
        valid = valid && copy_file(out, name, buffer, why);
    }
    free(buffer);
    return valid;
}

void extras_free(extras *files) {
    json_decref(files->converted);
    json_decref(files->copied);
    json_decref(files->left_out);
    json_decref(files->linked);
}
