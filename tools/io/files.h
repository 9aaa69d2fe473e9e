/* Whole reads and writes that die with the file's name. Threads may share a file. */
#ifndef LANEQUANT_FILES_H
#define LANEQUANT_FILES_H

#include <stdbool.h>
#include <stdint.h>

/* How the text starts that stands in for a large file in a clone made without Git LFS. */
#define LFS_POINTER "version https://git-lfs"
#define LFS_ADVICE "this is a Git LFS pointer, not the file itself: run `git lfs pull`"

typedef struct file {
    char *path;
    int descriptor;
    int64_t size; /* when it was opened */
} file;

/* Refuses anything but a regular file, or a link to one. */
file file_open(const char *path);
void file_read(const file *source, void *data, int64_t size, int64_t offset);
void file_write(const file *target, const void *data, int64_t size, int64_t offset);
void file_close(file *opened);
/* Closes a written file once its bytes are on the disk. */
void file_finish(file *written);

bool is_folder(const char *path);
/* True for a broken link too, so that opening it reports the fault. */
bool path_exists(const char *path);

#endif
