#include "io/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/console.h"
#include "io/text.h"

static struct {
    const char *given; /* the path as the user wrote it */
    char *place;       /* the same, absolute, with only its last part unresolved */
    char *staging;     /* the hidden folder */
    char *draft;       /* the output, inside it */
    bool folder, replace;
    int lock;
} output;

static atomic_int caught_signal;

/* ---- Where it may go ----------------------------------------------------------------------- */

static void refuse_to_replace(void) {
    if (!output.replace && path_exists(output.place))
        die("%s exists: pass --force to replace it", output.given);
}

/* Such as a home folder, or a folder of models that the user meant to write into. */
static bool holds_folders_and_no_model(const char *path) {
    DIR *folder = opendir(path);
    if (!folder) return false;
    bool subfolder = false, model = false;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char *inside = new_text("%s/%s", path, entry->d_name);
        subfolder |= !ends_with(inside, "/.") && !ends_with(inside, "/..") && is_folder(inside);
        model |= ends_with(inside, ".safetensors");
        free(inside);
    }
    closedir(folder);
    return subfolder && !model;
}

void output_prepare(const char *path, bool folder, bool replace) {
    char *parent_copy = new_text("%s", path), *name_copy = new_text("%s", path);
    char parent[PATH_MAX];
    const char *name = basename(name_copy);
    if (!realpath(dirname(parent_copy), parent)) die_of_errno(path);
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || strcmp(name, "/") == 0)
        die("the output needs a name of its own, not '%s'", path);
    output.given = path;
    output.place = new_text("%s/%s", strcmp(parent, "/") == 0 ? "" : parent, name);
    output.staging = new_text("%s/.%.200s.lanequant-partial", parent, name);
    output.draft = new_text("%s/new", output.staging);
    output.folder = folder;
    output.replace = replace;
    free(parent_copy);
    free(name_copy);

    struct stat status;
    if (stat(path, &status) == 0 && !(folder ? S_ISDIR(status.st_mode) : S_ISREG(status.st_mode)))
        die("%s exists and is not a %s, as the output is", path, folder ? "folder" : "file");
}

static bool holds(const char *folder, const char *path) {
    size_t length = strlen(folder);
    return strncmp(folder, path, length) == 0 && path[length] == '/';
}

void output_protect(const char *input) {
    char resolved[PATH_MAX];
    struct stat in, out;
    if (!realpath(input, resolved) || stat(input, &in)) die_of_errno(input);
    if (stat(output.place, &out) == 0 && in.st_dev == out.st_dev && in.st_ino == out.st_ino)
        die("the output %s is the input %s", output.given, input);
    if (holds(output.place, resolved) || holds(output.staging, resolved))
        die("the output %s holds the input %s", output.given, input);
    if (holds(resolved, output.place))
        die("the output %s is inside the input %s", output.given, input);
}

/* ---- Staging ------------------------------------------------------------------------------- */

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind;
    if (walk->level > 0) remove(path);
    return 0;
}

static void empty_staging(void) { nftw(output.staging, remove_entry, 16, FTW_DEPTH | FTW_PHYS); }

static void remove_staging(void) {
    empty_staging();
    rmdir(output.staging);
    if (caught_signal) { /* ending by the signal lets a shell stop its script too */
        signal(caught_signal, SIG_DFL);
        raise(caught_signal);
    }
}

static void note_signal(int number) { caught_signal = number; }

void output_check_signals(void) {
    if (caught_signal) die("interrupted: %s was not written", output.given);
}

void output_begin(void) {
    if (holds_folders_and_no_model(output.place))
        die("%s exists and holds other folders, not a model, so not even --force replaces it",
            output.given);
    refuse_to_replace();
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT(signals); i++)
        if (signal(signals[i], note_signal) == SIG_IGN) signal(signals[i], SIG_IGN); /* nohup */
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then an error like a full disk */

    struct stat status;
    if (lstat(output.staging, &status) == 0 && status.st_uid != geteuid())
        die("%s is in the way, and belongs to another user", output.staging);
    if (mkdir(output.staging, 0700) && errno != EEXIST) die_of_errno(output.given);
    output.lock = open(output.staging, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (output.lock < 0) die_of_errno(output.staging);
    if (flock(output.lock, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        die("another lanequant is writing %s", output.given);
    on_death(remove_staging);
    empty_staging();
    if (output.folder && mkdir(output.draft, 0777)) die_of_errno(output.given);
}

file output_create(const char *name) {
    const char *slash = name ? "/" : "";
    char *path = new_text("%s%s%s", output.draft, slash, name ? name : "");
    for (char *end = path + strlen(output.draft); (end = strchr(end, '/')); end++) {
        *end = '\0';
        mkdir(path, 0777); /* if a folder is still missing, open says so */
        *end = '/';
    }
    file created = {.path = new_text("%s%s%s", output.given, slash, name ? name : ""),
                    .descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL, 0666)};
    if (created.descriptor < 0) die_of_errno(created.path);
    free(path);
    return created;
}

/* rename can't replace a folder. Either way, the old one ends up in the staging folder. */
static void replace_folder(void) {
#ifdef RENAME_EXCHANGE
    if (renameat2(AT_FDCWD, output.draft, AT_FDCWD, output.place, RENAME_EXCHANGE) == 0) return;
#endif
    char *old = new_text("%s/old", output.staging);
    if (rename(output.place, old)) die_of_errno(output.given);
    if (rename(output.draft, output.place)) {
        on_death(NULL);
        die("%s: %s; the old one is kept at %s", output.given, strerror(errno), old);
    }
    free(old);
}

void output_commit(void) {
    output_check_signals();
    refuse_to_replace(); /* again, since a conversion may take hours */
    if (rename(output.draft, output.place)) {
        if (!output.folder || !output.replace) die_of_errno(output.given);
        replace_folder();
    }
    on_death(NULL);
    remove_staging();
    close(output.lock);
}
