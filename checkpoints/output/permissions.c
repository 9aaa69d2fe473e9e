#include "checkpoints/output/permissions.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/xattr.h>
#endif

#include "checkpoints/output/files.h"

/* ---- Access control lists ------------------------------------------------------------------ */

/* With an ACL, a mode's group bits are only a limit on its entries for users and groups. The file's
 * own group may have fewer rights, and so may a user whom it names. This gives the rights that all
 * those entries have, as the group's and the others' bits of a mode, or -1 if there is no ACL. */
static int common_to_acl(const char *path) {
#ifdef __linux__
    enum { USER = 2, OWN_GROUP = 4, GROUP = 8, MASK = 16 };
    struct {
        uint32_t version;
        struct {
            uint16_t tag, rights;
            uint32_t id;
        } entries[256];
    } acl;
    ssize_t size = getxattr(path, "system.posix_acl_access", &acl, sizeof acl);
    if (size < 0) return errno == ERANGE ? 0 : -1;
    int common = 077;
    for (size_t i = 0; i < size / sizeof *acl.entries; i++) {
        int tag = acl.entries[i].tag, rights = acl.entries[i].rights;
        if (tag & (USER | GROUP | MASK)) common &= rights << 3 | rights;
        if (tag == OWN_GROUP) common &= rights << 3 | S_IRWXO;
    }
    return common;
#else
    (void)path;
    return -1;
#endif
}

static bool read_permissions(const char *path, permissions *found) {
    struct stat status;
    if (stat(path, &status)) return false;
    *found = (permissions){status.st_mode & (S_IRWXU | (common_to_acl(path) & 077)), status.st_gid};
    return true;
}

/* ---- Modes --------------------------------------------------------------------------------- */

/* A mode that is safe whichever group the file has. The group and all others get only the rights
 * that both had. */
static mode_t for_any_group(mode_t mode) {
    mode_t everyone = mode & mode >> 3 & S_IRWXO;
    return (mode & S_IRWXU) | everyone << 3 | everyone;
}

static void narrow(permissions *allowed, permissions other) {
    if (allowed->group == ANY_GROUP) allowed->group = other.group;
    allowed->mode &= allowed->group == other.group ? other.mode : for_any_group(other.mode);
}

/* A link may lead to a file that only its folders keep private, as in a home folder. Folders that
 * also hold the model itself don't count. */
static void narrow_by_folders(permissions *allowed, char *path, const char *model) {
    for (char *slash; (slash = strrchr(path, '/')) > path;) {
        *slash = '\0';
        permissions folder;
        if (strcmp(path, model) == 0 || path_holds(path, model) || !read_permissions(path, &folder))
            break;
        folder.mode =
            S_IRWXU | (folder.mode & S_IXGRP ? S_IRWXG : 0) | (folder.mode & S_IXOTH ? S_IRWXO : 0);
        narrow(allowed, folder);
    }
}

bool permissions_narrow(permissions *allowed, const char *model, const char *name) {
    char root[PATH_MAX], resolved[PATH_MAX];
    if (!realpath(model, root)) return false;
    short_text path = path_in(root, name);
    permissions found;
    if (!realpath(path.text, resolved) || !read_permissions(resolved, &found)) return false;
    narrow(allowed, found);
    if (strcmp(path.text, resolved) != 0) narrow_by_folders(allowed, resolved, root);
    return true;
}

bool permissions_settle(const char *path, permissions allowed) {
    struct stat status;
    if (stat(path, &status)) return false;
    if (S_ISDIR(status.st_mode)) allowed.mode |= S_IRWXU; /* or we could neither fill nor move it */
    mode_t old = status.st_mode & 07777, wanted = old & (07000 | allowed.mode);
    mode_t safe = old & (07000 | for_any_group(allowed.mode));
    /* An ACL that the new file has inherited would pass the group's rights on to others. */
    if (wanted != safe && (common_to_acl(path) >= 0 || (status.st_gid != allowed.group &&
                                                        chown(path, (uid_t)-1, allowed.group))))
        wanted = safe;
    /* File systems such as FAT give all files one mode, and refuse to change it. */
    return wanted == old || chmod(path, wanted) == 0 || errno == EPERM || errno == ENOTSUP;
}
