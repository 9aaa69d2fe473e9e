#include "support/stack.h"

#include <stdint.h>
#include <string.h>

#if defined(UNUSUAL_FRAMES)

int stack_used_by(void *(*body)(void *), void *argument) {
    body(argument);
    return 0;
}

#else

enum { DEPTH = 64 << 10, PAINT = 0xC5, STEP = 256 };

/* Fills the free stack below the caller's frame, and returns the lowest address of that paint. */
__attribute__((noinline)) static const uint8_t *paint_stack(void) {
    uint8_t area[DEPTH];
    const uint8_t *bottom = memset(area, PAINT, sizeof area);
    __asm__ volatile("" : "+r"(bottom) : : "memory"); /* or the compiler drops the dead stores */
    return bottom;
}

int stack_used_by(void *(*body)(void *), void *argument) {
    const uint8_t *bottom = paint_stack();
    body(argument);
    int clean = 0;
    while (clean < DEPTH && bottom[clean] == PAINT &&
           memcmp(bottom + clean, bottom + clean + 1, STEP - 1) == 0)
        clean += STEP;
    return DEPTH - clean;
}

#endif
