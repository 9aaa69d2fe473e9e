#include "checkpoints/output/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "checkpoints/files/text.h"
#include "checkpoints/output/replaced.h"
#include "checkpoints/output/twins.h"

enum { MAX_LINKS = 40 };

/* ---- Where it may go ----------------------------------------------------------------------- */

/* Sets the place. Unlike realpath, this also follows a link to something that doesn't exist yet. */
static bool follow_links(output *out, problem *why) {
    short_text path = out->given;
    for (int links = 0; links < MAX_LINKS; links++) {
        short_text copy = path;
        char parent[PATH_MAX], target[PATH_MAX] = "";
        const char *name = basename(copy.text);
        if (!realpath(dirname(path.text), parent)) return refuse_for_errno(why, out->given.text);
        if (is_listed(name, LIST(".", "..", "/")))
            return refuse(why, "the output needs a name of its own, not '%s'", out->given.text);
        out->place = text_of("%s/%s", same_text(parent, "/") ? "" : parent, name);
        if (readlink(out->place.text, target, sizeof target - 1) < 0) return true;
        path = text_of("%s/%s", *target == '/' ? "" : parent, target);
    }
    errno = ELOOP;
    return refuse_for_errno(why, out->given.text);
}

/* Whoever names the output after another format expects to get that. */
static bool check_ending(const output *out, problem *why) {
    const char *given = out->given.text, *dot = strrchr(file_name(out->place.text), '.');
    if (dot && strcasecmp(dot, ".gguf") == 0)
        return refuse(why,
                      "%s would hold safetensors, not GGUF. For a GGUF file, run python -m "
                      "lanequant.compress, or llama.cpp's convert_hf_to_gguf.py and llama-quantize",
                      given);
    bool is_foreign = dot && is_listed(dot, LIST(".onnx", ".tflite", ".h5"));
    if (out->is_folder ? *weights_family(out->place.text).text : is_foreign)
        return refuse(why, "%s would be %s, so give it a name without that ending", given,
                      out->is_folder ? "a folder" : "a safetensors file");
    return true;
}

static bool prepare(output *out, const char *path, const char *input, bool force, bool is_gguf,
                    problem *why) {
    *out = (output){.given = text_of("%s", path),
                    .input = text_of("%s", input ? input : ""),
                    .is_folder = !input || is_folder(input),
                    .force = force};
    /* A folder that is joined may be a mount point, or lie in one that we can't write to. */
    if (!input && is_folder(path) && realpath(path, out->place.text)) {
        out->staging = path_in(out->place.text, ".model" STAGING_SUFFIX);
    } else {
        if (!follow_links(out, why) || !(is_gguf || check_ending(out, why))) return false;
        const char *place = out->place.text, *name = file_name(place);
        out->staging = text_of("%.*s.%.200s" STAGING_SUFFIX, (int)(name - place), place, name);
    }
    out->draft = path_in(out->staging.text, "new");

    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && errno == EACCES) return refuse_for_errno(why, path); /* a protected link */
    if (exists && !(out->is_folder ? S_ISDIR(status.st_mode) : S_ISREG(status.st_mode)))
        return refuse(why, "%s exists and is not a %s, as the output is", path,
                      out->is_folder ? "folder" : "file");
    return !input || output_protect(out, input, why);
}

bool output_prepare(output *out, const char *path, const char *input, bool force, problem *why) {
    return prepare(out, path, input, force, false, why);
}

bool output_prepare_gguf(output *out, const char *path, const char *input, bool force,
                         problem *why) {
    return prepare(out, path, input, force, true, why);
}

bool output_protect(const output *out, const char *input, problem *why) {
    const char *place = out->place.text, *given = out->given.text;
    char resolved[PATH_MAX];
    struct stat in, old;
    if (!realpath(input, resolved) || stat(input, &in)) return refuse_for_errno(why, input);
    if (stat(place, &old) == 0 && in.st_dev == old.st_dev && in.st_ino == old.st_ino)
        return refuse(why, "the output %s is the input %s", given, input);
    if (path_holds(place, resolved) || path_holds(out->staging.text, resolved))
        return refuse(why, "the output %s holds the input %s", given, input);
    return !path_holds(resolved, place) ||
           refuse(why, "the output %s is inside the input %s", given, input);
}

bool output_may_replace(const output *out, const char *name, problem *why) {
    if (out->force || !name || !path_exists(path_in(out->place.text, name).text)) return true;
    describe_problem(why, "%s exists: pass %s to replace it", path_in(out->given.text, name).text,
                     *out->input.text ? "--force" : "force=True");
    why->error_number = EEXIST;
    return false;
}

/* ---- Building it --------------------------------------------------------------------------- */

static bool check_vacant(const output *out, problem *why) {
    if (*out->input.text) return output_may_replace(out, "", why);
    json_t *old = json_object();
    bool vacant = add_model_files(old, out->place.text, "", why) &&
                  output_may_replace(out, json_object_iter_key(json_object_iter(old)), why);
    json_decref(old);
    return vacant;
}

static bool take_staging(output *out, problem *why) {
    const char *staging = out->staging.text;
    struct stat status;
    if (lstat(staging, &status) == 0 && status.st_uid != geteuid())
        return refuse(why, "%s is in the way, and belongs to another user", staging);
    if (mkdir(staging, S_IRWXU) && errno != EEXIST) return refuse_for_errno(why, out->given.text);
    out->lock = open(staging, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (out->lock < 0) return refuse_for_errno(why, staging);
    if (flock(out->lock, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
        close(out->lock);
        return refuse(why, "another lanequant is writing %s", out->given.text);
    }
    leftovers_add(&out->record, staging);
    out->begun = true;
    remove_tree(out->lock, "new");
    remove_tree(out->lock, "old");
    return !out->is_folder || mkdir(out->draft.text, 0777) == 0 ||
           refuse_for_errno(why, out->given.text);
}

bool output_begin(output *out, problem *why) {
    if (!check_vacant(out, why)) return false;
    leftovers_hold();
    bool taken = take_staging(out, why);
    leftovers_release();
    return taken;
}

/* Files get their permissions at the commit. Until then the hidden folder keeps them private. */
bool output_create(const output *out, const char *name, file *created, problem *why) {
    *created = (file){0};
    short_text shown = path_in(out->given.text, name);
    leftovers_hold();
    for (const char *end = name; (end = strchr(end, '/')); end++)
        mkdir(text_of("%s/%.*s", out->draft.text, (int)(end - name), name).text, 0777);
    int descriptor =
        open(path_in(out->draft.text, name).text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0777);
    if (descriptor < 0) refuse_for_errno(why, shown.text);
    leftovers_release();
    if (descriptor < 0) return false;
    *created = (file){.path = try_text(why, "%s", shown.text), .descriptor = descriptor};
    if (!created->path) close(descriptor);
    return created->path;
}

void output_close(output *out) {
    if (!out->begun) return;
    leftovers_hold();
    if (out->record.maker == getpid()) remove_tree(AT_FDCWD, out->staging.text);
    leftovers_forget(&out->record);
    leftovers_release();
    close(out->lock);
    out->begun = false;
}
