#include "checkpoints/output/commit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "checkpoints/files/text.h"
#include "checkpoints/output/permissions.h"
#include "checkpoints/output/replaced.h"
#include "checkpoints/stale.h"

/* The sets hold paths within the output. */
typedef struct commit {
    output *out;
    json_t *written; /* the draft's files */
    json_t *coming;  /* what moves from the draft into an existing folder */
    json_t *going;   /* what leaves that folder first */
} commit;

/* ---- Finishing the draft's files ----------------------------------------------------------- */

/* A new file is no more open than the model's file of the same name. If there is none, as for a
 * shard when the shards are cut anew, its folder and the weights in there stand in. */
static bool narrow_by_model(permissions *allowed, const char *model, const char *name, bool is_file,
                            problem *why) {
    if (permissions_narrow(allowed, model, name) || !is_file) return true;
    short_text inside = text_of("%.*s", (int)(file_name(name) - name), name);
    permissions_narrow(allowed, model, inside.text);
    json_t *weights = json_object(), *unused;
    bool valid = !strstr(name, ".safetensors") || add_model_files(weights, model, inside.text, why);
    const char *other;
    json_object_foreach(weights, other, unused) { permissions_narrow(allowed, model, other); }
    json_decref(weights);
    return valid;
}

static bool flush(const char *path, problem *why) {
    file written;
    return finish_file(&written, try_open(path, &written, why), why);
}

// NOLINTNEXTLINE(misc-no-recursion): the longest path bounds it
static bool finish_entry(void *state, const char *name, problem *why) {
    commit *c = state;
    const char *draft = c->out->draft.text, *input = c->out->input.text;
    short_text path = path_in(draft, name);
    struct stat status;
    if (lstat(path.text, &status)) return refuse_for_errno(why, path.text);
    bool is_file = !S_ISDIR(status.st_mode);
    if (is_file && !try_set(c->written, name, json_null(), why)) return false;
    if (is_file && !S_ISREG(status.st_mode)) return true;

    permissions allowed = UNRESTRICTED;
    if (is_file && !(*input && path_exists(path_in(input, name).text))) allowed.mode = 0666;
    return (is_file ? flush(path.text, why)
                    : visit_folder(draft, *name ? text_of("%s/", name).text : "", finish_entry, c,
                                   why)) &&
           (!*input || narrow_by_model(&allowed, input, name, is_file, why)) &&
           narrow_by_model(&allowed, c->out->place.text, name, is_file, why) &&
           (permissions_settle(path.text, allowed) || refuse_for_errno(why, path.text));
}

/* ---- Replacing the whole place ------------------------------------------------------------- */

/* Stops the hidden folder from being removed, since it holds what couldn't be put back. */
static bool keep_old(output *out, problem *why) {
    describe_problem(why, "%s; the old files are kept in %s/old", why->message, out->staging.text);
    out->record.maker = 0;
    return false;
}

/* rename can't replace a folder that holds files. So this swaps the two in one step where the
 * system can, or else in two. Either way, the old one ends up in the hidden folder. */
static bool replace(output *out, problem *why) {
    const char *draft = out->draft.text, *place = out->place.text;
    if (rename(draft, place) == 0) return true;
    if (!out->is_folder || !out->force) return refuse_for_errno(why, out->given.text);
#ifdef RENAME_EXCHANGE
    if (renameat2(AT_FDCWD, draft, AT_FDCWD, place, RENAME_EXCHANGE) == 0) return true;
#endif
    if (renameat(AT_FDCWD, place, out->lock, "old")) return refuse_for_errno(why, out->given.text);
    if (rename(draft, place) == 0) return true;
    refuse_for_errno(why, out->given.text);
    return renameat(out->lock, "old", AT_FDCWD, place) ? keep_old(out, why) : false;
}

/* ---- Joining the files of an existing folder ----------------------------------------------- */

