#include "convert/fill.h"

#include <math.h>
#include <stdlib.h>

#include "checkpoints/write/encode.h"
#include "convert/visitors.h"
#include "io/console.h"

static void find_tensor_scales(plan *p, crew *team) {
    target *targets = allocate(p->chosen, sizeof(target));
    job *jobs = allocate(p->chosen, sizeof(job));
    float *amax = allocate(p->count, sizeof(float)); /* of each scale set */
    size_t count = 0;
    for (entry *e = p->entries; e < p->entries + p->count; e++) {
        if (e->verdict != CHOSEN) continue;
        targets[count] = (target){.plan = p, .entry = e};
        jobs[count] = job_for(&targets[count], amax_visitor, team);
        count++;
    }
    sweep(team, jobs, count);
    for (size_t i = 0; i < count; i++) {
        float *largest = &amax[targets[i].entry->scale_set];
        *largest = fmaxf(*largest, (float)jobs[i].sums.max_error);
    }
    for (entry *e = p->entries; e < p->entries + p->count; e++)
        e->tensor_scale = tensor_scale_for(amax[e->scale_set]);
    free(amax);
    free(jobs);
    free(targets);
}

typedef struct filling {
    crew *team;
    errors found;
} filling;

static visitor *visitor_for(const entry *e) {
    if (e->verdict == CHOSEN) return quantise_visitor;
    return e->source->coded || e->slice ? decode_visitor : copy_visitor;
}

static int by_offset(const void *left, const void *right) {
    const job *a = left, *b = right;
    int64_t gap = a->source->data.tensor->offset - b->source->data.tensor->offset;
    return gap ? (gap > 0) - (gap < 0) : (a->settings > b->settings) - (a->settings < b->settings);
}

static void record_error(errors *found, const job *work) {
    double error = relative_error(&work->sums);
    add_tally(&found->sums, &work->sums);
    if (found->worst && error <= found->worst_error) return;
    found->worst = ((const target *)work->settings)->entry;
    found->worst_error = error;
}

/* The visitors die instead of refusing. */
static bool fill_shard(void *state, target *targets, size_t count, problem *why) {
    (void)why;
    filling *f = state;
    job *jobs = allocate(count, sizeof(job));
    for (size_t i = 0; i < count; i++)
        jobs[i] = job_for(&targets[i], visitor_for(targets[i].entry), f->team);
    qsort(jobs, count, sizeof(job), by_offset); /* disks prefer to read in order */
    sweep(f->team, jobs, count);
    for (size_t i = 0; i < count; i++)
        if (jobs[i].visit == quantise_visitor) record_error(&f->found, &jobs[i]);
    free(jobs);
    return true;
}

errors convert_model(plan *p, const output *out, crew *team) {
    if (reads_twice(p)) find_tensor_scales(p, team);
    filling f = {.team = team};
    problem why;
    require(write_model(p, out, fill_shard, &f, &why), &why);
    return f.found;
}
