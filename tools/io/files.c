#include "io/files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/console.h"

file file_open(const char *path) {
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_NONBLOCK); /* a pipe would wait for its writer */
    if (descriptor < 0 || fstat(descriptor, &status)) die_of_errno(path);
    if (!S_ISREG(status.st_mode)) die("%s is not a regular file", path);
    return (file){new_text("%s", path), descriptor, status.st_size};
}

void file_read(const file *source, void *data, int64_t size, int64_t offset) {
    for (int64_t done = 0; done < size;) {
        ssize_t count = pread(source->descriptor, (char *)data + done, size - done, offset + done);
        if (count < 0) die_of_errno(source->path);
        if (count == 0) die("%s was truncated while it was being read", source->path);
        done += count;
    }
}

/* Sends data to the disk every so often without waiting, which leaves little for file_finish. */
static void start_flushing(const file *target, int64_t size) {
#ifdef SYNC_FILE_RANGE_WRITE
    enum { INTERVAL = 32 << 20 };
    static _Atomic int64_t total;
    if ((total += size) % INTERVAL < size)
        sync_file_range(target->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
#else
    (void)target, (void)size;
#endif
}

void file_write(const file *target, const void *data, int64_t size, int64_t offset) {
    for (int64_t done = 0; done < size;) {
        ssize_t count =
            pwrite(target->descriptor, (const char *)data + done, size - done, offset + done);
        if (count < 0) die_of_errno(target->path);
        done += count;
    }
    start_flushing(target, size);
}

void file_close(file *opened) {
    if (close(opened->descriptor)) die_of_errno(opened->path);
    free(opened->path);
}

void file_finish(file *written) {
    if (fsync(written->descriptor)) die_of_errno(written->path);
    file_close(written);
}

bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool path_exists(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0;
}
