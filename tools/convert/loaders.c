#include "convert/loaders.h"

#include <stdlib.h>
#include <string.h>

#include "checkpoints/files/text.h"
#include "convert/names.h"
#include "io/console.h"

/* A matrix with an unknown name and a side under this is more likely a table than a layer. */
enum { LEAST_UNKNOWN_SIDE = 32 };

/* ---- What a model's structure doesn't show ------------------------------------------------- */

enum { IN_FP8 = 1, IN_UNPACKED = 2, IN_PACKED = 4, IN_COMPRESSED = 6, IN_ALL = 7 };

/* The model types and modules are shell patterns. */
typedef struct exception {
    int schemes;
    verdict verdict;
    const char *model_types[8], *modules[8];
} exception;

// clang-format off
static const exception exceptions[] = {
    {IN_ALL, CUSTOM_LAYER, {"gpt2", "gpt-sw3", "openai-gpt", "imagegpt", "decision_transformer*", "clvp*"},
     {"*.c_attn", "*.q_attn", "*.c_proj", "*.c_fc"}},
    {IN_ALL, CUSTOM_LAYER, {"ibert"}, {"*"}},
    /* The loader of FP8 passes over subclasses of torch.nn.Linear. */
    {IN_FP8, CUSTOM_LAYER, {"falcon", "RefinedWeb*"}, {"*"}},

    {IN_FP8, READ_DIRECTLY, {"*"},
     {"*.dt_proj", "*.eh_proj", "*.weights_proj", "*DenseReluDense.wo", "*.mlp.wo", "*.wg", "*.classifier"}},
    {IN_FP8, READ_DIRECTLY, {"nllb-moe", "seamless_m4t*"}, {"*.fc2"}},
    {IN_FP8, READ_DIRECTLY, {"wavlm"}, {"*.attention.*"}},
    {IN_FP8, READ_DIRECTLY, {"gemma3n*"}, {"*_coefs"}},
};
// clang-format on

/* ---- The rules for one model --------------------------------------------------------------- */

struct loader_rules {
    const plan *p;
    bool has_blocks;
    bool applies[COUNT(exceptions)];
};

static bool is_inside_head(const char *module) {
    static const char *const heads[] = {"*head.*", "*heads.*", "*embed.*", NULL};
    return matches_any(module, heads);
}

loader_rules *loader_rules_new(const plan *p) {
    loader_rules *rules = allocate(1, sizeof *rules);
    rules->p = p;
    if (!p->for_loaders) return rules;
    int mine = p->scheme->style == FP8_CONFIG ? IN_FP8
               : is_four_bit(p->scheme)       ? IN_PACKED
                                              : IN_UNPACKED;
    for (size_t i = 0; i < COUNT(exceptions); i++)
        rules->applies[i] =
            exceptions[i].schemes & mine && (same_text(exceptions[i].model_types[0], "*") ||
                                             has_model_type(p, exceptions[i].model_types));
    for (const entry *e = p->entries; e < p->entries + p->count && !rules->has_blocks; e++) {
        char *module = module_of(e->name);
        rules->has_blocks = entry_view(e).rank == 2 && is_in_block(module, strlen(module));
        free(module);
    }
    return rules;
}

/* torch.nn.MultiheadAttention has this tensor, and reads its out_proj's weight itself. */
static bool is_in_torch_attention(const plan *p, const char *module) {
    if (!same_text(last_part(module), "out_proj")) return false;
    char *sibling = new_text("%.*sin_proj_weight", (int)(last_part(module) - module), module);
    bool found = weight_named(&p->weights, sibling) != NULL;
    free(sibling);
    return found;
}

/* Inside a model's repeated blocks, nearly every matrix called `weight` is a torch.nn.Linear. Outside
 * them lie the tables, heads and projectors that code tends to tie or to read directly. */
verdict judge_for_loaders(const loader_rules *rules, const entry *e, const char *module) {
    const plan *p = rules->p;
    lq_tensor view = entry_view(e);
    if (view.rank == 3) return STACKED;
    if (is_sensitive(module) || is_inside_head(module)) return SENSITIVE;
    if (!ends_with(e->name, ".weight")) return NOT_LINEAR;
    if (rules->has_blocks && !is_in_block(module, strlen(module))) return OUTSIDE_BLOCKS;
    bool plausible = rules->has_blocks && least(view.shape[0], view.shape[1]) >= LEAST_UNKNOWN_SIDE;
    if (!plausible && !is_known_linear(module) && !*p->given->only) return NOT_LINEAR;

    for (size_t i = 0; i < COUNT(exceptions); i++)
        if (rules->applies[i] && matches_any(module, exceptions[i].modules))
            return exceptions[i].verdict;
    if (is_in_torch_attention(p, module)) return READ_DIRECTLY;
    bool odd_experts = strstr(module, ".experts.") && !experts_length(e->name);
    return odd_experts && p->scheme->style == FP8_CONFIG ? CUSTOM_LAYER : CHOSEN;
}

json_t *hidden_float_modules(const plan *p) {
    json_t *endings = json_object();
    if (has_model_type(p, (const char *[]){"phimoe", NULL})) /* its checkpoints say "gate" */
        json_object_set_new(endings, "\\.router", json_null());
    return endings;
}
