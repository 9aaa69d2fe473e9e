/* Paths, folders and files that are written. Threads may share a file. */
#ifndef LANEQUANT_FILES_H
#define LANEQUANT_FILES_H

#include <limits.h>

#include "checkpoints/files/safetensors.h"

/* A path or a name that needs no freeing. One that had to be cut is too long for the system, which
 * then refuses it. */
typedef struct short_text {
    char text[PATH_MAX + 1];
} short_text;
PRINTF_LIKE(1) short_text text_of(const char *format, ...);
/* "FOLDER/NAME", or the folder itself if the name is empty. */
short_text path_in(const char *folder, const char *name);
/* Whether the path lies inside the folder. Both are resolved, with no final slash. */
bool path_holds(const char *folder, const char *path);

/* Visits in order what the folder `root` holds in `inside`, which is "" or ends with a slash. Each
 * name starts with `inside`. It stops at the first failure. */
typedef bool entry_visitor(void *state, const char *name, problem *why);
bool visit_folder(const char *root, const char *inside, entry_visitor *visit, void *state,
                  problem *why);

/* Adds a member to an object, which then owns the value. A file's name need not be UTF-8. */
bool try_set(json_t *object, const char *name, json_t *value, problem *why);

bool try_write(const file *target, const void *data, int64_t size, int64_t offset, problem *why);
/* Gives each tensor its offset, and writes the header. Its owner then writes the data. */
bool header_write(const file *target, header *contents, problem *why);
/* Closes a file, which need not have opened. If it was `written` well, this first waits until its
 * bytes are on the disk. Returns whether all of that succeeded. */
bool finish_file(file *target, bool written, problem *why);

#endif
