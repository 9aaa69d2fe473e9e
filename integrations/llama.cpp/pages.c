#define _DEFAULT_SOURCE
#include "pages.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct page_range {
    char *start;
    size_t size;
} page_range;

static page_range pages_inside(const void *memory, size_t size) {
    size_t page = sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)memory % page;
    return (page_range){(char *)memory + skipped,
                        size > skipped ? (size - skipped) / page * page : 0};
}

void set_pages_writable(void *memory, size_t size, bool is_writable) {
    page_range pages = pages_inside(memory, size);
    mprotect(pages.start, pages.size, is_writable ? PROT_READ | PROT_WRITE : PROT_READ);
}

#ifdef __linux__
static void advise(const void *memory, size_t size, int advice) {
    page_range pages = pages_inside(memory, size);
    madvise(pages.start, pages.size, advice);
}

/* /proc/self/pagemap has a word for each page. Its top bits say that the page is present, that it is
 * swapped out, and that it is a file's or shared. Releasing a private page would zero it. */
static bool has_private_pages(page_range pages) {
    enum { BATCH = 512 };
    int map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (map < 0) return true;
    size_t page = sysconf(_SC_PAGESIZE), first = (uintptr_t)pages.start / page;
    bool found = false;
    for (size_t done = 0, count = pages.size / page; done < count && !found; done += BATCH) {
        uint64_t words[BATCH];
        size_t batch = count - done < BATCH ? count - done : BATCH, bytes = batch * sizeof *words;
        found = pread(map, words, bytes, (off_t)((first + done) * sizeof *words)) != (ssize_t)bytes;
        for (size_t i = 0; i < batch && !found; i++)
            found = words[i] >> 62 && !(words[i] >> 61 & 1);
    }
    close(map);
    return found;
}

void prefer_huge_pages(void *memory, size_t size) { advise(memory, size, MADV_HUGEPAGE); }

bool release_file_pages(const void *memory, size_t size) {
    page_range pages = pages_inside(memory, size);
    if (has_private_pages(pages)) return false;
    munlock(pages.start, pages.size);
    return !madvise(pages.start, pages.size, MADV_DONTNEED);
}

/* When a small tensor is read, Linux can bring in two megabytes of the file around it, but it stops
 * at the end of the mapping. Advice that differs from its neighbours' makes the range a mapping of its
 * own. A process may have only some 65,000 of those, so this is for whole tensors, not each expert. */
void keep_pages_out(const void *memory, size_t size) { advise(memory, size, MADV_NOHUGEPAGE); }
#else
void prefer_huge_pages(void *memory, size_t size) { (void)memory, (void)size; }
bool release_file_pages(const void *memory, size_t size) {
    (void)memory, (void)size;
    return false;
}
void keep_pages_out(const void *memory, size_t size) { (void)memory, (void)size; }
#endif
