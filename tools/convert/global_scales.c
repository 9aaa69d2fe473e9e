#include "convert/global_scales.h"

#include <math.h>
#include <stdlib.h>

#include "convert/experts.h"
#include "convert/names.h"
#include "convert/visitors.h"
#include "io/console.h"

bool needs_unit_global_scale(const plan *p, const entry *e) {
    return p->for_loaders && experts_length(e->name) && !keeps_experts_apart(p);
}

/* A name that all weights with the same global scale share. The caller frees it. */
static char *set_of(const entry *e) {
    char *module = module_of(e->name), *set = fused_set(module);
    if (!set) return module;
    free(module);
    return set;
}

void find_global_scales(plan *p, crew *team) {
    target *targets = allocate(p->chosen, sizeof(target));
    job *jobs = allocate(p->chosen, sizeof(job));
    size_t count = 0;
    for (entry *e = p->entries; e < p->entries + p->count; e++) {
        e->global_scale = 1;
        if (e->verdict != CHOSEN || needs_unit_global_scale(p, e)) continue;
        targets[count] = (target){.plan = p, .entry = e};
        jobs[count] = job_for(&targets[count], amax_visitor, team);
        count++;
    }
    sweep(team, jobs, count);

    json_t *largest = json_object(); /* each set's largest magnitude */
    for (size_t i = 0; i < count; i++) {
        char *set = set_of(targets[i].entry);
        double so_far = json_real_value(json_object_get(largest, set));
        json_object_set_new(largest, set, json_real(fmax(so_far, jobs[i].sums.max_error)));
        free(set);
    }
    for (size_t i = 0; i < count; i++) {
        char *set = set_of(targets[i].entry);
        float amax = (float)json_real_value(json_object_get(largest, set));
        if (amax > 0) targets[i].entry->global_scale = 1 / lq_nv_tensor_scale(amax);
        free(set);
    }
    json_decref(largest);
    free(jobs);
    free(targets);
}
