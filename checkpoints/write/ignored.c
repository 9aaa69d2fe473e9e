/* Loaders rename modules mostly at the start of their names, so the patterns match the end. Each
 * float module gets the shortest ending that no quantised module has, such as ".gate" for
 * "model.layers.0.mlp.gate". A number in the ending becomes \d+ if it then still matches no
 * quantised module. With the quantised names sorted by their endings, a binary search finds such an
 * ending. */
#include "checkpoints/write/ignored.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "checkpoints/files/text.h"
#include "checkpoints/write/loaders.h"
#include "checkpoints/write/names.h"

/* What has a meaning in a regular expression, apart from the dot. */
#define SPECIAL "\\^$*+?()[]{}|"
/* Matches a name that is in no numbered block, such as "lm_head". */
#define OUTSIDE_EVERY_BLOCK "(?!(.*\\.)?\\d+\\.).*"

/* ---- Comparing names from their ends ------------------------------------------------------- */

typedef struct module_name {
    const char *text;
    size_t length; /* without ".weight" */
} module_name;

enum { AT_START = -1, ANY_NUMBER = 256 }; /* the symbols that are not bytes */

/* Takes the last symbol off a name: a byte, or with `any_number` a whole part that is a number. */
static int take_last(module_name *name, bool any_number) {
    if (name->length == 0) return AT_START;
    size_t start = name->length;
    if (any_number && name->text[start] == '.')
        while (start > 0 && isdigit((unsigned char)name->text[start - 1])) start--;
    if (start < name->length && start > 0 && name->text[start - 1] == '.') {
        name->length = start;
        return ANY_NUMBER;
    }
    return (unsigned char)name->text[--name->length];
}

/* Compares as strcmp does, but backwards. It leaves in *a what precedes the first symbol that
 * differs. `a` counts as equal to any name that ends with it if `ending_suffices`. */
static int compare_endings(module_name *a, module_name b, bool any_number, bool ending_suffices) {
    for (;;) {
        int mine = take_last(a, any_number), theirs = take_last(&b, any_number);
        if (mine == AT_START && (ending_suffices || theirs == AT_START)) return 0;
        if (mine != theirs) return mine - theirs;
    }
}

static int by_exact_ending(const void *left, const void *right) {
    module_name a = *(const module_name *)left;
    return compare_endings(&a, *(const module_name *)right, false, false);
}

static int by_general_ending(const void *left, const void *right) {
    module_name a = *(const module_name *)left;
    return compare_endings(&a, *(const module_name *)right, true, false);
}

/* ---- Endings that no quantised module has -------------------------------------------------- */

typedef struct sorted_names {
    module_name *items;
    size_t count;
    bool any_number;
} sorted_names;

static module_name module_in(const plan *p, const entry *e) {
    const char *last = last_part(e->name), *experts = strstr(e->name, ".experts.");
    /* The loader of FP8 replaces all of a layer's experts as one module. */
    if (experts && is_block_fp8(p->scheme)) last = experts + strlen(".experts.");
    return (module_name){e->name, last > e->name ? (size_t)(last - 1 - e->name) : strlen(last)};
}

static sorted_names sort_quantised(const plan *p, bool any_number) {
    sorted_names names = {calloc(p->chosen + 1, sizeof(module_name)), 0, any_number};
    if (!names.items) return names;
    for (const entry *e = p->entries; e < p->entries + p->count; e++)
        if (e->verdict == CHOSEN) names.items[names.count++] = module_in(p, e);
    qsort(names.items, names.count, sizeof(module_name),
          any_number ? by_general_ending : by_exact_ending);
    return names;
}

/* The start of the name's shortest ending of whole parts that none of the others has, or NULL. A
 * binary search meets both of a name's neighbours, and no other name shares more with it. */
