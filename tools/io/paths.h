#ifndef LANEQUANT_PATHS_H
#define LANEQUANT_PATHS_H

#include <stdbool.h>
#include <string.h>

/* Whether the path lies inside the folder. Both are resolved, with no final slash. */
static inline bool path_holds(const char *folder, const char *path) {
    size_t length = strlen(folder);
    return strncmp(folder, path, length) == 0 && path[length] == '/';
}

/* What follows the last slash. */
static inline const char *path_last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

#endif