static bool add_if_side_file(void *going, const char *name, problem *why) {
    return !is_side_file(file_name(name)) || try_set(going, name, json_null(), why);
}

static entry_visitor plan_entry;

/* Where the draft has a model, the old one goes, with what described its quantisation. */
// NOLINTNEXTLINE(misc-no-recursion): the longest path bounds it
static bool plan_folder(commit *c, const char *inside, problem *why) {
    const char *draft = c->out->draft.text, *place = c->out->place.text;
    size_t before = json_object_size(c->coming);
    if (!add_model_files(c->coming, draft, inside, why)) return false;
    if (json_object_size(c->coming) > before &&
        !(add_model_files(c->going, place, inside, why) &&
          visit_folder(place, inside, add_if_side_file, c->going, why)))
        return false;
    return visit_folder(draft, inside, plan_entry, c, why);
}

static bool plan_entry(void *state, const char *name, problem *why) {
    commit *c = state;
    short_text old = path_in(c->out->place.text, name);
    bool is_file = json_object_get(c->written, name);
    if (path_exists(old.text) && is_folder(old.text) == is_file)
        return refuse(why, "%s exists and is not a %s", old.text, is_file ? "file" : "folder");
    if (is_folder(old.text)) return plan_folder(c, text_of("%s/", name).text, why);
    if (path_exists(old.text) && !try_set(c->going, name, json_null(), why)) return false;
    json_object_del(c->coming, name); /* so that an index comes after its shards */
    return try_set(c->coming, name, json_null(), why);
}

/* Moves the first `count` files of the set between the place and the hidden folder, and returns how
 * many did move. Old files lie there side by side, so their names get numbers. */
static size_t move_files(const commit *c, json_t *names, size_t count, bool into_place,
                         problem *why) {
    size_t moved = 0;
    const char *name;
    json_t *unused;
    json_object_foreach(names, name, unused) {
        if (moved == count) break;
        short_text placed = path_in(c->out->place.text, name);
        short_text hidden = names == c->coming ? path_in(c->out->draft.text, name)
                                               : text_of("%s/old/%zu-%.200s", c->out->staging.text,
                                                         moved, file_name(name));
        if (into_place ? rename(hidden.text, placed.text) : rename(placed.text, hidden.text)) {
            refuse_for_errno(why, placed.text);
            break;
        }
        moved++;
    }
    return moved;
}

/* All old files leave before any new one comes, so not even SIGKILL leaves half of each model. */
static bool join(const commit *c, problem *why) {
    size_t going = json_object_size(c->going), coming = json_object_size(c->coming);
    if (mkdirat(c->out->lock, "old", S_IRWXU)) return refuse_for_errno(why, c->out->given.text);
    size_t gone = move_files(c, c->going, going, false, why);
    size_t come = gone == going ? move_files(c, c->coming, coming, true, why) : 0;
    if (gone == going && come == coming) return true;
    problem ignored;
    bool undone = move_files(c, c->coming, come, false, &ignored) == come &&
                  move_files(c, c->going, gone, true, &ignored) == gone;
    return undone ? false : keep_old(c->out, why);
}

/* ---- Both ---------------------------------------------------------------------------------- */

/* The place is looked at again, as files may have arrived while the draft was written. */
bool output_commit(output *out, problem *why) {
    commit c = {out, json_object(), json_object(), json_object()};
    bool joins = !*out->input.text && is_folder(out->place.text);
    bool valid = finish_entry(&c, "", why);
    if (joins)
        valid = valid && plan_folder(&c, "", why) &&
                output_may_replace(out, json_object_iter_key(json_object_iter(c.going)), why);
    else
        valid = valid && output_may_replace(out, "", why) &&
                check_replaceable(out->place.text, c.written, c.going, why);
    leftovers_hold();
    valid = valid && (joins ? join(&c, why) : replace(out, why));
    leftovers_release();
    json_decref(c.written);
    json_decref(c.coming);
    json_decref(c.going);
    return valid;
}
