#include "checkpoints/stale.h"

#include "checkpoints/declared.h"

void clean_config(json_t *config) {
    json_t *places[] = {config, json_object_get(config, NESTED_CONFIG)};
    for (size_t i = 0; i < COUNT(places); i++) {
        for (const char *const *key = config_keys; *key; key++) json_object_del(places[i], *key);
        json_object_del(places[i], "expert_dtype");
    }
}

void clean_params(json_t *params) {
    for (const char *const *key = params_keys; *key; key++) json_object_del(params, *key);
}

void clean_metadata(json_t *metadata) {
    static const char *const stale[] = {
        VERSION_KEY,           SCHEME_KEY,          BLOCK_KEY, MARKERS_KEY,
        "quantization_config", "auto_gptq_version", NULL};
    const char *key;
    json_t *unused;
    void *next;
    json_object_foreach_safe(metadata, next, key, unused) {
        if (is_listed(key, stale) || starts_with(key, WEIGHT_KEY) || starts_with(key, FLAT_KEY) ||
            starts_with(key, "gptq_"))
            json_object_del(metadata, key);
    }
}

bool is_side_file(const char *name) {
    for (const layout *const *each = layouts; *each; each++)
        if ((*each)->side_file && same_text(name, (*each)->side_file)) return true;
    return false;
}
