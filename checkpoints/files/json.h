/* JSON through Jansson, within limits that bound its time and memory.
 *
 * Jansson takes about a kilobyte for each tensor of a header, so a large object is never built
 * whole: a `json_cursor` hands out its members one at a time. */
#ifndef LANEQUANT_JSON_H
#define LANEQUANT_JSON_H

#include <jansson.h>

#include "checkpoints/files/file.h"

enum {
    MAX_TENSORS = 2000000, /* in a file or a model; also bounds any object's or array's entries */
    MAX_JSON_BYTES = 256 << 20,
    MAX_JSON_DEPTH = 32,
    MAX_JSON_VALUES = 4000000 /* in a document, or in one member of a header */
};

/* Counts a text's values without parsing it, so that input past a limit is refused quickly. Start
 * from zero, and set `is_header` for the header of a safetensors file. */
typedef struct json_census {
    bool is_header;
    bool in_string, escaped; /* whether the last piece ended in a string, and after a backslash */
    int depth, values;
    int commas[MAX_JSON_DEPTH + 1]; /* in each open container; the outermost is at index 1 */
    int64_t bytes;
} json_census;

/* Checks the next piece of a text against the limits. */
bool json_check_text(json_census *seen, const char *text, size_t size, problem *why);
/* The same for part of a file, which is read in small pieces. */
bool json_check_file(json_census *seen, const file *source, int64_t size, int64_t offset,
                     problem *why);

typedef struct json_cursor {
    const char *text;
    size_t size, position;
} json_cursor;

/* Takes the value at the cursor, or returns NULL. */
json_t *json_take_value(json_cursor *cursor, problem *why);
/* Is called for each member of an object, and must take that member's value from the cursor. */
typedef bool json_visitor(void *state, const char *key, json_cursor *cursor, problem *why);
/* Takes the object at the cursor, member by member. */
bool json_take_members(json_cursor *cursor, json_visitor *visit, void *state, problem *why);
/* The same for the one object that a whole text holds. */
bool json_visit_object(const char *text, size_t size, json_visitor *visit, void *state,
                       problem *why);
/* A visitor that adds the member to `object`. */
bool json_keep_member(void *object, const char *key, json_cursor *cursor, problem *why);
/* Checks the limits and builds the whole object, or returns NULL. */
json_t *json_parse_object(const char *text, size_t size, problem *why);

/* The member, or NULL if it is absent or null. */
json_t *json_member(const json_t *object, const char *key);
/* The member's text, or "" if it is no string. */
const char *json_text(const json_t *object, const char *key);

/* An object also serves as a set of names, which keeps their order. This adds a name to one, or
 * returns false if memory runs out. The name need not be UTF-8. */
bool set_add(json_t *set, const char *name);

#endif
