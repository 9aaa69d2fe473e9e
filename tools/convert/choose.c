#include "convert/choose.h"

#include <stdlib.h>
#include <string.h>

#include "checkpoints/files/text.h"
#include "convert/loaders.h"
#include "convert/names.h"
#include "io/console.h"

enum {
    LEAST_BLOCK_SIDE = 32,
    NEGLIGIBLE_ELEMENTS = 1024, /* a float tensor this small is no reason to refuse a model */
};

/* For a slice, this counts only the one expert's. */
static double element_count(const entry *e) {
    lq_tensor view = e->slice
                         ? lq_matrix(NULL, LQ_F32, e->slice->expert.rows, e->slice->expert.cols)
                         : weight_view(e->source);
    double count = 1;
    for (int axis = 0; axis < view.rank; axis++) count *= (double)view.shape[axis];
    return count;
}

/* ---- The user's patterns ------------------------------------------------------------------- */

/* A pattern may match any part of a name. */
static bool holds_pattern(const char *name, const char *pattern) {
    char *anywhere = new_text("*%s*", pattern);
    bool found = matches_any(name, (const char *[]){anywhere, NULL});
    free(anywhere);
    return found;
}

/* Whether a pattern matches the entry's name, or that of the stack that it comes from. Only
 * patterns that hold the text `spelled` count, so "" admits all. */
static bool matches(const entry *e, const char *const *patterns, const char *spelled) {
    for (; *patterns; patterns++)
        if (strstr(*patterns, spelled) && (holds_pattern(e->name, *patterns) ||
                                           (e->slice && holds_pattern(e->source->name, *patterns))))
            return true;
    return false;
}

static void check_option(const plan *plans, size_t count, const char *option,
                         const char *const *patterns) {
    for (; *patterns; patterns++) {
        bool found = false;
        for (const plan *p = plans; p < plans + count; p++)
            for (size_t i = 0; i < p->count && !found; i++)
                found = matches(&p->entries[i], (const char *[]){*patterns, NULL}, "");
        if (!found) die_of_usage("%s '%s' matches no tensor", option, *patterns);
    }
}

void check_patterns(const plan *plans, size_t count) {
    check_option(plans, count, "--only", plans->given->only);
    check_option(plans, count, "--skip", plans->given->skip);
}

/* ---- One weight ---------------------------------------------------------------------------- */

/* For an output that no loader reads: the user's patterns decide, or else the layer's name. */
static verdict judge_freely(const plan *p, const entry *e, const char *module, bool stack) {
    const scheme *s = p->scheme;
    bool is_weight = ends_with(e->name, ".weight");
    if (is_sensitive(module) && !matches(e, p->given->only, last_part(module))) return SENSITIVE;
    if (stack) {
        /* Whether some layout describes a stack in this scheme. */
        bool has_layout = s->block_choice == ANY_BLOCK ||
                          (is_weight && s->codes != LQ_INT4 && !has_global_scale(s));
        return has_layout && !e->slice ? CHOSEN : STACKED;
    }
    return *p->given->only || (is_weight && is_known_linear(module)) ? CHOSEN : NOT_LINEAR;
}

static verdict judge(const plan *p, const loader_rules *rules, const entry *e) {
    lq_tensor view = entry_view(e);
    bool stack = view.rank == 3 && is_expert_stack(e->name);
    if ((view.rank != 2 && !stack) || e->source->data.tensor->bytes == 0) return NOT_A_MATRIX;
    if (!gives_floats(e->source)) return NOT_FLOAT;
    if (matches(e, p->given->skip, "")) return SKIPPED;
    if (*p->given->only && !matches(e, p->given->only, "")) return NOT_IN_ONLY;

    char *module = module_of(e->name);
    verdict reached =
        p->for_loaders ? judge_for_loaders(rules, e, module) : judge_freely(p, e, module, stack);
    free(module);
    bool packs =
        !is_four_bit(p->scheme) || (ends_with(e->name, "weight") &&
                                    view.shape[view.rank - 1] % codes_per_item(p->scheme) == 0);
    return reached == CHOSEN && !packs ? UNPACKABLE : reached;
}

/* ---- Blocks, and weights that loaders fuse ------------------------------------------------- */

/* Names the set of weights that loaders join this one with, or gives NULL. These are the sets of
 * fused_set, and all of a layer's experts. The caller frees the name. */
static char *set_of(const entry *e) {
    if (entry_view(e).rank < 2 || !ends_with(e->name, ".weight")) return NULL;
    if (experts_length(e->name)) return new_text("%.*s", experts_length(e->name), e->name);
    char *module = module_of(e->name), *set = fused_set(module);
    free(module);
    return set;
}

/* If one member of a set stays float, all do. */
static void keep_sets_together(plan *p) {
    json_t *float_sets = json_object();
    for (entry *e = p->entries; e < p->entries + p->count; e++) {
        char *set = e->verdict != CHOSEN ? set_of(e) : NULL;
        if (set) set_add(float_sets, set);
        free(set);
    }
    for (entry *e = p->entries; e < p->entries + p->count && json_object_size(float_sets); e++) {
        char *set = e->verdict == CHOSEN ? set_of(e) : NULL;
        if (set && json_object_get(float_sets, set)) e->verdict = FUSED;
        free(set);
    }
    json_decref(float_sets);
}

