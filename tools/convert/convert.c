/* lanequant quantize and lanequant dequantize. Both first make a plan (plan.h) and sort the input's
 * other files (extras.h), so that most errors come before anything is written. They differ only in
 * their plans. */
#include <omp.h>
#include <stdlib.h>

#include "commands.h"
#include "convert/choose.h"
#include "convert/configs.h"
#include "convert/experts.h"
#include "convert/global_scales.h"
#include "convert/importance.h"
#include "convert/replaced.h"
#include "convert/summary.h"
#include "io/console.h"
#include "io/models.h"
#include "io/output.h"

typedef struct conversion {
    const options *given;
    model_parts input;
    plan *plans; /* one for each model that changes; only a pipeline has several */
    size_t count;
    checkpoint importance;
    extras files;
} conversion;

/* ---- Planning ------------------------------------------------------------------------------ */

static void open_models(conversion *c, const scheme *used) {
    c->input = open_parts(c->given->operands[0]);
    find_weights(&c->input, c->given->input_block);
    c->count = c->input.count;
    c->plans = allocate(c->count, sizeof(plan));
    for (size_t i = 0; i < c->count; i++) {
        c->plans[i] = plan_new(c->given, used, &c->input.items[i]);
        list_entries(&c->plans[i]);
    }
}

static bool has_work(plan *p, problem *why) {
    if (p->scheme) return choose_weights(p, why);
    return p->weights->quantised > 0 ||
           refuse(why, "nothing to dequantise: it has no quantised weights");
}

/* Keeps the plans that change something. A smaller part of a pipeline that can't be quantised, such
 * as its VAE, is copied instead, or decoded if it is quantised already. */
static void choose_models(conversion *c) {
    problem *refusals = allocate(c->count, sizeof(problem));
    size_t largest = 0, refused = 0, kept = 0;
    for (size_t i = 0; i < c->count; i++) {
        refused += !has_work(&c->plans[i], &refusals[i]);
        if (c->plans[i].model->bytes > c->plans[largest].model->bytes) largest = i;
    }
    bool mostly_float = c->plans->scheme && *refusals[largest].message && !has_patterns(c->given);
    if (refused == c->count || mostly_float)
        die("%s: %s", c->plans[largest].model->path, refusals[largest].message);

    for (size_t i = 0; i < c->count; i++) {
        plan *p = &c->plans[i];
        if (*refusals[i].message && p->scheme) {
            print_line("Not quantised: %s (%s)", p->folder, refusals[i].message);
            p->scheme = NULL;
            for (size_t k = 0; k < p->count; k++) p->entries[k].verdict = DEQUANTISING;
        }
        if (p->scheme || p->weights->quantised)
            c->plans[kept++] = *p;
        else
            plan_free(p);
    }
    c->count = kept;
    free(refusals);
}

static void mark_converted(conversion *c, const plan *p, const char *name) {
    char *path = new_text("%s%s", p->folder, name);
    set_add(c->files.converted, path);
    free(path);
}

static void find_files(conversion *c) {
    json_t *folders = json_object();
    for (const plan *p = c->plans; p < c->plans + c->count; p++) {
        for (size_t i = 0; i < p->model->shard_count; i++)
            mark_converted(c, p, p->model->shards[i].name);
        if (p->model->index) mark_converted(c, p, p->model->index_name);
        if (p->model->config) mark_converted(c, p, CONFIG_NAME);
        if (p->model->params) mark_converted(c, p, PARAMS_NAME);
        set_add(folders, p->folder);
    }
    extras_find(&c->files, c->given->operands[0], folders);
    json_decref(folders);
}

/* ---- Writing ------------------------------------------------------------------------------- */

static bool reads_twice(const plan *p) { return p->scheme && has_global_scale(p->scheme); }

static void write_output(conversion *c) {
    double start = omp_get_wtime();
    int64_t bytes_in = 0, bytes_out = 0, to_read = 0;
    for (const plan *p = c->plans; p < c->plans + c->count; p++) {
        bytes_in += p->model->bytes;
        to_read += p->model->bytes * (1 + reads_twice(p));
    }
    output_begin();
    extras_copy(&c->files, c->given->operands[0]);
    crew team = crew_start(&c->given->context, to_read);
    written *totals = allocate(c->count, sizeof(written));
    for (size_t i = 0; i < c->count; i++) {
        write_configs(&c->plans[i]);
        if (reads_twice(&c->plans[i])) find_global_scales(&c->plans[i], &team);
        totals[i] = write_shards(&c->plans[i], &team);
        bytes_out += totals[i].bytes;
    }
    int threads = team.count;
    crew_finish(&team);
    /* Files may have arrived since the first look, as a conversion can take hours. */
    if (c->given->force) json_decref(replaced_files(c->given->operands[1], &c->files));
    output_commit();

    double seconds = omp_get_wtime() - start;
    for (size_t i = 0; i < c->count; i++) print_result(&c->plans[i], &totals[i]);
    print_files(&c->files, false);
    print_speed(c->given, bytes_in, bytes_out, seconds, threads);
    const plan *main_plan = c->plans; /* the first that quantises, if any does */
    while (!main_plan->scheme && main_plan < c->plans + c->count - 1) main_plan++;
    print_next_step(main_plan);
    free(totals);
}

/* ---- The commands -------------------------------------------------------------------------- */

static void convert(const options *given, const scheme *used) {
    conversion c = {.given = given, .files = extras_new()};
    open_models(&c, used);
    output_prepare(given->operands[1], given->operands[0], given->force);
    check_patterns(c.plans, c.count);
    choose_models(&c);
    if (given->importance) {
        open_checkpoint(&c.importance, given->importance);
        output_protect(given->importance);
    }
    for (plan *p = c.plans; p < c.plans + c.count; p++) {
        check_tensor_count(p);
        if (given->importance) attach_importance(p, &c.importance);
    }
    if (c.plans->model->is_folder) find_files(&c);
    json_t *replaced = given->force ? replaced_files(given->operands[1], &c.files) : NULL;

    if (given->dry_run) {
        for (size_t i = 0; i < c.count; i++) print_plan(&c.plans[i]);
        print_files(&c.files, true);
        print_replaced(replaced);
    } else {
        write_output(&c);
    }

    json_decref(replaced);
    extras_free(&c.files);
    if (given->importance) checkpoint_close(&c.importance);
    for (size_t i = 0; i < c.count; i++) plan_free(&c.plans[i]);
    free(c.plans);
    close_parts(&c.input);
}

void command_quantize(const options *given) { convert(given, given->scheme); }

void command_dequantize(const options *given) { convert(given, NULL); }
