#define _DEFAULT_SOURCE
#include "pages.h"

#ifdef __linux__
#include <stdbool.h>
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
static bool in_shared_mapping(const void *memory, size_t size) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps) return false;
    char *line = NULL, *rest;
    size_t capacity = 0;
    bool shared = false;
    while (getline(&line, &capacity, maps) > 0) {
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (end <= (uintptr_t)memory) continue;
        shared = start <= (uintptr_t)memory && (uintptr_t)memory + size <= end && rest[4] == 's';
        break;
    }
    free(line);
    fclose(maps);
    return shared;
}

void prefer_huge_pages(void *memory, size_t size) { advise(memory, size, MADV_HUGEPAGE); }

/* On private memory the same advice would zero the caller's data. */
void release_mapped_pages(const void *memory, size_t size) {
    if (in_shared_mapping(memory, size)) advise(memory, size, MADV_DONTNEED);
}
#else
void prefer_huge_pages(void *memory, size_t size) { (void)memory, (void)size; }
void release_mapped_pages(const void *memory, size_t size) { (void)memory, (void)size; }
#endif
