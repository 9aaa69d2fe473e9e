/* lanequant inspect IN. It lists the tensors as they are stored, so it works even on a model that
 * can't be decoded. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "checkpoints/files/text.h"
#include "commands.h"
#include "io/console.h"
#include "io/models.h"
#include "stream/sweep.h"

static void count_visitor(const worker *self, const job *work, tile part, tally *sums) {
    read_tile(&work->source->data, work->shape, part, self->values);
    lq_tensor values = lq_vector(self->values, work->source->data.tensor->type, part.cols);
    count_nonfinite(sums, &self->context, &values);
}

/* The library has no cast from f64. These tiles count bytes, since a worker's buffers are sized for
 * smaller elements. */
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

/* A line of the report. */
typedef struct entry {
    weight raw;            /* the stored tensor, as if it were plain numbers */
    const weight *decoded; /* the quantised weight whose codes it holds, or NULL */
    const char *folder;
} entry;

typedef struct inspection {
    model_parts parts;
    entry *entries; /* each part's stored tensors by name */
    job *jobs;      /* likewise */
    const char *scheme;
    problem why; /* when the scheme is unknown */
    tally sums;
} inspection;

static void note_scheme(inspection *s, const char *name) {
    if (*s->why.message) return;
    s->scheme = same_text(s->scheme, "none") || same_text(s->scheme, name) ? name : "mixed";
}

/* Gives a U8 tensor the type of the one-byte numbers that it holds, so that its NaNs count. */
static void reveal_type(const stored *part, lq_type type) {
    if (part && !part->tensor->type && lq_type_bits(type) == 8) part->tensor->type = type;
}

static void describe_part(inspection *s, model_part *p, entry *entries, const block *given) {
    const checkpoint *model = &p->model;
    for (size_t i = 0; i < model->tensor_count; i++)
        entries[i] = (entry){.raw.data = model->by_name[i], .folder = p->folder};
    problem why;
    if (!weights_find(model, given, &p->weights, &why)) {
        if (why.error_number) die("%s", why.message);
        describe_problem(&s->why, "%s%s", p->folder, why.message);
        s->scheme = "unknown";
        return;
    }
    for (const weight *w = p->weights.items; w < p->weights.items + p->weights.count; w++) {
        if (!w->coded) continue;
        entries[checkpoint_find(model, w->data.tensor->name) - model->by_name].decoded = w;
        reveal_type(&w->data, w->coded->code_type);
        reveal_type(w->coded->scale, w->coded->scale_type);
        note_scheme(s, weight_scheme(w));
    }
}

/* For codes, this has their own type and the weight's shape, however they are packed. */
static lq_tensor view_of(const entry *e) { return weight_view(e->decoded ? e->decoded : &e->raw); }

static const char *type_name(const entry *e) {
    lq_type type = view_of(e).type;
    return type ? lq_type_name(type) : e->raw.data.tensor->dtype->name;
}

static json_t *weight_as_json(const entry *e) {
    const weight *w = e->decoded;
    lq_tensor view = weight_view(w);
    json_t *members =
        json_pack("{ss ss ss+ so}", "scheme", weight_scheme(w), "layout", w->coded->layout,
                  "weight", e->folder, w->name, "weight_shape", shape_json(view.rank, view.shape));
    if (w->coded->scale)
        json_object_update_new(members, json_pack("{ss+ s[II]}", "scale", e->folder,
                                                  w->coded->scale->tensor->name, "block_size",
                                                  (json_int_t)w->coded->block.rows,
                                                  (json_int_t)w->coded->block.cols));
    return members;
}

static void print_as_json(const inspection *s) {
    printf("{\"summary\": ");
    print_json(json_pack(
        "{ss ss* sI sI sI sI sI}", "scheme", s->scheme, "problem",
        *s->why.message ? s->why.message : NULL, "files", (json_int_t)s->parts.shard_count,
        "tensors", (json_int_t)s->parts.tensor_count, "bytes", (json_int_t)s->parts.bytes, "nans",
        (json_int_t)s->sums.nans, "infinities", (json_int_t)s->sums.infinities));
    printf(",\n \"tensors\": [");
    for (size_t i = 0; i < s->parts.tensor_count; i++) {
        const entry *e = &s->entries[i];
        const tensor *t = e->raw.data.tensor;
        json_t *row = json_pack(
            "{ss+ ss ss so sI sI sI ss*}", "name", e->folder, t->name, "dtype", t->dtype->name,
            "type", type_name(e), "shape", shape_json(t->rank, t->shape), "bytes",
            (json_int_t)t->bytes, "nans", (json_int_t)s->jobs[i].sums.nans, "infinities",
            (json_int_t)s->jobs[i].sums.infinities, "file", e->raw.data.shard->name);
        if (e->decoded) json_object_update_new(row, weight_as_json(e));
        printf(i ? ",\n  " : "\n  ");
        print_json(row);
    }
    printf("\n]}\n");
}

static void print_as_table(const inspection *s) {
    print_line("%-5s %-16s %-9s %9s %7s %7s  %s", "type", "shape", "block", "size", "NaN", "inf",
               "name");
    for (size_t i = 0; i < s->parts.tensor_count; i++) {
        const entry *e = &s->entries[i];
        const encoding *coded = e->decoded ? e->decoded->coded : NULL;
        lq_tensor view = view_of(e);
        char block_text[48] = "";
        if (coded && coded->scale)
            snprintf(block_text, sizeof block_text, "%" PRId64 "x%" PRId64, coded->block.rows,
                     coded->block.cols);
        print_line("%-5s %-16s %-9s %9s %7" PRId64 " %7" PRId64 "  %s%s", type_name(e),
                   format_shape(view.rank, view.shape).text, block_text,
                   format_size(e->raw.data.tensor->bytes).text, s->jobs[i].sums.nans,
                   s->jobs[i].sums.infinities, e->folder, e->raw.data.tensor->name);
    }
    print_line("Scheme: %s%s%s", s->scheme, *s->why.message ? "; " : "", s->why.message);
    print_line("Total: %zu tensors, %s in %zu file%s, %" PRId64 " NaN, %" PRId64 " infinite",
               s->parts.tensor_count, format_size(s->parts.bytes).text, s->parts.shard_count,
               s->parts.shard_count > 1 ? "s" : "", s->sums.nans, s->sums.infinities);
}

void command_inspect(const options *given) {
    inspection s = {.parts = open_parts(given->operands[0]), .scheme = "none"};
    size_t count = s.parts.tensor_count;
    entry *next = s.entries = allocate(count, sizeof(entry));
    for (model_part *p = s.parts.items; p < s.parts.items + s.parts.count; p++) {
        describe_part(&s, p, next, given->input_block);
        next += p->model.tensor_count;
    }
    s.jobs = allocate(count, sizeof(job));
    for (size_t i = 0; i < count; i++) s.jobs[i] = counting_job(&s.entries[i].raw);
    crew team = crew_start(&given->context, s.parts.bytes);
    sweep(&team, s.jobs, count);
    crew_finish(&team);
    for (size_t i = 0; i < count; i++) add_tally(&s.sums, &s.jobs[i].sums);

    (given->json ? print_as_json : print_as_table)(&s);
    free(s.entries);
    free(s.jobs);
    close_parts(&s.parts);
}
