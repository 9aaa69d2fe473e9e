#include "io/files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/console.h"

file file_open(const char *path) {
    file opened;
    problem why;
    if (!try_open(path, &opened, &why)) die("%s", why.message);
    return opened;
}

void file_read(const file *source, void *data, int64_t size, int64_t offset) {
    problem why;
    if (!try_read(source, data, size, offset, &why)) die("%s", why.message);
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

void header_write(const file *target, header *contents) {
    size_t size;
    problem why;
    char *bytes = header_bytes(contents, &size, &why);
    if (!bytes) die("%s: %s", target->path, why.message);
    file_write(target, bytes, (int64_t)size, 0);
    free(bytes);
}
