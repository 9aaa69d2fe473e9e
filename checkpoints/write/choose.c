#include "checkpoints/write/choose.h"

#include <inttypes.h>
#include <string.h>

#include "checkpoints/files/text.h"
#include "checkpoints/write/loaders.h"
#include "checkpoints/write/names.h"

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
    return matches_any(name, LIST(text_of("*%s*", pattern).text));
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

const char *unmatched_pattern(const plan *plans, size_t count, const char *const *patterns) {
    for (; *patterns; patterns++) {
        bool found = false;
        for (const plan *p = plans; p < plans + count; p++)
            for (size_t i = 0; i < p->count && !found; i++)
                found = matches(&p->entries[i], LIST(*patterns), "");
        if (!found) break;
    }
    return *patterns;
}

/* ---- One weight ---------------------------------------------------------------------------- */

/* For an output that no loader reads: the user's patterns decide, or else the layer's name. */
static verdict judge_freely(const plan *p, const entry *e, const char *module, bool stack) {
    if (is_sensitive(module) && !matches(e, p->asked->only, last_part(module))) return SENSITIVE;
    if (stack) return e->slice ? STACKED : CHOSEN;
    bool is_linear =
        p->asked->in_memory || (ends_with(e->name, ".weight") && is_known_linear(module));
    return is_linear || *p->asked->only ? CHOSEN : NOT_LINEAR;
}

static verdict judge(const plan *p, const loader_rules *rules, const entry *e) {
    lq_tensor view = entry_view(e);
    bool in_memory = p->asked->in_memory;
    bool stack = view.rank == 3 && (in_memory || is_expert_stack(e->name));
    if ((view.rank != 2 && !stack) || e->source->data.tensor->bytes == 0) return NOT_A_MATRIX;
    if (!gives_floats(e->source)) return NOT_FLOAT;
    if (matches(e, p->asked->skip, "")) return SKIPPED;
    if (*p->asked->only && !matches(e, p->asked->only, "")) return NOT_IN_ONLY;

    short_text module = module_of(e->name);
    verdict reached = p->for_loaders ? judge_for_loaders(rules, e, module.text)
                                     : judge_freely(p, e, module.text, stack);
    if (reached != CHOSEN || e->stays_float) return reached == CHOSEN ? SKIPPED : reached;
    int64_t width = view.shape[view.rank - 1];
    bool packs = in_memory ? width % 2 == 0
                           : width % codes_per_item(p->scheme) == 0 && ends_with(e->name, "weight");
    return packs || !is_four_bit(p->scheme) ? CHOSEN : UNPACKABLE;
}

/* ---- Sets of layers ------------------------------------------------------------------------ */

/* `firsts` has the index of the first entry with each key. */
static bool join_set(json_t *firsts, const char *key, size_t index, uint32_t *set, problem *why) {
    const json_t *first = json_object_get(firsts, key);
    *set = first ? (size_t)json_integer_value(first) : index;
    return first || try_set(firsts, key, json_integer((json_int_t)index), why);
}

/* Engines keep only one tensor scale for the layers that they join. */
static bool find_sets(plan *p, problem *why) {
    json_t *inputs = json_object(), *scales = json_object();
    bool valid = true;
    for (size_t i = 0; valid && i < p->count; i++) {
        entry *e = &p->entries[i];
        e->input_set = e->scale_set = i;
        lq_tensor view = entry_view(e);
        if (view.rank < 2) continue;
        /* A stack is a parameter of its parent, and has no module of its own. */
        short_text layer =
            ends_with(e->name, ".weight") ? module_of(e->name) : text_of("%s", e->name);
        short_text siblings = input_set(layer.text);
        /* Loaders take all of a layer's experts as one, though each has its own input. */
        int experts = p->asked->in_memory ? 0 : experts_length(e->name);
        short_text input = experts ? text_of("%.*s", experts, e->name) : input_set(layer.text);
        valid = join_set(inputs, input.text, i, &e->input_set, why) &&
                join_set(scales, siblings.text, i, &e->scale_set, why);
    }
    json_decref(inputs);
    json_decref(scales);
    return valid;
}

/* ---- Blocks -------------------------------------------------------------------------------- */

static bool is_candidate(const entry *e) {
    return e->verdict == CHOSEN || e->verdict == UNDIVIDED || e->verdict == FUSED;
}

static bool divides(block size, const entry *e) {
    lq_tensor view = entry_view(e);
    grid shape = grid_of_view(&view);
    if (view.rank == 3 && ends_with(e->name, "gate_up_proj")) shape.rows /= 2; /* two layers */
    return (!size.rows || shape.rows % size.rows == 0) &&
           (!size.cols || shape.cols % size.cols == 0);
}

/* Sets the block, and leaves float the weights that it doesn't divide, since loaders misread
 * partial blocks. If one member of an input set stays float, all do. It undoes what an earlier call
 * did. Returns how many elements are then chosen. */
static double apply_block(plan *p, block size) {
    p->block = size;
    entry *all = p->entries, *end = all + p->count;
    for (entry *e = all; e < end; e++)
        if (is_candidate(e)) e->verdict = divides(size, e) ? CHOSEN : UNDIVIDED;
    /* A float member passes that on to its set's first, which passes it on to the rest. */
    for (const entry *e = all; e < end; e++)
        if (e->verdict != CHOSEN && all[e->input_set].verdict == CHOSEN)
            all[e->input_set].verdict = FUSED;
    double chosen = 0;
    for (entry *e = all; e < end; e++) {
        if (e->verdict == CHOSEN && all[e->input_set].verdict != CHOSEN) e->verdict = FUSED;
        if (e->verdict == CHOSEN) chosen += element_count(e);
    }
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
    return entry_view(e).rank >= 2 && e->verdict != NOT_FLOAT && !strstr(e->name, "embed") &&
           !is_vocabulary(module_of(e->name).text);
}

/* What the user can do about weights that stay float for this reason. */
static const char *advice_for(const plan *p, verdict reason) {
    if (reason == UNDIVIDED)
        return p->asked->block ? "; try another --block-size, or none"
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

bool check_choice(const plan *p, problem *why) {
    double chosen = 0, left = 0;
    for (const entry *e = p->entries; e < p->entries + p->count; e++) {
        if (e->verdict == CHOSEN)
            chosen += element_count(e);
        else if (element_count(e) > NEGLIGIBLE_ELEMENTS && should_shrink(e))
            left += element_count(e);
    }
    if (p->chosen && (left <= chosen || has_patterns(p->asked))) return true;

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
    const scheme *s = p->scheme;
    const block *given = p->asked->block;
    p->block = given ? *given : s->block;
    if (p->for_loaders && !loaders_take_block(s, p->block))
        return refuse(why, "loaders don't take %s with this block size", s->name);
    if (!find_sets(p, why)) return false;

    loader_rules rules = loader_rules_for(p);
    for (entry *e = p->entries; e < p->entries + p->count; e++) e->verdict = judge(p, &rules, e);
    if (has_square_block(s) && !given && p->model->is_folder)
        apply_best_block(p);
    else if (p->for_loaders)
        apply_block(p, p->block);
    for (entry *e = p->entries; e < p->entries + p->count; e++) {
        if (!p->for_loaders && is_candidate(e)) e->verdict = CHOSEN; /* we read partial blocks */
        p->chosen += e->verdict == CHOSEN;
    }
    return true;
}
