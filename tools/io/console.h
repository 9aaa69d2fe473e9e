/* Printing, and giving up. The command stops at its first error, so most functions return none. */
#ifndef LANEQUANT_CONSOLE_H
#define LANEQUANT_CONSOLE_H

#include <stdbool.h>
#include <stdio.h>

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Prints one line. Control characters, which names in a file may hold, appear as \xNN. */
PRINTF_LIKE(1) void print_line(const char *format, ...);

/* Print a message and exit, from any thread: with status 1, or 2 for a wrong command line. */
PRINTF_LIKE(1) _Noreturn void die(const char *format, ...);
PRINTF_LIKE(1) _Noreturn void die_of_usage(const char *format, ...);
/* Dies with the path and errno's message. */
_Noreturn void die_of_errno(const char *path);
/* Sets the one function that runs after the message, or none. */
void on_death(void (*clean_up)(void));

/* For functions that leave dying to their caller: fills in the error and returns false. */
typedef struct problem {
    char message[1024];
} problem;
PRINTF_LIKE(2) bool refuse(problem *why, const char *format, ...);

/* These die when memory runs out. The caller frees the result. */
void *allocate(size_t count, size_t size);                 /* zeroed */
void *reallocate(void *memory, size_t count, size_t size); /* touches no new page */
PRINTF_LIKE(1) char *new_text(const char *format, ...);

#endif
