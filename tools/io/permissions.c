#include "io/permissions.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/console.h"
#include "io/paths.h"

/* A mode that is safe whichever group the file has. The group and all others get only the rights
 * that both had. */
static mode_t for_any_group(mode_t mode) {
    mode_t everyone = mode & mode >> 3 & S_IRWXO;
    return (mode & S_IRWXU) | everyone << 3 | everyone;
}

permissions permissions_shared(permissions a, permissions b) {
    a.mode &= a.group == b.group ? b.mode : for_any_group(b.mode);
    return a;
}

/* A link may lead to a file that only its folders keep private, as in a home folder. Folders that
 * also hold the model itself don't count. */
static permissions behind_folders(permissions found, char *path, const char *model) {
    for (char *slash; (slash = strrchr(path, '/')) > path;) {
        *slash = '\0';
        struct stat status;
        if (strcmp(path, model) == 0 || path_holds(path, model) || stat(path, &status)) break;
        mode_t admitted = S_IRWXU | (status.st_mode & S_IXGRP ? S_IRWXG : 0) |
                          (status.st_mode & S_IXOTH ? S_IRWXO : 0);
        found = permissions_shared(found, (permissions){admitted, status.st_gid});
    }
    return found;
}

permissions permissions_of(const char *folder, const char *name) {
    char model[PATH_MAX], resolved[PATH_MAX];
    struct stat status;
    if (!realpath(folder, model) || stat(model, &status)) die_of_errno(folder);
    char *path = path_join(model, name);
    bool exists = realpath(path, resolved) && stat(resolved, &status) == 0;
    permissions found = {status.st_mode & (exists ? 0777 : 0666), status.st_gid};
    if (exists && strcmp(path, resolved) != 0) found = behind_folders(found, resolved, model);
    free(path);
    return found;
}

void permissions_settle(const char *path, permissions wanted) {
    struct stat status;
    if (stat(path, &status)) die_of_errno(path);
    mode_t safe = status.st_mode & for_any_group(wanted.mode);
    if (status.st_gid == wanted.group || safe == (status.st_mode & 0777)) return;
    if (chown(path, (uid_t)-1, wanted.group) && chmod(path, safe)) die_of_errno(path);
}
