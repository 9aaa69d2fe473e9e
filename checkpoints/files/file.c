#include "checkpoints/files/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "checkpoints/files/text.h"

bool try_open(const char *path, file *opened, problem *why) {
    *opened = (file){0};
    /* Without O_NONBLOCK, a pipe would wait for its writer. */
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0) return refuse_for_errno(why, path);
    struct stat status;
    if (fstat(descriptor, &status))
        refuse_for_errno(why, path);
    else if (!S_ISREG(status.st_mode))
        describe_problem(why, "%s is not a regular file", path);
    else
        *opened = (file){try_text(why, "%s", path), descriptor, status.st_size};
    if (!opened->path) close(descriptor);
    return opened->path;
}

bool try_read(const file *source, void *data, int64_t size, int64_t offset, problem *why) {
    for (int64_t done = 0; done < size;) {
        ssize_t count = pread(source->descriptor, (char *)data + done, size - done, offset + done);
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) return refuse_for_errno(why, source->path);
        if (count == 0)
            return refuse(why, "%s was truncated while it was being read", source->path);
        done += count;
    }
    return true;
}

void close_input(file *opened) {
    if (opened->path) close(opened->descriptor);
    free(opened->path);
    *opened = (file){0};
}

bool check_not_lfs_pointer(const file *source, problem *why) {
    char start[32] = "";
    if (!try_read(source, start, source->size < 31 ? source->size : 31, 0, why)) return false;
    return !starts_with(start, "version https://git-lfs") ||
           refuse(why, "this is a Git LFS pointer, not the file itself: run `git lfs pull`");
}

bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool path_exists(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0;
}
