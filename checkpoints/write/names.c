#include "checkpoints/write/names.h"

#include <string.h>

#include "checkpoints/files/text.h"

#define DIGITS "0123456789"

/* These are shell patterns for a layer's name. */
// clang-format off
static const char *const linear_layers[] = {
    "*_proj", "*_proj_*", "proj", "proj_*", "[qkvo]", "qkv", "[Ww]qkv", "[Ww][123iqkvo]", "W_*",
    "w[iqkvo]_*", "wkv*", "fc[0-9]*", "fc_*", "query", "key", "value", "query_key_value", "dense*",
    "*_dense", "*_lin", "lin", "lin[12]", "linear*", "*_linear", "c_attn", "c_fc", "to_*", NULL};
/* The members of a torch.nn.Sequential have only numbers as names. */
static const char *const linear_modules[] = {
    "*.to_out.[0-9]", "to_out.[0-9]", "*mlp.[0-9]", "*.ffn.[0-9]", "*.net.[0-9]", NULL};

static const char *const vocabulary_layers[] = {
    "*embed*", "wte", "wpe", "shared", "lm_head", NULL};
static const char *const other_sensitive_layers[] = {
    "*_emb", "*_bias", "*head", "*norm*", "gate", "*_gate", "*router*", "wg", NULL};

static const char *const input_sets[][4] = {
    {"q_proj", "k_proj", "v_proj"}, {"query", "key", "value"}, {"wq", "wk", "wv"},
    {"to_q", "to_k", "to_v"}, {"gate_proj", "up_proj"}, {"w1", "w3"}, {"c_fc_0", "c_fc_1"},
    {"q_a_proj", "kv_a_proj_with_mqa"}, {"wq_a", "wkv", "wkv_a_with_mqa"},
    {"in_proj_qkv", "in_proj_z"}, {"in_proj_b", "in_proj_a"}};
// clang-format on

short_text module_of(const char *name) {
    const char *dot = strrchr(name, '.');
    return text_of("%.*s", dot ? (int)(dot - name) : (int)strlen(name), name);
}

static bool starts_with_number(const char *part) {
    size_t digits = strspn(part, DIGITS);
    return digits > 0 && part[digits] == '.';
}

bool is_in_block(const char *module) {
    for (const char *at = module; *at; at++)
        if ((at == module || at[-1] == '.') && starts_with_number(at)) return true;
    return false;
}

bool is_known_linear(const char *module) {
    return matches_any(last_part(module), linear_layers) || matches_any(module, linear_modules);
}

bool is_vocabulary(const char *module) { return matches_any(last_part(module), vocabulary_layers); }

bool is_head(const char *module) { return ends_with(module, "head"); }

bool is_sensitive(const char *module) {
    if (starts_with(last_part(module), "linear_")) return false;
    if (same_text(last_part(module), "output")) return !is_in_block(module);
    return is_vocabulary(module) || matches_any(last_part(module), other_sensitive_layers) ||
           strstr(module, "router.");
}

bool is_expert_stack(const char *name) {
    static const char *const stacks[] = {"*experts.*", "*moe.*", "*put_linear.weight", NULL};
    return matches_any(name, stacks);
}

int experts_length(const char *name) {
    const char *found = strstr(name, ".experts.");
    if (!found || !starts_with_number(found + strlen(".experts."))) return 0;
    return (int)(found + strlen(".experts") - name);
}

short_text input_set(const char *module) {
    const char *layer = last_part(module), *first = layer;
    for (size_t i = 0; i < COUNT(input_sets); i++)
        if (is_listed(layer, input_sets[i])) first = input_sets[i][0];
    return text_of("%.*s%s", (int)(layer - module), module, first);
}
