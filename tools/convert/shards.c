#include "convert/shards.h"

#include <inttypes.h>
#include <stdlib.h>

#include "convert/visitors.h"
#include "io/output.h"

static json_t *output_metadata(const plan *p, const shard *source) {
    json_t *metadata = json_pack("{ss}", "format", "pt"); /* transformers insists on a format */
    json_object_update(metadata, source->header.metadata);
    json_object_del(metadata, VERSION_KEY);
    json_object_del(metadata, SCHEME_KEY);
    json_object_del(metadata, BLOCK_KEY);
    if (!p->scheme) return metadata;
    block size = p->given->block;
    json_object_set_new(metadata, VERSION_KEY, json_string(FORMAT_VERSION));
    json_object_set_new(metadata, SCHEME_KEY, json_string(p->scheme->name));
    json_object_set_new(metadata, BLOCK_KEY,
                        json_sprintf("%" PRId64 "x%" PRId64, size.rows, size.cols));
    return metadata;
}

static stored add_tensor(shard *target, const char *name, const char *suffix,
                         const dtype *stored_as, const lq_tensor *view) {
    tensor *added = &target->header.tensors[target->header.count++];
    *added = tensor_from_view(new_text("%s%s", name, suffix), stored_as, view);
    return (stored){added, target};
}

/* Adds a weight's tensors to the header, describes them in `result`, and returns their job. */
static job add_weight(const plan *p, const weight *source, shard *target, weight *result) {
    const tensor *data = source->data.tensor;
    lq_tensor view = weight_view(source);
    job work = {.source = source, .other = result, .settings = p->given};
    result->name = source->name;
    if (p->verdicts[source - p->weights.items] == CHOSEN) {
        const scheme *s = p->scheme;
        view.type = s->codes;
        result->data =
            add_tensor(target, source->name, s->codes_suffix, dtype_named(s->codes_dtype), &view);
        result->block = block_within(p->given->block, view.shape[0], view.shape[1]);
        view = lq_matrix(NULL, s->scales, divide_up(view.shape[0], result->block.rows),
                         divide_up(view.shape[1], result->block.cols));
        result->scale =
            add_tensor(target, source->name, s->scales_suffix, dtype_named(s->scales_dtype), &view);
        work.visit = quantise_visitor;
        work.shape = grid_of(data);
        work.unit = result->block;
    } else if (source->scale.tensor) {
        view.type = p->decoded_type;
        result->data = add_tensor(target, source->name, "", dtype_for(view.type), &view);
        work.visit = decode_visitor;
        work.shape = grid_of(data);
    } else {
        result->data = add_tensor(target, data->name, "", data->dtype, &view);
        work.visit = copy_visitor;
        work.shape = grid_of_bytes(data);
    }
    return work;
}

static void record_tensors(written *total, const shard *target) {
    json_t *shard_name = target->name ? json_string(target->name) : json_null();
    for (size_t i = 0; i < target->header.count; i++) {
        const char *name = target->header.tensors[i].name;
        if (json_object_get(total->weight_map, name)) die("two tensors would be named %s", name);
        json_object_set(total->weight_map, name, shard_name);
        total->bytes += target->header.tensors[i].bytes;
    }
    json_decref(shard_name);
    if (json_object_size(total->weight_map) > MAX_MODEL_TENSORS)
        die("the output's tensors would be over the limit of %d in a model", MAX_MODEL_TENSORS);
}

static void record_error(written *total, const job *work) {
    if (work->visit != quantise_visitor) return;
    add_tally(&total->sums, &work->sums);
    if (total->worst && relative_error(&work->sums) <= total->worst_error) return;
    total->worst = work->source;
    total->worst_error = relative_error(&work->sums);
}

static int by_offset(const void *left, const void *right) {
    int64_t a = ((const job *)left)->source->data.tensor->offset;
    int64_t b = ((const job *)right)->source->data.tensor->offset;
    return (a > b) - (a < b);
}

static void write_shard(const plan *p, const shard *source, crew *team, written *total) {
    size_t room = source->header.count, count = 0;
    shard target = {.name = source->name,
                    .header = {allocate(2 * room, sizeof(tensor)), 0, output_metadata(p, source)}};
    weight *results = allocate(room, sizeof(weight));
    job *jobs = allocate(room, sizeof(job));
    for (const weight *w = p->weights.items; w < p->weights.items + p->weights.count; w++) {
        if (w->data.shard != source) continue;
        jobs[count] = add_weight(p, w, &target, &results[count]);
        count++;
    }
    if (count > 0) { /* a shard that held only scales is gone */
        record_tensors(total, &target);
        target.file = output_create(target.name);
        header_write(&target.file, &target.header);
        qsort(jobs, count, sizeof(job), by_offset); /* disks prefer to read in order */
        sweep(team, jobs, count);
        file_finish(&target.file);
    }
    for (size_t i = 0; i < count; i++) record_error(total, &jobs[i]);
    header_free(&target.header);
    free(results);
    free(jobs);
}

written write_shards(const plan *p) {
    crew team = crew_start(&p->given->context, p->model.bytes);
    written total = {.weight_map = json_object(), .threads = team.count};
    for (size_t i = 0; i < p->model.shard_count; i++)
        write_shard(p, &p->model.shards[i], &team, &total);
    crew_finish(&team);
    return total;
}
