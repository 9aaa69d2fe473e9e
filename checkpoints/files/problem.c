#include "checkpoints/files/problem.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void describe_problem(problem *why, const char *format, ...) {
    problem fresh = {0}; /* the values may point into the old message */
    va_list values;
    va_start(values, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, values);
    va_end(values);
    *why = fresh;
}

bool refuse_for_errno(problem *why, const char *path) {
    int number = errno;
    describe_problem(why, "%s: %s", path, strerror(number));
    why->error_number = number;
    return false;
}

bool refuse_for_memory(problem *why) {
    *why = (problem){"out of memory", ENOMEM};
    return false;
}

bool refuse_in(problem *why, const char *place) {
    if (!why->error_number) describe_problem(why, "%s: %s", place, why->message);
    return false;
}

void *try_allocate(size_t count, size_t size, problem *why) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) refuse_for_memory(why);
    return memory;
}

char *try_text(problem *why, const char *format, ...) {
    char *text;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    if (length >= 0) return text;
    refuse_for_memory(why);
    return NULL;
}
