/* Advice to the operating system about memory. It changes no bytes, and does nothing off Linux. */
#ifndef GGML_LANEQUANT_PAGES_H
#define GGML_LANEQUANT_PAGES_H

#include <stddef.h>

/* Huge pages make weights quicker to load and to stream through. */
void prefer_huge_pages(void *memory, size_t size);

/* Takes the part of the range that lies in a shared mapping out of the process's memory. Its pages
 * stay in their file, and come back if they are read again. */
void release_mapped_pages(const void *memory, size_t size);

/* The same for a range that won't be read again, which also keeps its neighbours from bringing it back. */
void retire_mapped_pages(const void *memory, size_t size);

#endif
