#include "io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/console.h"
#include "io/leftovers.h"
#include "io/paths.h"
#include "io/permissions.h"

enum { MAX_LINKS = 40 };

static struct {
    const char *given; /* the path as the user wrote it */
    const char *input; /* whose permissions the output takes */
    char *place;       /* the same path, absolute and without links */
    char *staging;     /* the hidden folder */
    char *draft;       /* the output, inside it */
    bool is_folder, replace;
    int lock; /* the hidden folder's descriptor, whose lock keeps other runs out */
} output;

/* ---- Where it may go ----------------------------------------------------------------------- */

/* The path with its folders resolved. Its last part need not exist, and stays as it is. */
static char *absolute(const char *path) {
    char *parent_copy = new_text("%s", path), *name_copy = new_text("%s", path);
    char parent[PATH_MAX];
    const char *name = basename(name_copy);
    if (!realpath(dirname(parent_copy), parent)) die_of_errno(output.given);
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || strcmp(name, "/") == 0)
        die("the output needs a name of its own, not '%s'", path);
    char *result = new_text("%s/%s", strcmp(parent, "/") == 0 ? "" : parent, name);
    free(parent_copy);
    free(name_copy);
    return result;
}

static int parent_length(const char *path) { return (int)(strrchr(path, '/') - path); }

/* Unlike realpath, this also follows a link to something that doesn't exist yet. */
static char *follow_links(char *place) {
    for (int links = 0; links < MAX_LINKS; links++) {
        char target[PATH_MAX] = "";
        if (readlink(place, target, sizeof target - 1) < 0) return place;
        char *next = new_text("%.*s/%s", *target == '/' ? 0 : parent_length(place), place, target);
        free(place);
        place = absolute(next);
        free(next);
    }
    die("%s: %s", output.given, strerror(ELOOP));
}

void output_prepare(const char *path, const char *input, bool replace) {
    output.given = path;
    output.input = input;
    output.is_folder = is_folder(input);
    output.replace = replace;
    output.place = follow_links(absolute(path));
    int parent = parent_length(output.place);
    output.staging =
        new_text("%.*s/.%.200s.lanequant-partial", parent, output.place, output.place + parent + 1);
    output.draft = new_text("%s/new", output.staging);

    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && errno == EACCES) die_of_errno(path); /* the system won't follow this link */
    if (exists && !(output.is_folder ? S_ISDIR(status.st_mode) : S_ISREG(status.st_mode)))
        die("%s exists and is not a %s, as the output is", path,
            output.is_folder ? "folder" : "file");
    output_protect(input);
}

void output_protect(const char *input) {
    char resolved[PATH_MAX];
    struct stat in, out;
    if (!realpath(input, resolved) || stat(input, &in)) die_of_errno(input);
    if (stat(output.place, &out) == 0 && in.st_dev == out.st_dev && in.st_ino == out.st_ino)
        die("the output %s is the input %s", output.given, input);
    if (path_holds(output.place, resolved) || path_holds(output.staging, resolved))
        die("the output %s holds the input %s", output.given, input);
    if (path_holds(resolved, output.place))
        die("the output %s is inside the input %s", output.given, input);
}

static void refuse_to_replace(void) {
    if (!output.replace && path_exists(output.place))
        die("%s exists: pass --force to replace it", output.given);
}

/* ---- Building it --------------------------------------------------------------------------- */

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind;
    if (walk->level > 0) remove(path);
    return 0;
}

static void empty_staging(void) { nftw(output.staging, remove_entry, 16, FTW_DEPTH | FTW_PHYS); }

/* What replaces a private file or folder stays private too. */
static permissions permissions_for(const char *name) {
    permissions allowed = permissions_of(output.input, name);
    char *old = path_join(output.place, name);
    struct stat status;
    if (stat(old, &status) == 0)
        allowed = permissions_shared(allowed, (permissions){status.st_mode, status.st_gid});
    free(old);
    return allowed;
}

static void create_folder(const char *name) {
    char *path = new_text("%s/%s", output.draft, name);
    if (!path_exists(path)) {
        permissions allowed = permissions_for(name);
        allowed.mode |= S_IRWXU; /* or we could neither fill nor move it */
        leftovers_add(path);
        if (mkdir(path, allowed.mode)) die_of_errno(output.given);
        permissions_settle(path, allowed);
    }
    free(path);
}

void output_begin(void) {
    refuse_to_replace();
    struct stat status;
    if (lstat(output.staging, &status) == 0 && status.st_uid != geteuid())
        die("%s is in the way, and belongs to another user", output.staging);
    leftovers_watch();
    leftovers_hold_signals();
    if (mkdir(output.staging, S_IRWXU) && errno != EEXIST) die_of_errno(output.given);
    output.lock = open(output.staging, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (output.lock < 0) die_of_errno(output.staging);
    if (flock(output.lock, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        die("another lanequant is writing %s", output.given);
    leftovers_add(output.staging);
    empty_staging();
    leftovers_release_signals();
    if (output.is_folder) create_folder("");
}

file output_create(const char *name) {
    if (!name) name = "";
    for (const char *end = name; (end = strchr(end, '/')); end++) {
        char *folder = new_text("%.*s", (int)(end - name), name);
        create_folder(folder);
        free(folder);
    }
    char *path = path_join(output.draft, name);
    permissions allowed = permissions_for(name);
    leftovers_add(path);
    file created = {.path = path_join(output.given, name),
                    .descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL, allowed.mode)};
    if (created.descriptor < 0) die_of_errno(created.path);
    permissions_settle(path, allowed);
    free(path);
    return created;
}

/* ---- Putting it in place ------------------------------------------------------------------- */

/* rename can't replace a folder that holds files. So this swaps the two in one step where the
 * system can, or else in two. Either way, the old one ends up in the staging folder. */
static void replace_folder(void) {
#ifdef RENAME_EXCHANGE
    if (renameat2(AT_FDCWD, output.draft, AT_FDCWD, output.place, RENAME_EXCHANGE) == 0) return;
#endif
    char *old = new_text("%s/old", output.staging);
    if (rename(output.place, old)) die_of_errno(output.given);
    if (rename(output.draft, output.place)) {
        leftovers_keep();
        die("%s: %s; the old one is kept at %s", output.given, strerror(errno), old);
    }
    free(old);
}

void output_commit(void) {
    leftovers_hold_signals();
    refuse_to_replace(); /* again, since a conversion may take hours */
    if (rename(output.draft, output.place)) {
        if (!output.is_folder || !output.replace) die_of_errno(output.given);
        replace_folder();
    }
    leftovers_keep();
    empty_staging();
    rmdir(output.staging);
    close(output.lock);
    leftovers_release_signals();
}
