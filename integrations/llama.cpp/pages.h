/* Advice to the operating system about memory. It changes no bytes, and does nothing off Linux. */
#ifndef GGML_LANEQUANT_PAGES_H
#define GGML_LANEQUANT_PAGES_H

#include <stddef.h>

/* Huge pages make weights quicker to load and to stream through. */
void prefer_huge_pages(void *memory, size_t size);

/* llama.cpp keeps the whole model file mapped, so a packed weight would count twice in the process's
 * memory. If the range lies in a shared mapping, this takes its pages out of the process. They stay
 * in the file, and come back if they are read again. */
void release_mapped_pages(const void *memory, size_t size);

#endif
