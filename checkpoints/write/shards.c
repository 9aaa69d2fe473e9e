#include "checkpoints/write/shards.h"

#include <inttypes.h>
#include <stdlib.h>

#include "checkpoints/decode/reorder.h"
#include "checkpoints/stale.h"
#include "checkpoints/write/configs.h"
#include "checkpoints/write/encode.h"

/* ---- A shard's header ---------------------------------------------------------------------- */

/* How many tensors an entry adds to the output. nvfp4 has a global scale and int4 a shape, beside
 * the codes and scales. */
static size_t tensors_of(const plan *p, const entry *e) {
    if (e->verdict != CHOSEN) return !continues_stack(e);
    return has_tensor_scale(p->scheme) || p->scheme->codes == LQ_INT4 ? 3 : 2;
}

bool check_tensor_count(const plan *p, problem *why) {
    size_t count = 0;
    for (const entry *e = p->entries; e < p->entries + p->count; e++) count += tensors_of(p, e);
    return count <= MAX_TENSORS ||
           refuse(why, "the output's %zu tensors would be over the limit of %d", count,
                  MAX_TENSORS);
}

static bool add_metadata(const plan *p, json_t *metadata, json_t *inputs, problem *why) {
    /* transformers insists on a format. */
    if (!try_set(metadata, "format", json_string("pt"), why) ||
        (inputs && json_object_update(metadata, inputs)))
        return refuse_for_memory(why);
    clean_metadata(metadata);
    return !p->scheme ||
           (try_set(metadata, VERSION_KEY, json_string(FORMAT_VERSION), why) &&
            try_set(metadata, SCHEME_KEY, json_string(p->scheme->name), why) &&
            try_set(metadata, BLOCK_KEY,
                    json_sprintf("%" PRId64 "x%" PRId64, p->block.rows, p->block.cols), why));
}

lq_weight parts_for(const plan *p, const entry *e, const lq_tensor *x) {
    /* Without a config to give the model's type, a float weight's own type stands for it. */
    bool is_own = !p->model->config && !e->source->coded;
    return weight_for(p->scheme, p->block, x,
                      is_own ? e->source->data.tensor->type : p->float_type);
}

/* The name is NULL if memory runs out. */
static stored add_tensor(shard *out, const char *name, const char *suffix, const dtype *stored_as,
                         lq_tensor view) {
    tensor *added = &out->header.tensors[out->header.count++];
    problem ignored;
    *added = tensor_from_view(try_text(&ignored, "%s%s", name, suffix), stored_as, &view);
    return (stored){added, out};
}

static void add_quantised(target *t, shard *out) {
    const scheme *s = t->plan->scheme;
    const char *name = t->entry->name;
    lq_tensor view = entry_view(t->entry);
    lq_weight w = parts_for(t->plan, t->entry, &view);

    const dtype *items = dtype_named(s->codes_dtype);
    if (is_four_bit(s)) w.codes.type = items->type;
    w.codes.shape[view.rank - 1] /= codes_per_item(s);
    t->data = add_tensor(out, name, is_four_bit(s) ? "_packed" : "", items, w.codes);
    items = w.scale.type == LQ_E8M0 ? dtype_named("U8") : dtype_for(w.scale.type);
    t->scale = add_tensor(out, name, s->format ? "_scale" : "_scale_inv", items, w.scale);
    if (has_tensor_scale(s))
        add_tensor(out, name, "_global_scale", dtype_for(LQ_F32), w.tensor_scale);
    if (s->codes == LQ_INT4)
        add_tensor(out, name, "_shape", dtype_for(LQ_INT64), lq_vector(NULL, LQ_INT64, view.rank));
}

static void add_target(target *t, shard *out) {
    const entry *e = t->entry;
    lq_tensor view = entry_view(e);
    if (e->source->coded) view.type = t->plan->float_type;
    if (e->verdict == CHOSEN)
        add_quantised(t, out);
    else if (continues_stack(e)) /* a stack's entries are consecutive, and share one tensor */
        t->data = t[-1].data;
    else
        t->data = add_tensor(
            out, e->name, "",
            e->source->coded ? dtype_for(view.type) : e->source->data.tensor->dtype, view);
}

/* ---- A shard's data ------------------------------------------------------------------------ */

bool try_write_tile(const stored *into, grid shape, tile part, const void *data, problem *why) {
    runs r = locate_tile(into->tensor, shape, part);
    for (int64_t i = 0; i < r.count; i++)
        if (!try_write(&into->shard->file, (const char *)data + i * r.bytes, r.bytes,
                       r.offset + i * r.stride, why))
            return false;
    return true;
}

