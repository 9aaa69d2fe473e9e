/* lanequant quantize and lanequant dequantize. Both first make a plan (plan.h) and sort the input's
 * other files (extras.h), so that most errors come before anything is written. They differ only in
 * their plans. */
#include <stdlib.h>

#include "checkpoints/output/commit.h"
#include "checkpoints/output/replaced.h"
#include "checkpoints/write/choose.h"
#include "checkpoints/write/experts.h"
#include "commands.h"
#include "convert/importance.h"
#include "convert/summary.h"
#include "io/console.h"
#include "io/models.h"

typedef struct conversion {
    const options *given;
    model_parts input;
    plan *plans; /* one for each model that changes; only a pipeline has several */
    size_t count;
    checkpoint importance;
    extras files;
    output out;
    problem why;
} conversion;

/* ---- Planning ------------------------------------------------------------------------------ */

static void open_models(conversion *c, const request *asked) {
    c->input = open_parts(c->given->operands[0]);
    find_weights(&c->input, c->given->input_block);
    c->count = c->input.count;
    c->plans = allocate(c->count, sizeof(plan));
    for (size_t i = 0; i < c->count; i++) {
        const model_part *part = &c->input.items[i];
        plan *p = &c->plans[i];
        require(plan_start(p, asked, &part->model, &part->weights, &c->why) &&
                    list_entries(p, &c->why),
                &c->why);
        p->folder = part->folder;
    }
}

static void check_patterns(const conversion *c, const char *option, const char *const *patterns) {
    const char *unmatched = unmatched_pattern(c->plans, c->count, patterns);
    if (unmatched) die_of_usage("%s '%s' matches no tensor", option, unmatched);
}

static bool has_work(plan *p, problem *why) {
    if (p->scheme) return choose_weights(p, why) && check_choice(p, why);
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
    bool mostly_float =
        c->plans->scheme && *refusals[largest].message && !has_patterns(&c->given->asked);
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
    set_add(c->files.converted, text_of("%s%s", p->folder, name).text);
}

static void find_files(conversion *c) {
    for (const plan *p = c->plans; p < c->plans + c->count; p++) {
        for (size_t i = 0; i < p->model->shard_count; i++)
            mark_converted(c, p, p->model->shards[i].name);
        if (p->model->index) mark_converted(c, p, p->model->index_name);
        if (p->model->config) mark_converted(c, p, CONFIG_NAME);
        if (p->model->params) mark_converted(c, p, PARAMS_NAME);
    }
    require(extras_find(&c->files, &c->out, &c->why), &c->why);
}

/* The set of files that --force would remove. Dies if OUT holds any that it must not. */
static json_t *find_replaced(conversion *c) {
    json_t *written = json_copy(c->files.converted), *going = json_object();
    json_object_update(written, c->files.copied);
    require(!c->given->force || check_replaceable(c->out.given.text, written, going, &c->why),
            &c->why);
    json_decref(written);
    return going;
}

/* ---- Writing ------------------------------------------------------------------------------- */

static void write_output(conversion *c) {
    double start = seconds_now();
    int64_t bytes_in = 0, bytes_out = 0, to_read = 0;
    for (const plan *p = c->plans; p < c->plans + c->count; p++) {
        bytes_in += p->model->bytes;
        to_read += p->model->bytes * (1 + reads_twice(p));
    }
    require(output_begin(&c->out, &c->why) && extras_copy(&c->files, &c->out, &c->why), &c->why);
    crew team = crew_start(&c->given->context, to_read);
    errors *totals = allocate(c->count, sizeof(errors));
    for (size_t i = 0; i < c->count; i++) {
        totals[i] = convert_model(&c->plans[i], &c->out, &team);
        bytes_out += c->plans[i].bytes_written;
    }
    int threads = team.count;
    crew_finish(&team);
    require(output_commit(&c->out, &c->why), &c->why);
    output_close(&c->out);

    double seconds = seconds_now() - start;
    for (size_t i = 0; i < c->count; i++) print_result(&c->plans[i], &totals[i]);
    print_files(&c->files, false);
    print_speed(c->given, bytes_in, bytes_out, seconds, threads);
    const plan *main_plan = c->plans; /* the first that quantises, if any does */
    while (!main_plan->scheme && main_plan < c->plans + c->count - 1) main_plan++;
    print_next_step(c->given, main_plan);
    free(totals);
}

/* ---- The commands -------------------------------------------------------------------------- */

static void convert(const options *given, const request *asked) {
    conversion c = {.given = given, .files = extras_new()};
    open_models(&c, asked);
    require(output_prepare(&c.out, given->operands[1], given->operands[0], given->force, &c.why),
            &c.why);
    check_patterns(&c, "--only", asked->only);
    check_patterns(&c, "--skip", asked->skip);
    choose_models(&c);
    if (given->importance) {
        open_checkpoint(&c.importance, given->importance);
        require(output_protect(&c.out, given->importance, &c.why), &c.why);
    }
    for (plan *p = c.plans; p < c.plans + c.count; p++) {
        require(check_tensor_count(p, &c.why), &c.why);
        if (given->importance) attach_importance(p, &c.importance);
    }
    if (c.plans->model->is_folder) find_files(&c);
    json_t *replaced = find_replaced(&c);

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

void command_quantize(const options *given) { convert(given, &given->asked); }

void command_dequantize(const options *given) {
    request asked = given->asked;
    asked.scheme = NULL;
    convert(given, &asked);
}
