#define _DEFAULT_SOURCE
#include "pages.h"

#ifdef __linux__
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Applies to the whole pages inside the range. */
static void advise(const void *memory, size_t size, int advice) {
    size_t page = sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)memory % page;
    if (size >= skipped + page)
        madvise((char *)memory + skipped, (size - skipped) / page * page, advice);
}

/* Each line of the file starts like "7f10a000-7f10c000 r--s", where the s means shared. */
size_t shared_bytes_from(const void *memory) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps) return 0;
    char *line = NULL, *rest;
    size_t capacity = 0, bytes = 0;
    while (getline(&line, &capacity, maps) > 0) {
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (end <= (uintptr_t)memory) continue;
        if (start > (uintptr_t)memory + bytes || rest[4] != 's') break;
        bytes = end - (uintptr_t)memory;
    }
    free(line);
    fclose(maps);
    return bytes;
}

void prefer_huge_pages(void *memory, size_t size) { advise(memory, size, MADV_HUGEPAGE); }

void release_shared_pages(const void *memory, size_t size) { advise(memory, size, MADV_DONTNEED); }

/* When a small tensor is read, Linux can bring in two megabytes of the file around it, but it stops
 * at the end of the mapping. Advice that differs from its neighbours' makes the range a mapping of its
 * own. A process may have only some 65,000 of those, so this is for whole tensors, not each expert. */
void keep_pages_out(const void *memory, size_t size) { advise(memory, size, MADV_NOHUGEPAGE); }
#else
void prefer_huge_pages(void *memory, size_t size) { (void)memory, (void)size; }
size_t shared_bytes_from(const void *memory) {
    (void)memory;
    return 0;
}
void release_shared_pages(const void *memory, size_t size) { (void)memory, (void)size; }
void keep_pages_out(const void *memory, size_t size) { (void)memory, (void)size; }
#endif
