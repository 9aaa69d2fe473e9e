#include "checkpoints/output/replaced.h"

#include <string.h>
#include <sys/stat.h>

#include "checkpoints/checkpoint.h"
#include "checkpoints/files/text.h"
#include "checkpoints/stale.h"

enum { NAMES_IN_MESSAGE = 5 };

/* What loaders look for, before ".safetensors" or ".safetensors.index.json". */
static const char *const model_stems[] = {"model", "diffusion_pytorch_model", "consolidated", NULL};

/* What libraries save beside a model's weights. They count as a model's own only in a folder that
 * has such weights. */
// clang-format off
static const char *const companions[] = {
    "config.json", "params.json", "generation_config.json", "tokenizer.json", "tokenizer.model",
    "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "vocab.json",
    "vocab.txt", "merges.txt", "spiece.model", "chat_template.json", "chat_template.jinja",
    "preprocessor_config.json", "processor_config.json", NULL};
// clang-format on

/* ---- A model's own files ------------------------------------------------------------------- */

static bool add_if_file(json_t *names, const char *folder, const char *name, problem *why) {
    short_text path = path_in(folder, name);
    return !path_exists(path.text) || is_folder(path.text) ||
           try_set(names, name, json_null(), why);
}

bool add_model_files(json_t *names, const char *folder, const char *inside, problem *why) {
    bool valid = true;
    for (const char *const *stem = model_stems; valid && *stem; stem++) {
        short_text lone = text_of("%s%s.safetensors", inside, *stem);
        short_text index = text_of("%s.index.json", lone.text);
        valid = add_if_file(names, folder, lone.text, why) &&
                add_if_file(names, folder, index.text, why);
        json_t *document = NULL, *value;
        valid = valid && load_if_present(folder, index.text, &document, why);
        const char *unused;
        json_object_foreach(json_object_get(document, "weight_map"), unused, value) {
            const char *listed = json_string_value(value);
            if (!valid || !listed || strchr(listed, '/') || !ends_with(listed, ".safetensors"))
                continue;
            short_text name = text_of("%s%s", inside, listed);
            valid = json_object_get(names, name.text) || add_if_file(names, folder, name.text, why);
        }
        json_decref(document);
    }
    return valid;
}

/* ---- A whole folder ------------------------------------------------------------------------ */

typedef struct search {
    const char *root;
    json_t *written, *going;
    bool holds_model;        /* the sub-folder that is being visited */
    size_t foreign;          /* how many files may not go */
    short_text some_foreign; /* the first few of them */
} search;

static bool writes_inside(const search *s, const char *subfolder) {
    const char *name;
    json_t *unused;
    json_object_foreach(s->written, name, unused) {
        if (starts_with(name, subfolder)) return true;
    }
    return false;
}

static entry_visitor sort_entry;

// NOLINTNEXTLINE(misc-no-recursion): it enters only folders that the output has too
static bool walk(search *s, const char *inside, problem *why) {
    size_t before = json_object_size(s->going);
    if (!add_model_files(s->going, s->root, inside, why)) return false;
    bool outer = s->holds_model;
    s->holds_model = json_object_size(s->going) > before;
    bool valid = visit_folder(s->root, inside, sort_entry, s, why);
    s->holds_model = outer;
    return valid;
}

static bool sort_entry(void *state, const char *name, problem *why) {
    search *s = state;
    short_text path = path_in(s->root, name);
    struct stat status;
    if (lstat(path.text, &status)) return refuse_for_errno(why, path.text);
    bool subfolder = S_ISDIR(status.st_mode);
    short_text listed = text_of("%s%s", name, subfolder ? "/" : "");
    if (subfolder && writes_inside(s, listed.text)) return walk(s, listed.text, why);

    const char *last = file_name(listed.text);
    bool companion = s->holds_model && (is_side_file(last) || is_listed(last, companions));
    if (companion || json_object_get(s->written, listed.text) || json_object_get(s->going, name))
        return try_set(s->going, name, json_null(), why);
    if (s->foreign++ < NAMES_IN_MESSAGE)
        s->some_foreign =
            text_of("%s%s%.256s", s->some_foreign.text, s->foreign > 1 ? ", " : "", listed.text);
    return true;
}

bool check_replaceable(const char *folder, json_t *written, json_t *going, problem *why) {
    search s = {.root = folder, .written = written, .going = going};
    if (is_folder(folder) && !walk(&s, "", why)) return false;
    if (s.foreign > NAMES_IN_MESSAGE)
        s.some_foreign =
            text_of("%s and %zu more", s.some_foreign.text, s.foreign - NAMES_IN_MESSAGE);
    return !s.foreign || refuse(why,
                                "%s holds %s, which --force won't delete: it replaces only a "
                                "model's own files and those that this run writes",
                                folder, s.some_foreign.text);
}