bool write_codes(const target *t, tile part, const lq_weight *w, problem *why) {
    /* compressed-tensors stores code + 8, which differs from two's complement in the top bit. */
    if (w->codes.type == LQ_INT4) flip_signs(w->codes.data, lq_tensor_bytes(&w->codes), 4);
    lq_tensor view = entry_view(t->entry);
    view.type = w->codes.type;
    grid codes = grid_of_view(&view);
    block size = block_within(t->plan->block, codes.rows, codes.cols);
    return try_write_tile(&t->data, codes, part, w->codes.data, why) &&
           try_write_tile(&t->scale, scale_grid(codes, size, w->scale.type), scale_tile(part, size),
                          w->scale.data, why);
}

/* Writes nvfp4's global scale or int4's shape. That tensor follows the scales in the header. */
static bool write_third_tensor(const target *t, problem *why) {
    if (tensors_of(t->plan, t->entry) < 3) return true;
    const tensor *third = t->scale.tensor + 1;
    lq_tensor view = entry_view(t->entry);
    float divisor = third->type == LQ_F32 ? 1 / t->entry->tensor_scale : 0;
    const void *data = third->type == LQ_F32 ? (const void *)&divisor : view.shape;
    return try_write(&t->scale.shard->file, data, third->bytes, third->offset, why);
}

/* ---- All shards ---------------------------------------------------------------------------- */

typedef struct writing {
    const output *out;
    shard_filler *fill;
    void *state;
    json_t *weight_map;
    int64_t bytes;
} writing;

static bool record_tensors(writing *w, const shard *out, problem *why) {
    json_t *shard_name = out->name ? json_string(out->name) : json_null();
    bool valid = true;
    for (size_t i = 0; valid && i < out->header.count; i++) {
        const tensor *t = &out->header.tensors[i];
        if (t->name && json_object_get(w->weight_map, t->name))
            valid = refuse(why, "two tensors would be named %s", t->name);
        else
            valid = try_set(w->weight_map, t->name, json_incref(shard_name), why);
        w->bytes += t->bytes;
    }
    json_decref(shard_name);
    return valid;
}

static bool write_shard(writing *w, const shard *home, target *targets, size_t count,
                        problem *why) {
    const plan *p = targets->plan;
    size_t room = 0;
    for (size_t i = 0; i < count; i++) room += tensors_of(p, targets[i].entry);
    shard out = {.name = home->name,
                 .header = {try_allocate(room, sizeof(tensor), why), 0, json_object()}};
    bool valid =
        out.header.tensors && add_metadata(p, out.header.metadata, home->header.metadata, why);
    for (size_t i = 0; valid && i < count; i++) add_target(&targets[i], &out);
    valid = valid && record_tensors(w, &out, why) &&
            output_create(w->out, text_of("%s%s", p->folder, out.name ? out.name : "").text,
                          &out.file, why) &&
            header_write(&out.file, &out.header, why) && w->fill(w->state, targets, count, why);
    for (size_t i = 0; valid && i < count; i++) valid = write_third_tensor(&targets[i], why);
    header_free(&out.header);
    return finish_file(&out.file, valid, why);
}

/* Until a target has its own tensors, its `data` has only the input's shard that it goes with. */
static int by_home(const void *left, const void *right) {
    const target *a = left, *b = right;
    if (a->data.shard != b->data.shard) return a->data.shard > b->data.shard ? 1 : -1;
    return (a->entry > b->entry) - (a->entry < b->entry);
}

bool write_model(plan *p, const output *out, shard_filler *fill, void *state, problem *why) {
    target *all = try_allocate(p->count, sizeof(target), why);
    if (!all) return false;
    for (size_t i = 0; i < p->count; i++) {
        entry *e = &p->entries[i];
        all[i] = (target){.plan = p, .entry = e};
        all[i].data.shard = continues_stack(e) ? all[i - 1].data.shard : e->source->data.shard;
    }
    qsort(all, p->count, sizeof(target), by_home);

    /* A shard that held only scales has no entry, so it is gone. */
    writing w = {out, fill, state, json_object(), 0};
    bool valid = write_configs(p, out, why);
    for (size_t first = 0, end = 0; valid && first < p->count; first = end) {
        const shard *home = all[first].data.shard;
        while (end < p->count && all[end].data.shard == home) end++;
        valid = write_shard(&w, home, all + first, end - first, why);
    }
    valid = valid && (!p->model->index || write_index(p, out, w.weight_map, w.bytes, why));
    p->bytes_written = w.bytes;
    json_decref(w.weight_map);
    free(all);
    return valid;
}