/* Sets the block, and leaves float the weights that it doesn't divide, since loaders misread
 * partial blocks. It undoes what an earlier call did. Returns how many elements are then chosen. */
static double apply_block(plan *p, block size) {
    p->block = size;
    for (entry *e = p->entries; e < p->entries + p->count; e++) {
        if (e->verdict != CHOSEN && e->verdict != UNDIVIDED && e->verdict != FUSED) continue;
        lq_tensor view = entry_view(e);
        bool divides =
            view.shape[0] % size.rows == 0 && (!size.cols || view.shape[1] % size.cols == 0);
        e->verdict = divides ? CHOSEN : UNDIVIDED;
    }
    keep_sets_together(p);
    double chosen = 0;
    for (const entry *e = p->entries; e < p->entries + p->count; e++)
        if (e->verdict == CHOSEN) chosen += element_count(e);
    return chosen;
}

/* GPUs have their fastest kernels for 128x128, so a smaller block must gain at least 1%.
 * DeepSeek-V3 has one thin layer of 576 rows, for instance. */
static void apply_best_block(plan *p) {
    double most = apply_block(p, (block){LEAST_BLOCK_SIDE, LEAST_BLOCK_SIDE});
    int64_t side = p->scheme->block.rows;
    while (apply_block(p, (block){side, side}) < 0.99 * most) side /= 2;
}

/* ---- The whole model ----------------------------------------------------------------------- */

/* Whether a user expects this weight to be quantised: any float matrix but an embedding or head. */
static bool should_shrink(const entry *e) {
    if (entry_view(e).rank < 2 || e->verdict == NOT_FLOAT) return false;
    char *module = module_of(e->name);
    bool vocabulary = is_vocabulary(module) || strstr(e->name, "embed");
    free(module);
    return !vocabulary;
}

/* What the user can do about weights that stay float for this reason. */
static const char *advice_for(const plan *p, verdict reason) {
    if (reason == UNDIVIDED)
        return p->scheme->block_choice != FIXED_BLOCK && p->given->block.rows
                   ? "; try another --block-size, or none"
                   : "; --scheme int8 fits every shape";
    if (reason == NOT_LINEAR && !p->for_loaders) return "; --only chooses weights by name";
    return p->chosen ? "; to go on anyway, name such weights with --skip" : "";
}

/* The first weight with the verdict that keeps the most elements float, or NULL. */
static const entry *typical_float_weight(const plan *p) {
    double elements[VERDICT_COUNT] = {0};
    const entry *first[VERDICT_COUNT] = {0};
    verdict commonest = CHOSEN;
    for (const entry *e = p->entries; e < p->entries + p->count; e++) {
        if (e->verdict == CHOSEN || !should_shrink(e)) continue;
        if (!first[e->verdict]) first[e->verdict] = e;
        elements[e->verdict] += element_count(e);
        if (elements[e->verdict] > elements[commonest]) commonest = e->verdict;
    }
    /* A fused weight only follows another, whose reason is the one to report. */
    return commonest == FUSED && first[UNDIVIDED] ? first[UNDIVIDED] : first[commonest];
}

static bool check_result(const plan *p, problem *why) {
    double chosen = 0, left = 0;
    for (const entry *e = p->entries; e < p->entries + p->count; e++) {
        if (e->verdict == CHOSEN)
            chosen += element_count(e);
        else if (element_count(e) > NEGLIGIBLE_ELEMENTS && should_shrink(e))
            left += element_count(e);
    }
    if (p->chosen && (left <= chosen || has_patterns(p->given))) return true;

    const entry *example = typical_float_weight(p);
    if (!example) return refuse(why, "nothing to quantise: it has no linear layer");
    lq_tensor view = entry_view(example);
    char start[64] = "nothing to quantise";
    if (p->chosen)
        snprintf(start, sizeof start, "only %d%% of the weights can be quantised",
                 (int)(100 * chosen / (chosen + left)));
    return refuse(why, "%s: %s %s stays float (%s)%s", start, example->name,
                  format_shape(view.rank, view.shape).text, explain(example->verdict),
                  advice_for(p, example->verdict));
}

bool choose_weights(plan *p, problem *why) {
    loader_rules *rules = loader_rules_new(p);
    for (entry *e = p->entries; e < p->entries + p->count; e++) e->verdict = judge(p, rules, e);
    free(rules);

    p->block = p->given->block.rows ? p->given->block : p->scheme->block;
    if (p->for_loaders && p->scheme->block_choice == ANY_BLOCK && !p->given->block.rows)
        apply_best_block(p);
    else if (p->for_loaders)
        apply_block(p, p->block);
    for (const entry *e = p->entries; e < p->entries + p->count; e++)
        p->chosen += e->verdict == CHOSEN;
    return check_result(p, why);
}
