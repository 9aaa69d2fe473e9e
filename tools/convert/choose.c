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

static double elements(const entry *e) {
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

/* Only patterns that hold the text `spelled` count. An expert also goes by its stack's name. */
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

/* Where no loader has a say, the user's patterns or else the layer's name decide. */
static verdict judge_freely(const plan *p, const entry *e, const char *module, bool stack) {
    const scheme *s = p->scheme;
    bool is_weight = ends_with(e->name, ".weight");
    if (is_sensitive(module) && !matches(e, p->given->only, last_part(module))) return SENSITIVE;
    if (stack) {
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
    if (!is_float(view.type) && !e->source->coded) return NOT_FLOAT;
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

/* As fused_set, but all of a layer's experts are one set. */
static char *set_of(const entry *e) {
    if (entry_view(e).rank < 2 || !ends_with(e->name, ".weight")) return NULL;
    if (experts_length(e->name)) return new_text("%.*s", experts_length(e->name), e->name);
    char *module = module_of(e->name), *set = fused_set(module);
    free(module);
    return set;
}

static void keep_sets_together(plan *p) {
    json_t *float_sets = json_object();
    for (entry *e = p->entries; e < p->entries + p->count; e++) {
        char *set = e->verdict != CHOSEN ? set_of(e) : NULL;
        if (set) json_object_set_new(float_sets, set, json_null());
        free(set);
    }
    for (entry *e = p->entries; e < p->entries + p->count && json_object_size(float_sets); e++) {
        char *set = e->verdict == CHOSEN ? set_of(e) : NULL;
        if (set && json_object_get(float_sets, set)) e->verdict = FUSED;
        free(set);
    }
    json_decref(float_sets);
}

/* Loaders misread partial blocks. Returns how many elements this block leaves chosen. */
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
        if (e->verdict == CHOSEN) chosen += elements(e);
    return chosen;
}

/* GPUs have their fastest kernels for 128x128, so a smaller block must gain at least 1%. DeepSeek-V3
 * has one thin layer of 576 rows, for instance. */
static void apply_best_block(plan *p) {
    double most = apply_block(p, (block){LEAST_BLOCK_SIDE, LEAST_BLOCK_SIDE});
    int64_t side = p->scheme->block.rows;
    while (apply_block(p, (block){side, side}) < 0.99 * most) side /= 2;
}

/* ---- The whole model ----------------------------------------------------------------------- */

/* Whether a user expects this weight to shrink. */
static bool counts(const entry *e) {
    if (entry_view(e).rank < 2 || e->verdict == NOT_FLOAT) return false;
    char *module = module_of(e->name);
    bool vocabulary = is_vocabulary(module) || strstr(e->name, "embed");
    free(module);
    return !vocabulary;
}

static bool check_result(const plan *p, problem *why) {
    double chosen = 0, left = 0, left_for[FUSED + 1] = {0};
    const entry *examples[FUSED + 1] = {0};
    verdict commonest = CHOSEN;
    for (const entry *e = p->entries; e < p->entries + p->count; e++) {
        if (e->verdict == CHOSEN) chosen += elements(e);
        if (e->verdict == CHOSEN || !counts(e)) continue;
        if (elements(e) > NEGLIGIBLE_ELEMENTS) left += elements(e);
        if (!examples[e->verdict]) examples[e->verdict] = e;
        left_for[e->verdict] += elements(e);
        if (left_for[e->verdict] > left_for[commonest]) commonest = e->verdict;
    }
    if (p->chosen && (left <= chosen || has_patterns(p->given))) return true;

    if (commonest == FUSED && examples[UNDIVIDED]) commonest = UNDIVIDED;
    const entry *example = examples[commonest];
    if (!example) return refuse(why, "nothing to quantise: it has no linear layer");
    lq_tensor view = entry_view(example);
    char start[64] = "nothing to quantise";
    if (p->chosen)
        snprintf(start, sizeof start, "only %d%% of the weights can be quantised",
                 (int)(100 * chosen / (chosen + left)));
    const char *advice = p->chosen ? "; to go on anyway, name such weights with --skip" : "";
    if (commonest == NOT_LINEAR && !p->for_loaders) advice = "; --only chooses weights by name";
    if (commonest == UNDIVIDED)
        advice = p->scheme->block_choice != FIXED_BLOCK && p->given->block.rows
                     ? "; try another --block-size, or none"
                     : "; --scheme int8 fits every shape";
    return refuse(why, "%s: %s %s stays float (%s)%s", start, example->name,
                  format_shape(view.rank, view.shape).text, explain(commonest), advice);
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
