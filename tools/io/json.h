/* JSON through Jansson, within limits that bound its time and memory. */
#ifndef LANEQUANT_JSON_H
#define LANEQUANT_JSON_H

#include <jansson.h>

#include "io/console.h"

enum { MAX_JSON_BYTES = 32 << 20, MAX_JSON_DEPTH = 32, MAX_JSON_VALUES = 500000 };

/* `max_entries` is the limit on tensors. It bounds each object and array, give or take one entry.
 */
bool check_json_limits(const char *text, size_t size, int max_entries, problem *why);
/* The object in the text, or NULL. */
json_t *parse_json_object(const char *text, size_t size, int max_entries, problem *why);
/* Prints a value on one line without a newline, as ASCII, and frees it. */
void print_json(json_t *value);
/* Makes Jansson die when memory runs out, so that building a value can't fail. */
void start_json(void);

#endif
