#define _DEFAULT_SOURCE
#include "room.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { LINE = 1024 };

/* Finds the first line of the file that has `key`, and returns what follows that, or NULL. */
static char *find_line(const char *folder, const char *name, const char *key, char line[LINE]) {
    char path[PATH_MAX], *found = NULL;
    FILE *file = NULL;
    if (snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX) file = fopen(path, "re");
    if (!file) return NULL;
    while (!found && fgets(line, LINE, file)) found = strstr(line, key);
    fclose(file);
    return found ? found + strlen(key) : NULL;
}

/* In bytes, or `otherwise` if there is no such number. */
static int64_t read_size(const char *folder, const char *name, const char *key, int64_t otherwise) {
    char line[LINE], *text = find_line(folder, name, key, line), *unit = text;
    int64_t size = text ? strtoll(text, &unit, 10) : 0;
    if (unit == text) return otherwise;
    return strstr(unit, "kB") ? size * 1024 : size;
}

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

typedef struct group_files {
    const char *key; /* in /proc/self/cgroup, before the group's path */
    const char *mount, *limit, *use_key;
} group_files;

/* Each group above ours may have a limit too. In a container, the mount's top is our own group. */
static int64_t room_in_groups(const char *root, group_files files) {
    char line[LINE], *group = find_line(root, "proc/self/cgroup", files.key, line);
    int64_t room = INT64_MAX;
    if (!group) return room;
    for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
        char folder[PATH_MAX];
        *end = '\0';
        snprintf(folder, sizeof folder, "%s%s%s", root, files.mount, group);
        room = least(room, read_size(folder, files.limit, "", INT64_MAX) -
                               read_size(folder, "memory.stat", files.use_key, 0));
    }
    return room;
}

static int64_t room_under_ulimit(const char *root, int resource, const char *use_key) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) || limit.rlim_cur >= INT64_MAX) return INT64_MAX;
    return (int64_t)limit.rlim_cur - read_size(root, "proc/self/status", use_key, 0);
}

int64_t room_in_memory(const char *root) {
    static const group_files version_1 = {"memory:", "/sys/fs/cgroup/memory",
                                          "memory.limit_in_bytes", "total_rss "};
    static const group_files version_2 = {"0::", "/sys/fs/cgroup", "memory.max", "anon "};
    int64_t room = read_size(root, "proc/meminfo", "MemAvailable:", INT64_MAX);
    room = least(room, room_in_groups(root, version_1));
    room = least(room, room_in_groups(root, version_2));
    room = least(room, room_under_ulimit(root, RLIMIT_DATA, "VmData:"));
    return least(room, room_under_ulimit(root, RLIMIT_AS, "VmSize:"));
}

bool has_locked_memory(void) { return read_size("", "proc/self/status", "VmLck:", 0) > 0; }
