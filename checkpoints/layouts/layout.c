#include "checkpoints/layouts/layout.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Configs ------------------------------------------------------------------------------- */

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

/* ---- A weight's parts ---------------------------------------------------------------------- */

const stored *find_sibling(const candidate *c, const char *name) {
    if (!ends_with(c->name, "weight")) return NULL;
    return checkpoint_find_joined(c->model, c->name, strlen(c->name) - strlen("weight"), name);
}

const stored *find_suffixed(const candidate *c, const char *suffix) {
    return checkpoint_find_joined(c->model, c->name, strlen(c->name), suffix);
}

const stored *claim(const candidate *c, const stored *part) {
    if (part) c->claimed[part - c->model->by_name] = true;
    return part;
}

bool strip_suffix(candidate *c, const char *suffix) {
    if (!ends_with(c->name, suffix)) return false;
    c->name[strlen(c->name) - strlen(suffix)] = '\0';
    return true;
}

bool refuse_codes(const candidate *c) {
    const tensor *t = c->codes->tensor;
    return refuse(c->why, UNKNOWN_SCHEME "it is %s %s, which the model doesn't declare", t->name,
                  t->dtype->name, format_shape(t->rank, t->shape).text);
}

bool refuse_missing(const candidate *c, const char *part_name) {
    return refuse(c->why, "%s is %s, but its %s is missing%s", c->codes->tensor->name,
                  c->codes->tensor->dtype->name, part_name,
                  c->model->is_folder ? "" : " (if another shard has it, name the folder)");
}

bool check_part(const candidate *c, const stored *part, lq_type type, int rank,
                const int64_t *shape) {
    const tensor *t = part->tensor;
    if ((type == LQ_F32 ? is_float(t->type) : t->dtype == dtype_for(type)) && t->rank == rank &&
        memcmp(t->shape, shape, rank * sizeof *shape) == 0)
        return true;
    return refuse(c->why, "%s is %s %s, but %s needs it to be %s %s", t->name, t->dtype->name,
                  format_shape(t->rank, t->shape).text, c->codes->tensor->name,
                  type == LQ_F32 ? "float" : dtype_for(type)->name, format_shape(rank, shape).text);
}

static bool read_part(const stored *part, void *data, int64_t size, int64_t offset, problem *why) {
    return try_read(&part->shard->file, data, size, part->tensor->offset + offset, why);
}

bool holds_only(const stored *part, unsigned char byte, bool *result, problem *why) {
    unsigned char bytes[16 << 10], differences = 0;
    for (int64_t done = 0; done < part->tensor->bytes && !differences; done += sizeof bytes) {
        int64_t size = least(part->tensor->bytes - done, sizeof bytes);
        if (!read_part(part, bytes, size, done, why)) return false;
        for (int64_t i = 0; i < size; i++) differences |= bytes[i] ^ byte;
    }
    *result = !differences;
    return true;
}

bool take_scale(candidate *c) {
    const char *own_name = c->declared->layout->scale_name;
    const stored *scale = own_name ? find_sibling(c, own_name) : NULL;
    if (!scale) scale = find_suffixed(c, "_scale_inv");
    if (!scale) scale = find_suffixed(c, "_scale");
    c->e->scale = claim(c, scale);
    return scale || refuse_missing(c, "scale");
}

bool take_tensor_scale(candidate *c, const char *suffix, bool divides) {
    const stored *part = claim(c, find_suffixed(c, suffix));
    if (!part) return refuse_missing(c, "global scale");
    const tensor *t = part->tensor;
    float value, bytes;
    if (!check_part(c, part, LQ_F32, t->rank > 0, (int64_t[]){1}) ||
        !read_part(part, &bytes, t->bytes, 0, c->why))
        return false;
    lq_error error;
    if (lq_cast_array(&bytes, t->type, &value, LQ_F32, 1, &error))
        return refuse(c->why, "%s: %s", t->name, error.message);
    c->e->tensor_scale = divides ? 1 / value : value;
    return (isfinite(value) && isfinite(c->e->tensor_scale)) ||
           refuse(c->why, "%s is %g, which gives no finite weights", t->name, value);
}

bool take_channel_scale(candidate *c, const char *name) {
    const stored *part = c->e->channel_scale = claim(c, find_sibling(c, name));
    return !part || check_part(c, part, LQ_F32, 1, &c->e->cols);
}

/* Most checkpoints store an index that only repeats the usual order, and that is not kept. */
bool take_groups(candidate *c, const stored *group_index) {
    enum { PIECE = 4096 };
    encoding *e = c->e;
    if (!claim(c, group_index)) return true;
    if (!check_part(c, group_index, LQ_INT32, 1, &e->cols)) return false;
    int64_t group_count = divide_up(e->cols, e->block.cols), usual = 0, usual_end = e->block.cols;
    bool in_order = true, unset = true, in_range = true;
    for (int64_t first = 0; first < e->cols; first += PIECE) {
        int32_t groups[PIECE];
        int64_t count = least(PIECE, e->cols - first);
        if (!read_part(group_index, groups, 4 * count, 4 * first, c->why)) return false;
        for (int64_t i = 0; i < count; i++) {
            if (first + i == usual_end) usual_end = (++usual + 1) * e->block.cols;
            in_order &= groups[i] == usual;
            unset &= groups[i] == -1;
            in_range &= groups[i] >= 0 && groups[i] < group_count;
        }
    }
    if (!in_order && !unset) e->groups = group_index;
    return in_range || unset ||
           refuse(c->why, "%s names a group that has no scale", group_index->tensor->name);
}

bool recognise_cast(candidate *c) {
    const tensor *t = c->codes->tensor;
    if (t->type != LQ_E4M3 && t->type != LQ_E5M2) return refuse_missing(c, "scale");
    grid shape = grid_of(t);
    encoding *e = c->e;
    e->code_type = t->type;
    e->stacked = t->rank == 3;
    e->matrices = shape.matrices;
    e->rows = shape.rows;
    e->cols = shape.cols;
    e->block = block_within((block){0, 0}, e->rows, e->cols);
    return true;
}
