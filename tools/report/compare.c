/* lanequant compare A B. Each pair of weights is one job, whose `settings` are the folder that its
 * name is printed after. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "checkpoints/files/text.h"
#include "commands.h"
#include "io/console.h"
#include "io/models.h"
#include "stream/sweep.h"

static void floats_visitor(const worker *self, const job *work, tile part, tally *sums) {
    lq_tensor a = load_tile(self->decoder, work->source, part, LQ_F32, self->values);
    lq_tensor b = load_tile(self->other_decoder, work->other, part, LQ_F32, self->other_values);
    add_differences(sums, &self->context, &a, &b);
}

/* Integers and f64 are either the same or not. */
static void bytes_visitor(const worker *self, const job *work, tile part, tally *sums) {
    read_tile(&work->source->data, work->shape, part, self->values);
    read_tile(&work->other->data, work->shape, part, self->other_values);
    if (memcmp(self->values, self->other_values, part.cols) != 0)
        sums->noise = sums->max_error = INFINITY;
}

/* Why two weights can't be compared, or NULL. */
static const char *mismatch(const weight *a, const weight *b) {
    if (!b) return "only in A";
    if (!a) return "only in B";
    lq_tensor x = weight_view(a), y = weight_view(b);
    if (x.rank != y.rank || memcmp(x.shape, y.shape, sizeof x.shape) != 0) return "shapes differ";
    if (gives_floats(a) && gives_floats(b)) return NULL;
    bool alike =
        !gives_floats(a) && !gives_floats(b) && a->data.tensor->dtype == b->data.tensor->dtype;
    return alike ? NULL : "types differ";
}

/* Weights that can't be compared get a job without a visitor or tiles. */
static job comparing_job(const char *folder, const weight *a, const weight *b) {
    job work = {.source = a, .other = b, .settings = folder};
    if (!a || !b || mismatch(a, b)) return work;
    work.visit = gives_floats(a) ? floats_visitor : bytes_visitor;
    work.shape = gives_floats(a) ? weight_grid(a) : grid_of_bytes(a->data.tensor);
    return work;
}

static const char *name_of(const job *work) {
    return (work->source ? work->source : work->other)->name;
}

static const char *folder_of(const job *work) { return work->settings; }

static int worst_first(const void *left, const void *right) {
    const job *a = left, *b = right;
    if (!a->visit != !b->visit) return a->visit ? 1 : -1;
    /* Rounded, since the order in which threads add up their sums varies the last bits. */
    float a_error = (float)relative_error(&a->sums), b_error = (float)relative_error(&b->sums);
    if (a_error != b_error) return a_error > b_error ? -1 : 1;
    int order = strcmp(folder_of(a), folder_of(b));
    return order ? order : strcmp(name_of(a), name_of(b));
}

static json_t *finite_or_null(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *with_errors(json_t *row, const tally *sums) {
    json_object_set_new(row, "relative_error", finite_or_null(relative_error(sums)));
    json_object_set_new(row, "snr_db", finite_or_null(snr_decibels(sums)));
    json_object_set_new(row, "max_error", finite_or_null(sums->max_error));
    return row;
}

static void print_as_json(const job *jobs, size_t count, size_t unmatched, const tally *total) {
    printf("{\"summary\": ");
    print_json(with_errors(json_pack("{sI sI}", "compared", (json_int_t)(count - unmatched),
                                     "unmatched", (json_int_t)unmatched),
                           total));
    printf(",\n \"tensors\": [");
    for (size_t i = 0; i < count; i++) {
        const char *fault = mismatch(jobs[i].source, jobs[i].other);
        json_t *row = json_pack("{ss+ ss*}", "name", folder_of(&jobs[i]), name_of(&jobs[i]),
                                "problem", fault);
        printf(i ? ",\n  " : "\n  ");
        print_json(fault ? row : with_errors(row, &jobs[i].sums));
    }
    printf("\n]}\n");
}

static void print_row(const tally *sums, const char *folder, const char *name) {
    print_line("%9.4g%% %8.1f %11.4g  %s%s", 100 * relative_error(sums), snr_decibels(sums),
               sums->max_error, folder, name);
}

static void print_as_table(const job *jobs, size_t count, size_t unmatched, const tally *total) {
    print_line("%10s %8s %11s  %s", "RMS error", "SNR (dB)", "max error", "name");
    for (const job *work = jobs; work < jobs + count; work++) {
        if (work->visit)
            print_row(&work->sums, folder_of(work), name_of(work));
        else
            print_line("%31s  %s%s", mismatch(work->source, work->other), folder_of(work),
                       name_of(work));
    }
    char *label = new_text("(all %zu compared; %zu unmatched)", count - unmatched, unmatched);
    print_row(total, "", label);
    free(label);
}

/* The other side's weight with the same folder and name, or NULL. */
static const weight *counterpart(const model_parts *other, const char *folder, const weight *w) {
    for (const model_part *p = other->items; p < other->items + other->count; p++)
        if (same_text(p->folder, folder)) return weight_named(&p->weights, w->name);
    return NULL;
}

/* Returns the number of jobs. */
static size_t pair_weights(const model_parts *a, const model_parts *b, job *jobs) {
    size_t count = 0;
    for (const model_part *p = a->items; p < a->items + a->count; p++)
        for (const weight *w = p->weights.items; w < p->weights.items + p->weights.count; w++)
            jobs[count++] = comparing_job(p->folder, w, counterpart(b, p->folder, w));
    for (const model_part *p = b->items; p < b->items + b->count; p++)
        for (const weight *w = p->weights.items; w < p->weights.items + p->weights.count; w++)
            if (!counterpart(a, p->folder, w)) jobs[count++] = comparing_job(p->folder, NULL, w);
    return count;
}

void command_compare(const options *given) {
    model_parts a = open_parts(given->operands[0]);
    find_weights(&a, given->input_block);
    model_parts b = open_parts(given->operands[1]);
    find_weights(&b, given->input_block);
    job *jobs = reallocate(NULL, a.tensor_count + b.tensor_count, sizeof(job));
    size_t count = pair_weights(&a, &b, jobs), unmatched = 0;

    crew team = crew_start(&given->context, a.bytes);
    sweep(&team, jobs, count);
    crew_finish(&team);
    tally total = {0};
    for (size_t i = 0; i < count; i++) {
        add_tally(&total, &jobs[i].sums);
        unmatched += !jobs[i].visit;
    }
    if (count > 0 && unmatched == count)
        die("nothing to compare: no tensor has one name and shape in both models (%s: %s)",
            name_of(jobs), mismatch(jobs->source, jobs->other));
    qsort(jobs, count, sizeof(job), worst_first);

    (given->json ? print_as_json : print_as_table)(jobs, count, unmatched, &total);
    free(jobs);
    close_parts(&a);
    close_parts(&b);
}
