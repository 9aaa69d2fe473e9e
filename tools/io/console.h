/* Prints results, and ends the command with a message. The command stops at its first error, so
 * most of its functions don't return errors: they die. */
#ifndef LANEQUANT_CONSOLE_H
#define LANEQUANT_CONSOLE_H

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

#include "checkpoints/files/problem.h"

/* Prints one line. Control characters, which names in a file may hold, are spelt out. */
PRINTF_LIKE(1) void print_line(const char *format, ...);
/* Prints a value on one line without a newline, as ASCII, and frees it. */
void print_json(json_t *value);

typedef struct size_text {
    char text[16];
} size_text;
/* "269.1 MB" */
size_text format_size(int64_t bytes);

/* On a clock that never goes back. */
double seconds_now(void);

/* Print a message, remove an unfinished output and exit, from any thread: with status 1, or 2 for a
 * wrong command line. */
PRINTF_LIKE(1) _Noreturn void die(const char *format, ...);
PRINTF_LIKE(1) _Noreturn void die_of_usage(const char *format, ...);
/* Dies with the path and errno's message. */
_Noreturn void die_of_errno(const char *path);
/* Dies with the problem's message unless a step succeeded. */
static inline void require(bool succeeded, const problem *why) {
    if (!succeeded) die("%s", why->message);
}

/* These die when memory runs out. The caller frees the result. */
void *allocate(size_t count, size_t size);                 /* zeroed */
void *reallocate(void *memory, size_t count, size_t size); /* not zeroed; `memory` may be NULL */
PRINTF_LIKE(1) char *new_text(const char *format, ...);

/* Makes the limits on memory, stack and file size end the command as other errors do. */
void prepare_for_limits(void);

#endif
