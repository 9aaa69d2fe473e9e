/* Python writes Infinity, NaN and integers of any length, which Jansson refuses, and Jansson would
 * respell 1e-05 as 1.0000000000000001e-5. So such numbers pass through it as marked strings. */
#include "io/json_file.h"

#include <stdlib.h>
#include <string.h>

#include "io/output.h"
#include "io/text.h"

#define OPENING "\"\x7F"
#define NUMBER_LETTERS "0123456789+-.eEInfinityNaN"

/* Takes text that ends with a zero byte, and updates its size. */
static char *quote_numbers(const char *text, size_t *size) {
    char *quoted = allocate(*size + 1, 3), *out = quoted;
    bool in_string = false;
    for (const char *in = text; in < text + *size;) {
        bool number = !in_string && *in && strchr("0123456789-IN", *in);
        size_t length = number ? strspn(in, NUMBER_LETTERS) : 1U + (in_string && *in == '\\');
        bool quote = number && (length > 18 || strspn(in, "0123456789-") < length);
        in_string ^= *in == '"';
        if (quote) out = stpcpy(out, OPENING);
        memcpy(out, in, length);
        in += length;
        out += length;
        if (quote) *out++ = '"';
    }
    *size = out - quoted;
    return reallocate(quoted, *size, 1);
}

/* Returns the text's new size. */
static int64_t unquote_numbers(char *text) {
    char *out = text;
    for (const char *in = text; *in;) {
        size_t length = starts_with(in, OPENING) ? strspn(in + 2, NUMBER_LETTERS) : 0;
        bool quoted = length && in[2 + length] == '"';
        if (!quoted) length = *in == '\\' ? 2 : 1;
        memmove(out, quoted ? in + 2 : in, length);
        in += quoted ? length + 3 : length;
        out += length;
    }
    return out - text;
}

json_t *load_json(const char *path) {
    file source = file_open(path);
    if (source.size > MAX_JSON_BYTES)
        die("%s is over the limit of %d MiB of JSON", path, MAX_JSON_BYTES >> 20);
    size_t size = source.size;
    char *text = allocate(size + 1, 1);
    file_read(&source, text, source.size, 0);
    file_close(&source);
    if (starts_with(text, LFS_POINTER)) die("%s: " LFS_ADVICE, path);
    if (starts_with(text, "\xEF\xBB\xBF")) memset(text, ' ', 3); /* a byte order mark */

    problem why;
    char *quoted = quote_numbers(text, &size);
    free(text);
    json_t *object = parse_json_object(quoted, size, MAX_MODEL_TENSORS, &why);
    if (!object) die("%s: %s", path, why.message);
    free(quoted);
    return object;
}

void save_json(const char *name, const json_t *object) {
    char *text = json_dumps(object, JSON_INDENT(2));
    int64_t size = unquote_numbers(text);
    text[size++] = '\n';
    problem why;
    if (!check_json_limits(text, size, MAX_MODEL_TENSORS, &why))
        die("the output's %s: %s", name, why.message);
    file target = output_create(name);
    file_write(&target, text, size, 0);
    file_finish(&target);
    free(text);
}
