#include "run/call.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

const lq_tensor *input(const call *c, const char *name) {
    for (size_t i = 0; i < c->in.count; i++)
        if (strcmp(c->in.tensors[i].name, name) == 0) return &c->inputs[i];
    return NULL;
}

const char *attribute(const call *c, const char *name) {
    size_t length = strlen(name);
    for (int i = 0; i < c->attribute_count; i++)
        if (strncmp(c->attributes[i], name, length) == 0 && c->attributes[i][length] == '=')
            return c->attributes[i] + length + 1;
    return NULL;
}

/* The text after an integer that ends at `delimiter`, or NULL if there is no such integer. */
static const char *read_integer(const char *text, char delimiter, int64_t *value) {
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end == text || *end != delimiter || errno ? NULL : end + 1;
}

int64_t integer_attribute(const call *c, const char *name, int64_t fallback) {
    const char *text = attribute(c, name);
    int64_t value = fallback;
    if (text && !read_integer(text, '\0', &value))
        die_of_usage("%s is '%s', not a 64-bit integer", name, text);
    return value;
}

int32_t int32_attribute(const call *c, const char *name, int32_t fallback) {
    int64_t value = integer_attribute(c, name, fallback);
    if (value < INT32_MIN || value > INT32_MAX)
        die_of_usage("%s is %s, which is out of range", name, attribute(c, name));
    return (int32_t)value;
}

void pair_attribute(const call *c, const char *name, int64_t pair[2]) {
    const char *text = attribute(c, name);
    if (!text) return;
    const char *second = read_integer(text, ',', &pair[0]);
    if (!second || !read_integer(second, '\0', &pair[1]))
        die_of_usage("%s is '%s', not two integers such as 3,2", name, text);
}

float real_attribute(const call *c, const char *name, float fallback) {
    const char *text = attribute(c, name);
    if (!text) return fallback;
    char *end;
    float value = strtof(text, &end);
    if (end == text || *end) die_of_usage("%s is '%s', not a number", name, text);
    return value;
}

int choice_attribute(const call *c, const char *name, const char *const *choices, size_t count) {
    const char *text = attribute(c, name);
    if (!text) return -1;
    char listed[64] = "";
    for (size_t i = 0, used = 0; i < count; i++) {
        if (strcmp(text, choices[i]) == 0) return (int)i;
        used += snprintf(listed + used, sizeof listed - used, "%s%s", i ? " or " : "", choices[i]);
    }
    die_of_usage("%s is '%s', not %s", name, text, listed);
}

bool bool_attribute(const call *c, const char *name, bool fallback) {
    static const char *const choices[] = {"false", "true"};
    int choice = choice_attribute(c, name, choices, COUNT(choices));
    return choice < 0 ? fallback : choice;
}

lq_type type_attribute(const call *c, const char *name, lq_type fallback) {
    const char *text = attribute(c, name);
    if (!text) return fallback;
    lq_type type = lq_type_from_name(text);
    if (type == LQ_NO_TYPE) die_of_usage("%s is '%s', which names no type", name, text);
    return type;
}

const lq_tensor *output(call *c, const char *name, lq_type type, const lq_tensor *like) {
    lq_tensor *view = &c->outputs[c->out.count];
    *view = *like;
    view->type = type;
    int64_t bytes = lq_tensor_bytes(view);
    view->data = allocate(bytes < 0 ? 0 : bytes, 1); /* the operator says what is invalid */
    c->out.tensors[c->out.count++] = tensor_from_view(new_text("%s", name), dtype_for(type), view);
    return view;
}

lq_buffer workspace(call *c, size_t size) {
    c->workspace = (lq_buffer){allocate(size, 1), size};
    return c->workspace;
}
