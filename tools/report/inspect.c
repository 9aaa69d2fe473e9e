/* lanequant inspect IN */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "io/text.h"
#include "stream/sweep.h"

static void count_visitor(const worker *self, const job *work, tile part, tally *sums) {
    read_tile(&work->source->data, work->shape, part, self->values);
    lq_tensor values = lq_vector(self->values, work->source->data.tensor->type, part.cols);
    count_nonfinite(sums, &self->context, &values);
}

/* The library has no cast from f64. Its job counts bytes, since a buffer holds half as many. */
static void count_f64_visitor(const worker *self, const job *work, tile part, tally *sums) {
    read_tile(&work->source->data, work->shape, part, self->values);
    const double *values = self->values;
    for (int64_t i = 0; i < part.cols / 8; i++) {
        sums->nans += isnan(values[i]) != 0;
        sums->infinities += isinf(values[i]) != 0;
    }
}

/* A tensor of a type without NaN gets an empty job. */
static job counting_job(const weight *raw) {
    const tensor *t = raw->data.tensor;
    if (t->type == LQ_F64)
        return (job){count_f64_visitor, raw, .shape = grid_of_bytes(t), .unit = {1, 8}};
    bool has_nan = is_float(t->type) || (lq_type_bits(t->type) == 8 && t->type != LQ_INT8);
    int bits = t->dtype->bits;
    return (job){count_visitor, raw, .shape = {1, 1, has_nan ? t->bytes * 8 / bits : 0, bits}};
}

static const char *scheme_of(const weight *w) {
    lq_type codes = w->data.tensor->type;
    bool mx = w->scale.tensor->type == LQ_E8M0 && w->block.rows == 1 &&
              w->block.cols == least(32, grid_of(w->data.tensor).cols);
    if (codes == LQ_E4M3 || codes == LQ_E5M2) return mx ? "mxfp8" : "fp8";
    return codes == LQ_E2M1 && mx ? "mxfp4" : lq_type_name(codes);
}

typedef struct inspection {
    checkpoint model;
    weight *raw; /* each stored tensor by name, with its scale if it has one */
    job *jobs;   /* likewise */
    const char *scheme;
    problem why; /* when the scheme is unknown */
    tally sums;
} inspection;

static void find_schemes(inspection *s, const options *given) {
    weights found;
    bool known = weights_find(&s->model, given->input_block, &found, &s->why);
    s->scheme = known ? "none" : "unknown";
    for (const weight *w = found.items; known && w < found.items + found.count; w++) {
        if (!w->scale.tensor) continue;
        weight *raw = &s->raw[checkpoint_find(&s->model, w->data.tensor->name) - s->model.by_name];
        raw->scale = w->scale;
        raw->block = w->block;
        bool agrees = strcmp(s->scheme, "none") == 0 || strcmp(s->scheme, scheme_of(w)) == 0;
        s->scheme = agrees ? scheme_of(w) : "mixed";
    }
    weights_free(&found);
}

static const char *type_name(const tensor *t) {
    return t->type ? lq_type_name(t->type) : t->dtype->name;
}

static void print_as_json(const inspection *s) {
    printf("{\"summary\": ");
    print_json(json_pack(
        "{ss ss* sI sI sI sI sI}", "scheme", s->scheme, "problem",
        *s->why.message ? s->why.message : NULL, "files", (json_int_t)s->model.shard_count,
        "tensors", (json_int_t)s->model.tensor_count, "bytes", (json_int_t)s->model.bytes, "nans",
        (json_int_t)s->sums.nans, "infinities", (json_int_t)s->sums.infinities));
    printf(",\n \"tensors\": [");
    for (size_t i = 0; i < s->model.tensor_count; i++) {
        const weight *w = &s->raw[i];
        const tensor *t = w->data.tensor;
        json_t *row =
            json_pack("{ss ss ss so sI sI sI ss*}", "name", t->name, "dtype", t->dtype->name,
                      "type", type_name(t), "shape", shape_json(t->rank, t->shape), "bytes",
                      (json_int_t)t->bytes, "nans", (json_int_t)s->jobs[i].sums.nans, "infinities",
                      (json_int_t)s->jobs[i].sums.infinities, "file", w->data.shard->name);
        if (w->scale.tensor)
            json_object_update_new(row,
                                   json_pack("{ss ss s[II]}", "scheme", scheme_of(w), "scale",
                                             w->scale.tensor->name, "block_size",
                                             (json_int_t)w->block.rows, (json_int_t)w->block.cols));
        printf(i ? ",\n  " : "\n  ");
        print_json(row);
    }
    printf("\n]}\n");
}

static void print_as_table(const inspection *s) {
    print_line("%-5s %-16s %-9s %9s %7s %7s  %s", "type", "shape", "block", "size", "NaN", "inf",
               "name");
    for (size_t i = 0; i < s->model.tensor_count; i++) {
        const weight *w = &s->raw[i];
        lq_tensor view = weight_view(w);
        char block_text[48] = "";
        if (w->scale.tensor)
            snprintf(block_text, sizeof block_text, "%" PRId64 "x%" PRId64, w->block.rows,
                     w->block.cols);
        print_line("%-5s %-16s %-9s %9s %7" PRId64 " %7" PRId64 "  %s", type_name(w->data.tensor),
                   format_shape(view.rank, view.shape).text, block_text,
                   format_size(w->data.tensor->bytes).text, s->jobs[i].sums.nans,
                   s->jobs[i].sums.infinities, w->data.tensor->name);
    }
    print_line("Scheme: %s%s%s", s->scheme, *s->why.message ? "; " : "", s->why.message);
    print_line("Total: %zu tensors, %s in %zu file%s, %" PRId64 " NaN, %" PRId64 " infinite",
               s->model.tensor_count, format_size(s->model.bytes).text, s->model.shard_count,
               s->model.shard_count > 1 ? "s" : "", s->sums.nans, s->sums.infinities);
}

void command_inspect(const options *given) {
    inspection s = {0};
    checkpoint_open(&s.model, given->operands[0]);
    size_t count = s.model.tensor_count;
    s.raw = allocate(count, sizeof(weight));
    s.jobs = allocate(count, sizeof(job));
    find_schemes(&s, given);
    for (size_t i = 0; i < count; i++) {
        s.raw[i].data = s.model.by_name[i];
        s.jobs[i] = counting_job(&s.raw[i]);
    }
    crew team = crew_start(&given->context, s.model.bytes);
    sweep(&team, s.jobs, count);
    crew_finish(&team);
    for (size_t i = 0; i < count; i++) add_tally(&s.sums, &s.jobs[i].sums);

    (given->json ? print_as_json : print_as_table)(&s);
    free(s.raw);
    free(s.jobs);
    checkpoint_close(&s.model);
}
