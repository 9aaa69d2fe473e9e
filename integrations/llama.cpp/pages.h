/* Requests to the operating system about memory. Each applies to the whole pages inside its range. */
#ifndef GGML_LANEQUANT_PAGES_H
#define GGML_LANEQUANT_PAGES_H

#include <stdbool.h>
#include <stddef.h>

/* Huge pages make weights quicker to load and to stream through. */
void prefer_huge_pages(void *memory, size_t size);

void set_pages_writable(void *memory, size_t size, bool is_writable);

/* Takes pages of a mapped file out of the process's memory, even locked ones. They come back if they
 * are read again. It leaves private memory alone, and then returns false. */
bool release_file_pages(const void *memory, size_t size);

/* Keeps a released range from coming back when its neighbours are read. */
void keep_pages_out(const void *memory, size_t size);

#endif
