/* Small things done to names. */
#ifndef LANEQUANT_TEXT_H
#define LANEQUANT_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);
/* Whether one of the shell patterns, which end with NULL, matches the whole text. */
bool matches_any(const char *text, const char *const *patterns);

typedef struct size_text {
    char text[16];
} size_text;
/* "269.1 MB" */
size_text format_size(int64_t bytes);

#endif
