#include "convert/plan.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/text.h"

/* These are patterns for a layer's own name: "q_proj" in "model.layers.0.self_attn.q_proj.weight".
 * docs/command.md lists them too. */
static const char *const linear_layers[] = {"*_proj",
                                            "*_proj_with_mqa",
                                            "w[123qkvo]",
                                            "wi",
                                            "wi_[01]",
                                            "[qkvo]",
                                            "qkv",
                                            "Wqkv",
                                            "fc[12]",
                                            "query",
                                            "key",
                                            "value",
                                            "query_key_value",
                                            "dense",
                                            "dense_h_to_4h",
                                            "dense_4h_to_h",
                                            "[qkv]_lin",
                                            "out_lin",
                                            "lin[12]",
                                            "c_attn",
                                            "c_fc",
                                            NULL};
static const char *const sensitive_layers[] = {"*embed*",  "wte",    "wpe",    "shared",
                                               "*head",    "output", "*norm*", "gate",
                                               "*router*", "*_gate", NULL};

/* GPT-2 and its kin keep these transposed, in Conv1D modules, which no loader replaces. */
static const char *const conv1d_layers[] = {"c_attn", "q_attn", "c_proj", "c_fc", NULL};
static const char *const conv1d_models[] = {
    "gpt2", "gpt-sw3", "openai-gpt", "imagegpt", "decision_transformer", NULL};

/* vLLM fuses each of these sets into one matrix. */
static const char *const fused_sets[][4] = {{"q_proj", "k_proj", "v_proj"},
                                            {"query", "key", "value"},
                                            {"gate_proj", "up_proj"},
                                            {"w1", "w3"},
                                            {"q_a_proj", "kv_a_proj_with_mqa"}};

const char *explain(verdict reached) {
    static const char *const texts[] = {
        [CHOSEN] = "",
        [DEQUANTISING] = "",
        [NOT_A_MATRIX] = "not a matrix",
        [NOT_FLOAT] = "not f32, f16 or bf16",
        [SKIPPED] = "matches --skip",
        [NOT_IN_ONLY] = "doesn't match --only",
        [SENSITIVE] = "an embedding, output head, norm or router",
        [NOT_LINEAR] = "not a known linear layer",
        [CONV1D] = "a Conv1D layer, which loaders can't read from a quantised folder",
        [UNDIVIDED] = "the block doesn't divide it",
        [UNPACKABLE] = "mxfp4 needs an even width, and a name that ends in `weight`",
        [FUSED] = "loaders fuse it with a weight that stays float",
    };
    return texts[reached];
}

/* ---- One weight ---------------------------------------------------------------------------- */

static bool for_loaders(const plan *p) { return p->model.is_folder && p->scheme->has_loaders; }

/* "a.b" of "a.b.weight". The caller frees it. */
static char *module_of(const char *name) {
    const char *dot = strrchr(name, '.');
    return new_text("%.*s", dot ? (int)(dot - name) : (int)strlen(name), name);
}

static const char *layer_of(const char *module) {
    const char *dot = strrchr(module, '.');
    return dot ? dot + 1 : module;
}

/* A user's pattern may match any part of a name. */
static bool holds_pattern(const char *name, const char *pattern) {
    char *anywhere = new_text("*%s*", pattern);
    bool found = matches_any(name, (const char *[]){anywhere, NULL});
    free(anywhere);
    return found;
}

/* With `spelled`, only patterns that hold that text count. */
static bool holds_any(const char *name, const char *const *patterns, const char *spelled) {
    for (; *patterns; patterns++)
        if (strstr(*patterns, spelled) && holds_pattern(name, *patterns)) return true;
    return false;
}

static verdict judge_name(const plan *p, const char *name, const char *layer) {
    const char *const *only = p->given->only;
    const char *model_type = json_string_value(json_object_get(p->model.config, "model_type"));
    if (holds_any(name, p->given->skip, "")) return SKIPPED;
    if (*only && !holds_any(name, only, "")) return NOT_IN_ONLY;
    if ((matches_any(layer, sensitive_layers) || strstr(name, "router.")) &&
        (for_loaders(p) || !holds_any(name, only, layer)))
        return SENSITIVE;
    if (!*only && !matches_any(layer, linear_layers)) return NOT_LINEAR;
    if ((!*only || for_loaders(p)) && !ends_with(name, ".weight")) return NOT_LINEAR;
    if (for_loaders(p) && model_type && matches_any(model_type, conv1d_models) &&
        matches_any(layer, conv1d_layers))
        return CONV1D;
    return CHOSEN;
}

static bool divides(block size, const weight *w) {
    lq_tensor view = weight_view(w);
    return view.shape[0] % size.rows == 0 && (size.cols == 0 || view.shape[1] % size.cols == 0);
}

static verdict judge(const plan *p, const weight *w) {
    lq_tensor view = weight_view(w);
    if (view.rank != 2 || w->data.tensor->bytes == 0) return NOT_A_MATRIX;
    if (!is_float(view.type) && !w->scale.tensor) return NOT_FLOAT;
    char *module = module_of(w->name);
    verdict by_name = judge_name(p, w->name, layer_of(module));
    free(module);
    if (by_name != CHOSEN) return by_name;
    if (for_loaders(p) && !divides(p->given->block, w)) return UNDIVIDED;
    if (p->scheme->codes == LQ_E2M1 && (view.shape[1] % 2 || !ends_with(w->name, "weight")))
        return UNPACKABLE;
    return CHOSEN;
}

