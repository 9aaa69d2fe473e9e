#include "checkpoints/files/json.h"

/* ---- Limits -------------------------------------------------------------------------------- */

static bool check_size(int64_t bytes, problem *why) {
    return bytes <= MAX_JSON_BYTES ||
           refuse(why, "the JSON is over the limit of %d MiB", MAX_JSON_BYTES >> 20);
}

static bool count_value(json_census *seen, problem *why) {
    return ++seen->values <= MAX_JSON_VALUES ||
           refuse(why, "the JSON is over the limit of %d values", MAX_JSON_VALUES);
}

static bool count_opening(json_census *seen, problem *why) {
    if (seen->depth == MAX_JSON_DEPTH)
        return refuse(why, "JSON nesting is over the limit of %d levels", MAX_JSON_DEPTH);
    seen->commas[++seen->depth] = 0;
    return count_value(seen, why);
}

static bool count_comma(json_census *seen, problem *why) {
    /* Only one of a header's members is in memory at a time, so the count of values starts again
     * for each. A header may also have one more member than the limit, for its metadata. */
    bool between_tensors = seen->is_header && seen->depth == 1;
    if (between_tensors) seen->values = 0;
    if (++seen->commas[seen->depth] >= MAX_TENSORS + between_tensors)
        return refuse(why, "tensors or other entries are over the limit of %d", MAX_TENSORS);
    return count_value(seen, why);
}

bool json_check_text(json_census *seen, const char *text, size_t size, problem *why) {
    if (!check_size(seen->bytes += (int64_t)size, why)) return false;
    bool in_string = seen->in_string;
    size_t i = seen->escaped ? 1 : 0;
    for (; i < size; i++) {
        char c = text[i];
        if (c == '"') {
            in_string = !in_string;
        } else if (in_string) {
            if (c == '\\') i++;
        } else if (c == ',') {
            if (!count_comma(seen, why)) return false;
        } else if (c == '[' || c == '{') {
            if (!count_opening(seen, why)) return false;
        } else if ((c == ']' || c == '}') && seen->depth > 0) {
            seen->depth--;
        }
    }
    seen->in_string = in_string;
    seen->escaped = i > size;
    return true;
}

bool json_check_file(json_census *seen, const file *source, int64_t size, int64_t offset,
                     problem *why) {
    enum { PIECE = 16 << 10 };
    char text[PIECE];
    if (!check_size(size, why)) return false;
    for (int64_t done = 0; done < size; done += PIECE) {
        int64_t length = size - done < PIECE ? size - done : PIECE;
        if (!try_read(source, text, length, offset + done, why) ||
            !json_check_text(seen, text, length, why))
            return false;
    }
    return true;
}

/* ---- Parsing ------------------------------------------------------------------------------- */

static bool refuse_syntax(const json_cursor *cursor, const char *fault, problem *why) {
    size_t line = 1, line_start = 0;
    for (size_t i = 0; i < cursor->position; i++) {
        if (cursor->text[i] != '\n') continue;
        line++;
        line_start = i + 1;
    }
    return refuse(why, "invalid JSON at line %zu, column %zu: %s", line,
                  cursor->position - line_start + 1, fault);
}

/* Skips white space, and returns the next character, or -1 at the end. */
static int peek(json_cursor *cursor) {
    for (; cursor->position < cursor->size; cursor->position++) {
        unsigned char c = cursor->text[cursor->position];
        if (c != ' ' && c != '\t' && c != '\r' && c != '\n') return c;
    }
    return -1;
}

static bool take(json_cursor *cursor, char wanted) {
    bool found = peek(cursor) == wanted;
    cursor->position += found;
    return found;
}

json_t *json_take_value(json_cursor *cursor, problem *why) {
    json_error_t error;
    json_t *value =
        json_loadb(cursor->text + cursor->position, cursor->size - cursor->position,
                   JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &error);
    cursor->position += error.position;
    if (!value && *error.text) refuse_syntax(cursor, error.text, why);
    if (!value && !*error.text) refuse_for_memory(why);
    return value;
}

static bool take_member(json_cursor *cursor, json_visitor *visit, void *state, problem *why) {
    if (peek(cursor) != '"') return refuse_syntax(cursor, "a name in quotes was expected", why);
    json_t *key = json_take_value(cursor, why);
    bool valid = key && (take(cursor, ':') || refuse_syntax(cursor, "':' was expected", why)) &&
                 visit(state, json_string_value(key), cursor, why);
    json_decref(key);
    return valid;
}

bool json_take_members(json_cursor *cursor, json_visitor *visit, void *state, problem *why) {
    if (!take(cursor, '{')) return refuse_syntax(cursor, "an object was expected", why);
    if (take(cursor, '}')) return true;
    do {
        if (!take_member(cursor, visit, state, why)) return false;
    } while (take(cursor, ','));
    return take(cursor, '}') || refuse_syntax(cursor, "',' or '}' was expected", why);
}

bool json_visit_object(const char *text, size_t size, json_visitor *visit, void *state,
                       problem *why) {
    json_cursor cursor = {text, size, 0};
    return json_take_members(&cursor, visit, state, why) &&
           (peek(&cursor) < 0 || refuse_syntax(&cursor, "there is more after the object", why));
}

bool json_keep_member(void *object, const char *key, json_cursor *cursor, problem *why) {
    if (json_object_get(object, key)) return refuse(why, "the key '%s' is a duplicate", key);
    json_t *value = json_take_value(cursor, why);
    return value && (json_object_set_new(object, key, value) == 0 || refuse_for_memory(why));
}

json_t *json_parse_object(const char *text, size_t size, problem *why) {
    json_t *object = json_object();
    if ((object || refuse_for_memory(why)) && json_check_text(&(json_census){0}, text, size, why) &&
        json_visit_object(text, size, json_keep_member, object, why))
        return object;
    json_decref(object);
    return NULL;
}

json_t *json_member(const json_t *object, const char *key) {
    json_t *member = json_object_get(object, key);
    return json_is_null(member) ? NULL : member;
}

const char *json_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

bool set_add(json_t *set, const char *name) {
    return json_object_set_new_nocheck(set, name, json_null()) == 0;
}
