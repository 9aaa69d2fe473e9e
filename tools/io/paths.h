/* Joins and compares paths, as text. */
#ifndef LANEQUANT_PATHS_H
#define LANEQUANT_PATHS_H

#include <stdbool.h>
#include <string.h>

#include "io/console.h"

/* Whether the path lies inside the folder. Both are resolved, with no final slash. */
static inline bool path_holds(const char *folder, const char *path) {
    size_t length = strlen(folder);
    return strncmp(folder, path, length) == 0 && path[length] == '/';
}

/* "FOLDER/NAME", or the folder itself if the name is empty. The caller frees it. */
static inline char *path_join(const char *folder, const char *name) {
    return new_text("%s%s%s", folder, *name ? "/" : "", name);
}

#endif
