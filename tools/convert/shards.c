#include "convert/shards.h"

#include <inttypes.h>
#include <stdlib.h>

#include "checkpoints/stale.h"
#include "convert/configs.h"
#include "convert/encode.h"
#include "convert/global_scales.h"
#include "convert/visitors.h"
#include "io/console.h"
#include "io/output.h"

/* With a global scale of 1, NVFP4 loses accuracy on tiny weights. We refuse a relative error over
 * this, which is well above even MXFP4's usual 0.11. */
static const double most_expert_error = 0.15;

/* ---- A shard's header ---------------------------------------------------------------------- */

/* How many tensors an entry adds to the output. nvfp4 has a global scale and int4 a shape, beside
 * the codes and scales. */
static size_t tensors_of(const plan *p, const entry *e) {
    if (e->verdict != CHOSEN) return !continues_stack(e);
    return has_global_scale(p->scheme) || p->scheme->codes == LQ_INT4 ? 3 : 2;
}

void check_tensor_count(const plan *p) {
    size_t count = 0;
    for (const entry *e = p->entries; e < p->entries + p->count; e++) count += tensors_of(p, e);
    if (count > MAX_TENSORS)
        die("the output's %zu tensors would be over the limit of %d", count, MAX_TENSORS);
}

static json_t *output_metadata(const plan *p, const shard *source) {
    json_t *metadata = json_pack("{ss}", "format", "pt"); /* transformers insists on a format */
    json_object_update(metadata, source->header.metadata);
    clean_metadata(metadata);
    if (!p->scheme) return metadata;
    json_object_set_new(metadata, VERSION_KEY, json_string(FORMAT_VERSION));
    json_object_set_new(metadata, SCHEME_KEY, json_string(p->scheme->name));
    json_object_set_new(metadata, BLOCK_KEY,
                        json_sprintf("%" PRId64 "x%" PRId64, p->block.rows, p->block.cols));
    return metadata;
}

static stored add_tensor(shard *out, const char *name, const char *suffix, const dtype *stored_as,
                         lq_tensor view) {
    tensor *added = &out->header.tensors[out->header.count++];
    *added = tensor_from_view(new_text("%s%s", name, suffix), stored_as, &view);
    return (stored){added, out};
}

static void add_quantised(target *t, shard *out) {
    const scheme *s = t->plan->scheme;
    const char *name = t->entry->name;
    lq_tensor view = entry_view(t->entry), codes = view, scales = view;
    int last = view.rank - 1;

    const dtype *items = dtype_named(s->codes_dtype);
    codes.type = is_four_bit(s) ? items->type : s->codes;
    codes.shape[last] /= codes_per_item(s);
    t->data = add_tensor(out, name, is_four_bit(s) ? "_packed" : "", items, codes);

    block size = block_within(t->plan->block, view.shape[last - 1], view.shape[last]);
    scales.type = scale_type(t->plan, t->entry);
    scales.shape[last - 1] = divide_up(view.shape[last - 1], size.rows);
    scales.shape[last] = divide_up(view.shape[last], size.cols);
    items = scales.type == LQ_E8M0 ? dtype_named("U8") : dtype_for(scales.type);
    const char *suffix = s->style == COMPRESSED_TENSORS ? "_scale" : "_scale_inv";
    t->scale = add_tensor(out, name, suffix, items, scales);

    if (has_global_scale(s))
        add_tensor(out, name, "_global_scale", dtype_for(LQ_F32), lq_vector(NULL, LQ_F32, 1));
    if (s->codes == LQ_INT4)
        add_tensor(out, name, "_shape", dtype_for(LQ_INT64), lq_vector(NULL, LQ_INT64, 2));
}

/* Adds an entry's tensors to the header, and says how to fill them. */
static visitor *add_entry(target *t, shard *out) {
    const entry *e = t->entry;
    lq_tensor view = entry_view(e);
    if (e->verdict == CHOSEN) {
        add_quantised(t, out);
        return quantise_visitor;
    }
    if (!e->source->coded && !e->slice) {
        t->data = add_tensor(out, e->name, "", e->source->data.tensor->dtype, view);
        return copy_visitor;
    }
    if (e->source->coded) view.type = t->plan->float_type;
    /* A stack's entries are consecutive, and all write to the tensor that the first one added. */
    t->data =
        continues_stack(e) ? t[-1].data : add_tensor(out, e->name, "", dtype_for(view.type), view);
    return decode_visitor;
}

