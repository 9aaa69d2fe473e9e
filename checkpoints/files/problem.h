/* How the reader fails. It never prints or exits: a function returns false or NULL, and leaves a
 * message for its caller. */
#ifndef LANEQUANT_PROBLEM_H
#define LANEQUANT_PROBLEM_H

#include <stdbool.h>
#include <stddef.h>

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

typedef struct problem {
    char message[2048]; /* may quote names from a file, control characters included */
    int error_number;   /* errno if the system failed, or 0 if the input is at fault */
} problem;

PRINTF_LIKE(2) void describe_problem(problem *why, const char *format, ...);
/* Fills in the problem and gives false. As a macro, it lets analysers see that result. */
#define refuse(...) (describe_problem(__VA_ARGS__), false)

/* These fill in the problem and return false too. */
bool refuse_for_errno(problem *why, const char *path);
bool refuse_for_memory(problem *why);
/* Puts "PLACE: " before the message, unless it is the system's, which names its own file. */
bool refuse_in(problem *why, const char *place);

/* These return NULL when memory runs out. The caller frees the result. */
void *try_allocate(size_t count, size_t size, problem *why); /* zeroed */
PRINTF_LIKE(2) char *try_text(problem *why, const char *format, ...);

#endif
