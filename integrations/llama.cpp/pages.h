/* Advice to the operating system about memory. It does nothing off Linux. */
#ifndef GGML_LANEQUANT_PAGES_H
#define GGML_LANEQUANT_PAGES_H

#include <stddef.h>

/* Huge pages make weights quicker to load and to stream through. */
void prefer_huge_pages(void *memory, size_t size);

/* How many bytes from `memory` on lie in shared mappings, such as a mapped model file: 0 if it is
 * private. This reads the list of the process's mappings, so it is slow. */
size_t shared_bytes_from(const void *memory);

/* Takes a range out of the process's memory. Its pages stay in their file, and come back if they are
 * read again. The range must be shared: private memory would be zeroed. */
void release_shared_pages(const void *memory, size_t size);

/* Keeps a released range from coming back when its neighbours are read. */
void keep_pages_out(const void *memory, size_t size);

#endif
