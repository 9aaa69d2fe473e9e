/* Finds and checks the tensors that make up one weight. */
#include <math.h>
#include <string.h>

#include "checkpoints/layouts/layout.h"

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

bool holds_only(const stored *part, unsigned char byte, bool *result, problem *why) {
    unsigned char bytes[16 << 10], differences = 0;
    for (int64_t done = 0; done < part->tensor->bytes && !differences; done += sizeof bytes) {
        int64_t size = least(part->tensor->bytes - done, sizeof bytes);
        if (!try_read_stored(part, bytes, size, done, why)) return false;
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
    float value, as_stored; /* the second may hold an f16 or bf16 */
    if (!check_part(c, part, LQ_F32, t->rank > 0, (int64_t[]){1}) ||
        !try_read_stored(part, &as_stored, t->bytes, 0, c->why))
        return false;
    lq_error error;
    if (lq_cast_array(&as_stored, t->type, &value, LQ_F32, 1, &error))
        return refuse(c->why, "%s: %s", t->name, error.message);
    c->e->tensor_scale = divides ? 1 / value : value;
    return (isfinite(value) && isfinite(c->e->tensor_scale)) ||
           refuse(c->why, "%s is %g, which gives no finite weights", t->name, value);
}

bool take_channel_scale(candidate *c, const char *name) {
    const stored *part = c->e->channel_scale = claim(c, find_sibling(c, name));
    return !part || check_part(c, part, LQ_F32, 1, &c->e->cols);
}

/* Most checkpoints' g_idx only repeats the usual order, or is unset (all -1). Neither is kept. */
bool take_groups(candidate *c, const stored *group_index) {
    enum { PIECE = 4096 };
    encoding *e = c->e;
    if (!claim(c, group_index)) return true;
    if (!check_part(c, group_index, LQ_INT32, 1, &e->cols)) return false;
    int64_t group_count = grid_of_scales(e).cols;
    int64_t usual = 0, usual_end = e->block.cols; /* a column's usual group, and where that ends */
    bool in_order = true, unset = true, in_range = true;
    for (int64_t first = 0; first < e->cols; first += PIECE) {
        int32_t groups[PIECE];
        int64_t count = least(PIECE, e->cols - first);
        if (!try_read_stored(group_index, groups, 4 * count, 4 * first, c->why)) return false;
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