static const char *own_ending(module_name name, const sorted_names *others) {
    size_t start = name.length - 1;
    for (size_t low = 0, high = others->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        module_name rest = name;
        int order = compare_endings(&rest, others->items[middle], others->any_number, true);
        if (order == 0) return NULL;
        if (rest.length < start) start = rest.length;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    /* A number alone says too little about a module that the checkpoint doesn't show. */
    while (start > 0 && (name.text[start - 1] != '.' || isdigit((unsigned char)name.text[start])))
        start--;
    /* A lone "proj" needs its dot, or it would match layers that a loader renames to "q_proj". */
    if (start > 0 && !memchr(name.text + start, '.', name.length - start)) start--;
    return name.text + start;
}

/* The text from `start` to `end`, as a regular expression. */
static short_text escaped(const char *start, const char *end, bool any_number) {
    short_text pattern;
    char *out = pattern.text;
    const char *full = out + sizeof pattern.text - 4;
    for (const char *in = start; in < end && out < full;) {
        size_t digits = any_number && in > start && in[-1] == '.' ? strspn(in, "0123456789") : 0;
        if (digits && in[digits] == '.') {
            out = stpcpy(out, "\\d+");
            in += digits;
            continue;
        }
        if (strchr("." SPECIAL, *in)) *out++ = '\\';
        *out++ = *in++;
    }
    *out = '\0';
    return pattern;
}

/* ---- The lists ----------------------------------------------------------------------------- */

static bool needs_ignoring(const plan *p, const entry *e) {
    int rank = entry_view(e).rank;
    if (e->verdict == CHOSEN || continues_stack(e) || module_in(p, e).length == 0) return false;
    return rank == 2 ? ends_with(e->name, ".weight") : rank == 3 && is_expert_stack(e->name);
}

static short_text text_of_module(module_name name) {
    return text_of("%.*s", (int)name.length, name.text);
}

/* A name that a loader would take for a regular expression becomes one that matches only itself. */
static bool add_names(const plan *p, json_t *list, const char *prefix, problem *why) {
    bool valid = try_set(list, "lm_head", json_null(), why); /* it has no tensor if it is tied */
    for (const entry *e = p->entries; valid && e < p->entries + p->count; e++) {
        if (!needs_ignoring(p, e)) continue;
        short_text name = text_of_module(module_in(p, e));
        if (*prefix ? starts_with(name.text, prefix) : strpbrk(name.text, SPECIAL) != NULL)
            name = text_of("%s%s$", prefix, escaped(name.text, strchr(name.text, 0), false).text);
        valid = try_set(list, name.text, json_null(), why);
    }
    return valid;
}

static bool add_patterns(const plan *p, json_t *list, const char *prefix, problem *why) {
    bool only_blocks = true; /* whether every quantised module is in a numbered block */
    for (const entry *e = p->entries; e < p->entries + p->count; e++)
        only_blocks &= e->verdict != CHOSEN || is_in_block(text_of_module(module_in(p, e)).text);
    sorted_names general = sort_quantised(p, true), exact = sort_quantised(p, false);
    json_t *endings = json_object(), *unused;
    bool valid = general.items && exact.items && add_hidden_float_modules(p, endings, why) &&
                 (!only_blocks ||
                  try_set(list, text_of("%s" OUTSIDE_EVERY_BLOCK, prefix).text, json_null(), why));

    for (const entry *e = p->entries; valid && e < p->entries + p->count; e++) {
        module_name name = module_in(p, e);
        if (!needs_ignoring(p, e) || (only_blocks && !is_in_block(text_of_module(name).text)))
            continue;
        const char *general_start = own_ending(name, &general), *end = name.text + name.length;
        const char *start = general_start ? general_start : own_ending(name, &exact);
        if (start)
            valid = try_set(endings, escaped(start, end, general_start).text, json_null(), why);
    }
    const char *ending;
    json_object_foreach(endings, ending, unused) {
        valid = valid && try_set(list, text_of("%s.*%s$", prefix, ending).text, json_null(), why);
    }
    json_decref(endings);
    free(general.items);
    free(exact.items);
    return valid;
}

json_t *ignored_modules(const plan *p, const char *prefix, bool with_patterns) {
    json_t *set = json_object(), *list = json_array(), *unused;
    problem why;
    bool valid =
        add_names(p, set, prefix, &why) && (!with_patterns || add_patterns(p, set, prefix, &why));
    const char *item;
    json_object_foreach(set, item, unused) {
        valid = valid && json_array_append_new(list, json_string(item)) == 0;
    }
    json_decref(set);
    if (valid) return list;
    json_decref(list);
    return NULL;
}
