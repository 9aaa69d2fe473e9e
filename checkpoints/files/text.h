/* Compares names and takes them apart. */
#ifndef LANEQUANT_TEXT_H
#define LANEQUANT_TEXT_H

#include <stdbool.h>

bool same_text(const char *a, const char *b);
bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);

/* A list of texts, which ends with NULL. */
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
bool is_listed(const char *text, const char *const *list);
/* Whether one of the shell patterns, which end with NULL, matches the whole text. */
bool matches_any(const char *text, const char *const *patterns);
/* "weight" of "mlp.up_proj.weight". */
const char *last_part(const char *name);
/* "config.json" of "model/config.json". */
const char *file_name(const char *path);

#endif