/* ---- Weights that loaders fuse ------------------------------------------------------------- */

/* A name that all members of the weight's set share, or NULL. A layer's experts are one set. */
static char *fused_set(const weight *w) {
    if (w->data.tensor->rank < 2) return NULL;
    const char *experts = strstr(w->name, ".experts.");
    if (experts && ends_with(w->name, ".weight"))
        return new_text("%.*s.experts", (int)(experts - w->name), w->name);
    char *module = module_of(w->name), *set = NULL;
    const char *layer = layer_of(module);
    for (size_t i = 0; i < COUNT(fused_sets) && !set; i++)
        if (matches_any(layer, fused_sets[i]))
            set = new_text("%.*s%s", (int)(layer - module), module, fused_sets[i][0]);
    free(module);
    return set;
}

static void keep_sets_together(plan *p) {
    json_t *float_sets = json_object();
    for (size_t i = 0; i < p->weights.count; i++) {
        char *set = p->verdicts[i] != CHOSEN ? fused_set(&p->weights.items[i]) : NULL;
        if (set) json_object_set_new(float_sets, set, json_null());
        free(set);
    }
    for (size_t i = 0; i < p->weights.count; i++) {
        char *set = p->verdicts[i] == CHOSEN ? fused_set(&p->weights.items[i]) : NULL;
        if (set && json_object_get(float_sets, set)) p->verdicts[i] = FUSED;
        free(set);
    }
    json_decref(float_sets);
}

/* ---- The whole model ----------------------------------------------------------------------- */

/* A pattern that matches nothing is probably mistyped. */
static void check_patterns(const weights *all, const char *option, const char *const *patterns) {
    for (; *patterns; patterns++) {
        size_t i = 0;
        while (i < all->count && !holds_pattern(all->items[i].name, *patterns)) i++;
        if (i == all->count) die_of_usage("%s '%s' matches no tensor", option, *patterns);
    }
}

static const weight *first_kept_for(const plan *p, verdict reason) {
    for (size_t i = 0; i < p->weights.count; i++)
        if (p->verdicts[i] == reason) return &p->weights.items[i];
    return NULL;
}

/* The largest power of two up to 128 that divides the lengths of all undivided weights. */
static int64_t fitting_side(const plan *p, int axis) {
    int64_t lengths = 128;
    for (size_t i = 0; i < p->weights.count; i++)
        if (p->verdicts[i] == UNDIVIDED || p->verdicts[i] == FUSED)
            lengths |= weight_view(&p->weights.items[i]).shape[axis];
    return lengths & -lengths; /* the lowest bit that any of them has */
}

_Noreturn static void die_of_nothing_chosen(const plan *p) {
    const weight *example = first_kept_for(p, UNDIVIDED);
    int64_t rows = fitting_side(p, 0), cols = fitting_side(p, 1), side = least(rows, cols);
    if (example && p->scheme->any_block && cols > 1)
        die("nothing to quantise: loaders need %" PRId64 "x%" PRId64 " blocks to divide a weight, "
            "but %s is %s; --block-size %" PRId64 "x%" PRId64 " fits",
            p->given->block.rows, p->given->block.cols, example->name,
            format_shape(2, weight_view(example).shape).text, side, side > 1 ? side : cols);
    if (!example) example = first_kept_for(p, CONV1D);
    if (!example) example = first_kept_for(p, FUSED);
    if (!example) example = first_kept_for(p, UNPACKABLE);
    if (example)
        die("nothing to quantise: %s stays float (%s)", example->name,
            explain(p->verdicts[example - p->weights.items]));
    die("nothing to quantise: no matrix in %s is selected as a linear layer's weight; "
        "`lanequant inspect` lists the names, and --only chooses among them",
        p->model.path);
}

void choose_weights(plan *p) {
    p->verdicts = allocate(p->weights.count, sizeof(verdict));
    check_patterns(&p->weights, "--only", p->given->only);
    check_patterns(&p->weights, "--skip", p->given->skip);
    for (size_t i = 0; i < p->weights.count; i++)
        p->verdicts[i] = p->scheme ? judge(p, &p->weights.items[i]) : DEQUANTISING;
    if (p->scheme && for_loaders(p)) keep_sets_together(p);
    for (size_t i = 0; i < p->weights.count; i++) p->chosen += p->verdicts[i] == CHOSEN;
    if (p->scheme && p->chosen == 0) die_of_nothing_chosen(p);
    if (!p->scheme && p->weights.quantised == 0)
        die("nothing to dequantise: %s has no quantised weights", p->model.path);
}

json_t *kept_modules(const plan *p) {
    /* A tied head has no tensor of its own, but loaders would still replace its module. */
    json_t *modules = json_pack("[s]", "lm_head");
    for (size_t i = 0; i < p->weights.count; i++) {
        const weight *w = &p->weights.items[i];
        bool stacked_experts = w->data.tensor->rank == 3 && strstr(w->name, ".experts.");
        bool matrix = w->data.tensor->rank == 2 && ends_with(w->name, ".weight");
        if (p->verdicts[i] == CHOSEN || !(matrix || stacked_experts)) continue;
        char *module = module_of(w->name);
        const char *last = json_string_value(json_array_get(modules, json_array_size(modules) - 1));
        if (strcmp(module, "lm_head") != 0 && strcmp(module, last) != 0)
            json_array_append_new(modules, json_string(module));
        free(module);
    }
    return modules;
}
