/* Python writes Infinity, NaN and integers of any length, which Jansson refuses, and Jansson would
 * respell 1e-05 as 1.0000000000000001e-5. So we put such numbers in quotes before parsing, and take
 * the quotes off after printing. A DEL character after the opening quote marks these strings. */
#include "checkpoints/files/document.h"

#include <stdlib.h>
#include <string.h>

#include "checkpoints/files/text.h"

#define OPENING "\"\x7F" /* a quote and DEL */
#define NUMBER_LETTERS "0123456789+-.eEInfinityNaN"
enum { SAFE_DIGITS = 18 }; /* any integer this long fits in 64 bits */

/* Returns the size of the result, which is only measured if `out` is NULL. The text must be
 * followed by a zero byte. */
static size_t quote_numbers(const char *text, size_t size, char *out) {
    size_t used = 0;
    bool in_string = false;
    for (const char *in = text; in < text + size;) {
        bool number = !in_string && *in && strchr("0123456789-IN", *in);
        size_t length = in_string && *in == '\\' && in[1] ? 2 : 1;
        if (number) length = strspn(in, NUMBER_LETTERS);
        bool quote = number && (length > SAFE_DIGITS || strspn(in, "0123456789-") < length);
        in_string ^= *in == '"';
        if (out) {
            char *start = quote ? stpcpy(out + used, OPENING) : out + used;
            memcpy(start, in, length);
            if (quote) start[length] = '"';
        }
        used += length + (quote ? strlen(OPENING) + 1 : 0);
        in += length;
    }
    return used;
}

/* Returns the text's new size. */
static size_t unquote_numbers(char *text) {
    char *out = text;
    for (const char *in = text; *in;) {
        size_t length = *in == '"' && in[1] == OPENING[1] ? strspn(in + 2, NUMBER_LETTERS) : 0;
        bool quoted = length && in[2 + length] == '"';
        if (!quoted) length = *in == '\\' ? 2 : 1;
        memmove(out, quoted ? in + 2 : in, length);
        in += quoted ? length + 3 : length;
        out += length;
    }
    return out - text;
}

/* The file's text with its numbers quoted, or NULL. */
static char *read_text(const file *source, size_t *size, problem *why) {
    if (!check_not_lfs_pointer(source, why) ||
        !json_check_file(&(json_census){0}, source, source->size, 0, why))
        return NULL;
    char *text = try_allocate(source->size + 1, 1, why), *quoted = NULL;
    if (text && try_read(source, text, source->size, 0, why)) {
        if (starts_with(text, "\xEF\xBB\xBF")) memset(text, ' ', 3); /* a byte order mark */
        *size = quote_numbers(text, source->size, NULL);
        if ((int64_t)*size == source->size) return text;
        quoted = try_allocate(*size, 1, why);
        if (quoted) quote_numbers(text, source->size, quoted);
    }
    free(text);
    return quoted;
}

bool document_visit(const char *path, json_visitor *visit, void *state, problem *why) {
    file source;
    if (!try_open(path, &source, why)) return false;
    size_t size;
    char *text = read_text(&source, &size, why);
    close_input(&source);
    bool valid = text && json_visit_object(text, size, visit, state, why);
    free(text);
    return valid || refuse_in(why, path);
}

json_t *document_load(const char *path, problem *why) {
    json_t *object = json_object();
    if (object ? document_visit(path, json_keep_member, object, why) : refuse_for_memory(why))
        return object;
    json_decref(object);
    return NULL;
}

char *document_text(const json_t *object, size_t *size, problem *why) {
    char *text = json_dumps(object, JSON_INDENT(2) | JSON_ENCODE_ANY);
    if (!text) {
        refuse_for_memory(why);
        return NULL;
    }
    *size = unquote_numbers(text);
    text[(*size)++] = '\n';
    if (json_check_text(&(json_census){0}, text, *size, why)) return text;
    free(text);
    return NULL;
}
