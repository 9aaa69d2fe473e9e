#include "io/json.h"

#include <stdlib.h>

/* Jansson takes up to 300 bytes for a value, so they are counted before it sees them. */
bool check_json_limits(const char *text, size_t size, int max_entries, problem *why) {
    if (size > MAX_JSON_BYTES)
        return refuse(why, "the JSON is over the limit of %d MiB", MAX_JSON_BYTES >> 20);
    int depth = 0, values = 0, commas[MAX_JSON_DEPTH + 1] = {0};
    bool in_string = false;
    for (size_t i = 0; i < size; i++) {
        char c = text[i];
        if (c == '"') in_string = !in_string;
        if (in_string) {
            i += c == '\\';
            continue;
        }
        bool opens = c == '[' || c == '{';
        if (depth > 0 && (c == ']' || c == '}')) commas[depth--] = 0;
        if (c == ',' && ++commas[depth] > max_entries)
            return refuse(why, "tensors or other entries are over the limit of %d", max_entries);
        if (opens && ++depth > MAX_JSON_DEPTH)
            return refuse(why, "JSON nesting is over the limit of %d levels", MAX_JSON_DEPTH);
        if ((opens || c == ',') && ++values > MAX_JSON_VALUES)
            return refuse(why, "the JSON is over the limit of %d values", MAX_JSON_VALUES);
    }
    return true;
}

json_t *parse_json_object(const char *text, size_t size, int max_entries, problem *why) {
    if (!check_json_limits(text, size, max_entries, why)) return NULL;
    json_error_t error;
    json_t *value = json_loadb(text, size, JSON_REJECT_DUPLICATES, &error);
    if (json_is_object(value)) return value;
    if (value)
        refuse(why, "the JSON is not an object");
    else
        refuse(why, "invalid JSON at line %d, column %d: %s", error.line, error.column, error.text);
    json_decref(value);
    return NULL;
}

void print_json(json_t *value) {
    if (!value) die("a name is not UTF-8, so JSON can't hold it");
    json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    json_decref(value);
}

static void *allocate_json(size_t size) { return reallocate(NULL, size, 1); }

void start_json(void) { json_set_alloc_funcs(allocate_json, free); }
