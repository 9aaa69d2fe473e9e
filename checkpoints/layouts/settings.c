/* Reads the settings in a quantiser's config. */
#include <ctype.h>
#include <stdlib.h>

#include "checkpoints/layouts/layout.h"

static bool same_format(format a, format b) {
    return a.block.rows == b.block.rows && a.block.cols == b.block.cols && a.codes == b.codes &&
           a.scales == b.scales && a.packing == b.packing && a.scale_order == b.scale_order &&
           a.asymmetric == b.asymmetric;
}

bool add_format(declaration *d, format added, problem *why) {
    for (size_t i = 0; i < d->format_count; i++)
        if (same_format(d->formats[i], added)) return true;
    if (d->format_count == MAX_FORMATS)
        return refuse(why, "its formats are over the limit of %d", MAX_FORMATS);
    d->formats[d->format_count++] = added;
    return true;
}

int64_t side_from(const json_t *number) {
    return json_integer_value(number) > 0 ? json_integer_value(number) : -1;
}

block block_from(const json_t *pair) {
    if (json_array_size(pair) != 2) return (block){-1, -1};
    return (block){side_from(json_array_get(pair, 0)), side_from(json_array_get(pair, 1))};
}

bool refuse_setting(const json_t *object, const char *key, problem *why) {
    const json_t *value = json_member(object, key);
    size_t size;
    char *text = value ? document_text(value, &size, why) : NULL;
    /* A number such as 128.0 or "128" would look right in the message. */
    bool is_misspelt =
        text && !json_is_integer(value) && isdigit((unsigned char)text[*text == '"']);
    if (text)
        describe_problem(why, "%s is %.*s%s", key, (int)least((int64_t)size - 1, 200), text,
                         is_misspelt ? ", which is not a plain integer" : "");
    else
        describe_problem(why, "%s is missing", key);
    free(text);
    return false;
}

bool check_setting(const json_t *object, const char *key, const char *const *known, problem *why) {
    return !json_member(object, key) || is_listed(json_text(object, key), known) ||
           refuse_setting(object, key, why);
}
