#include "checkpoints/output/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "checkpoints/files/text.h"

short_text text_of(const char *format, ...) {
    short_text result;
    va_list values;
    va_start(values, format);
    vsnprintf(result.text, sizeof result.text, format, values);
    va_end(values);
    return result;
}

short_text path_in(const char *folder, const char *name) {
    return text_of("%s%s%s", folder, *name ? "/" : "", name);
}

bool path_holds(const char *folder, const char *path) {
    return starts_with(path, folder) && path[strlen(folder)] == '/';
}

bool visit_folder(const char *root, const char *inside, entry_visitor *visit, void *state,
                  problem *why) {
    short_text folder = path_in(root, inside);
    struct dirent **entries;
    int count = scandir(folder.text, &entries, NULL, alphasort);
    if (count < 0) return refuse_for_errno(why, folder.text);
    bool valid = true;
    for (int i = 0; i < count; i++) {
        if (valid && !is_listed(entries[i]->d_name, LIST(".", "..")))
            valid = visit(state, text_of("%s%s", inside, entries[i]->d_name).text, why);
        free(entries[i]);
    }
    free((void *)entries);
    return valid;
}

bool try_set(json_t *object, const char *name, json_t *value, problem *why) {
    return json_object_set_new_nocheck(object, name, value) == 0 || refuse_for_memory(why);
}

bool try_write(const file *target, const void *data, int64_t size, int64_t offset, problem *why) {
    for (int64_t done = 0; done < size;) {
        ssize_t count =
            pwrite(target->descriptor, (const char *)data + done, size - done, offset + done);
        if (count < 0 && errno != EINTR) return refuse_for_errno(why, target->path);
        if (count > 0) done += count;
    }
#ifdef SYNC_FILE_RANGE_WRITE
    /* Sending data to the disk every so often, without waiting, leaves little for finish_file. */
    enum { INTERVAL = 32 << 20 };
    static _Atomic int64_t total;
    if ((total += size) % INTERVAL < size)
        sync_file_range(target->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
#endif
    return true;
}

bool header_write(const file *target, header *contents, problem *why) {
    size_t size;
    char *bytes = header_bytes(contents, &size, why);
    bool written =
        bytes ? try_write(target, bytes, (int64_t)size, 0, why) : refuse_in(why, target->path);
    free(bytes);
    return written;
}

bool finish_file(file *target, bool written, problem *why) {
    if (written && fsync(target->descriptor)) written = refuse_for_errno(why, target->path);
    close_input(target);
    return written;
}