/* ---- A shard's data ------------------------------------------------------------------------ */

/* Writes nvfp4's global scale or int4's shape. That tensor follows the scales in the header. */
static void write_third_tensor(const target *t) {
    if (tensors_of(t->plan, t->entry) < 3) return;
    const tensor *third = t->scale.tensor + 1;
    lq_tensor view = entry_view(t->entry);
    const void *data = third->type == LQ_F32 ? (const void *)&t->entry->global_scale : view.shape;
    file_write(&t->scale.shard->file, data, third->bytes, third->offset);
}

static void record_tensors(written *total, json_t *weight_map, const shard *out) {
    json_t *shard_name = out->name ? json_string(out->name) : json_null();
    for (const tensor *t = out->header.tensors; t < out->header.tensors + out->header.count; t++) {
        if (json_object_get(weight_map, t->name)) die("two tensors would be named %s", t->name);
        json_object_set(weight_map, t->name, shard_name);
        total->bytes += t->bytes;
    }
    json_decref(shard_name);
}

static void record_error(written *total, const job *work) {
    if (work->visit != quantise_visitor) return;
    const target *t = work->settings;
    double error = relative_error(&work->sums);
    if (has_global_scale(t->plan->scheme) && needs_unit_global_scale(t->plan, t->entry) &&
        error > most_expert_error)
        die("%s would have an error of %.0f%%: transformers needs experts' global scales to be 1, "
            "and these values are too small for that; --scheme int4 has no such limit",
            t->entry->name, 100 * error);
    add_tally(&total->sums, &work->sums);
    if (total->worst && error <= total->worst_error) return;
    total->worst = t->entry;
    total->worst_error = error;
}

static int by_offset(const void *left, const void *right) {
    const job *a = left, *b = right;
    int64_t gap = a->source->data.tensor->offset - b->source->data.tensor->offset;
    return gap ? (gap > 0) - (gap < 0) : (a->settings > b->settings) - (a->settings < b->settings);
}

/* An entry, and the input's shard that it goes with. */
typedef struct placed {
    const shard *home;
    entry *entry;
} placed;

static void write_shard(const plan *p, const placed *members, size_t count, crew *team,
                        json_t *weight_map, written *total) {
    size_t room = 0;
    for (size_t i = 0; i < count; i++) room += tensors_of(p, members[i].entry);
    shard out = {.name = members->home->name,
                 .header = {allocate(room, sizeof(tensor)), 0, output_metadata(p, members->home)}};
    target *targets = allocate(count, sizeof(target));
    job *jobs = allocate(count, sizeof(job));
    for (size_t i = 0; i < count; i++) {
        targets[i] = (target){.plan = p, .entry = members[i].entry};
        jobs[i] = job_for(&targets[i], add_entry(&targets[i], &out), team);
    }
    record_tensors(total, weight_map, &out);

    char *name = out.name ? new_text("%s%s", p->folder, out.name) : NULL;
    out.file = output_create(name);
    header_write(&out.file, &out.header);
    qsort(jobs, count, sizeof(job), by_offset); /* disks prefer to read in order */
    sweep(team, jobs, count);
    for (size_t i = 0; i < count; i++) {
        write_third_tensor(&targets[i]);
        record_error(total, &jobs[i]);
    }
    file_finish(&out.file);

    header_free(&out.header);
    free(name);
    free(targets);
    free(jobs);
}

/* ---- All shards ---------------------------------------------------------------------------- */

static int by_home(const void *left, const void *right) {
    const placed *a = left, *b = right;
    if (a->home != b->home) return a->home > b->home ? 1 : -1;
    return (a->entry > b->entry) - (a->entry < b->entry);
}

written write_shards(const plan *p, crew *team) {
    placed *order = allocate(p->count, sizeof(placed));
    for (size_t i = 0; i < p->count; i++) {
        entry *e = &p->entries[i];
        order[i] = (placed){continues_stack(e) ? order[i - 1].home : e->source->data.shard, e};
    }
    qsort(order, p->count, sizeof(placed), by_home);

    /* A shard that held only scales has no entry, so it is gone. */
    written total = {0};
    json_t *weight_map = json_object();
    for (size_t first = 0, end = 0; first < p->count; first = end) {
        while (end < p->count && order[end].home == order[first].home) end++;
        write_shard(p, order + first, end - first, team, weight_map, &total);
    }
    if (p->model->index) write_index(p, weight_map, total.bytes);
    json_decref(weight_map);
    free(order);
    return total;
}
