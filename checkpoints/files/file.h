/* Files that are read at any offset, so that threads can share them. */
#ifndef LANEQUANT_FILE_H
#define LANEQUANT_FILE_H

#include <stdint.h>

#include "checkpoints/files/problem.h"

typedef struct file {
    char *path;
    int descriptor;
    int64_t size; /* when it was opened */
} file;

/* Refuses anything but a regular file, or a link to one. */
bool try_open(const char *path, file *opened, problem *why);
bool try_read(const file *source, void *data, int64_t size, int64_t offset, problem *why);
/* Does nothing to a zeroed file, or one that failed to open. */
void close_input(file *opened);

/* Refuses the text that stands in for a large file in a clone made without Git LFS. */
bool check_not_lfs_pointer(const file *source, problem *why);

bool is_folder(const char *path);
/* True for a broken link too, so that opening it reports the fault. */
bool path_exists(const char *path);

#endif
