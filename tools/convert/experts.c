#include "convert/experts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "checkpoints/files/text.h"
#include "io/console.h"

/* Llama 4's stacks are transposed. With compressed-tensors, transformers gives each of its experts
 * separate layers instead. */
static const char *const llama4[] = {"llama4*", NULL};
/* transformers stacks these models' experts itself, so it takes separate ones in any scheme. */
static const char *const stacked_on_loading[] = {"qwen[23]_moe", "qwen3_5_moe*", "qwen3_next",
                                                 NULL};

/* Each stack holds one or two of an expert's layers, one after the other. */
static const struct stack_kind {
    const char *name, *layers[2];
    int count;
} kinds[] = {{"down_proj", {"down_proj"}, 1}, {"gate_up_proj", {"gate_proj", "up_proj"}, 2}};

typedef struct listing {
    plan *p;
    size_t room;
    bool *joined; /* for each weight, whether it has gone into a stack */
} listing;

bool keeps_experts_apart(const plan *p) {
    return has_model_type(p, llama4) && p->for_loaders && p->scheme->style == COMPRESSED_TENSORS;
}

tile tile_in_stack(const slice *s, tile part) {
    int64_t row = s->first_row + part.row;
    return s->transposed ? (tile){s->matrix, part.col, row, part.cols, part.rows}
                         : (tile){s->matrix, row, part.col, part.rows, part.cols};
}

static void add_entry(listing *list, char *name, const weight *source, const slice *part) {
    plan *p = list->p;
    if (p->count == MAX_TENSORS)
        die("the output's tensors would be over the limit of %d", MAX_TENSORS);
    if (p->count == list->room) p->entries = reallocate(p->entries, list->room *= 2, sizeof(entry));
    p->entries[p->count++] =
        (entry){.name = name,
                .source = source,
                .slice = part ? memcpy(allocate(1, sizeof *part), part, sizeof *part) : NULL};
}

/* `length` is that of "model.layers.0.mlp.experts." in `name`. */
static char *expert_name(const char *name, int length, int64_t expert, const char *layer) {
    return new_text("%.*s%" PRId64 ".%s.weight", length, name, expert, layer);
}

/* Adds an entry for each matrix in a stack. Returns false if the weight is no stack. */
static bool split_stack(listing *list, const weight *w, bool transposed) {
    const char *last = last_part(w->name);
    int length = (int)(last - w->name);
    const struct stack_kind *kind = &kinds[same_text(last, kinds[1].name)];
    if (weight_view(w).rank != 3 || !strstr(w->name, ".experts.") || !same_text(last, kind->name))
        return false;
    slice s = {.stack = weight_grid(w), .transposed = transposed};
    int64_t rows = transposed ? s.stack.cols : s.stack.rows;
    if (w->data.tensor->bytes == 0 || rows % kind->count || !gives_floats(w)) return false;
    s.expert = (grid){1, rows / kind->count, transposed ? s.stack.rows : s.stack.cols, 0};
    for (; s.matrix < s.stack.matrices; s.matrix++) {
        for (int i = 0; i < kind->count; i++) {
            s.first_row = i * s.expert.rows;
            add_entry(list, expert_name(w->name, length, s.matrix, kind->layers[i]), w, &s);
        }
    }
    return true;
}

static const weight *find_expert(const plan *p, const char *name, int length, int64_t expert,
                                 const char *layer) {
    char *wanted = expert_name(name, length, expert, layer);
    const weight *found = weight_named(p->weights, wanted);
    free(wanted);
    return found;
}

/* Adds the entries that put one layer's separate experts into a stack, as Llama 4 has it. */
static void join_stack(listing *list, const char *name, int length, const struct stack_kind *kind) {
    const plan *p = list->p;
    slice s = {.transposed = true, .joins = true};
    while (find_expert(p, name, length, s.stack.matrices, "down_proj")) s.stack.matrices++;
    for (; s.matrix < s.stack.matrices; s.matrix++) {
        for (int i = 0; i < kind->count; i++) {
            const weight *w = find_expert(p, name, length, s.matrix, kind->layers[i]);
            bool valid = w && weight_view(w).rank == 2 && gives_floats(w);
            grid own = valid ? weight_grid(w) : s.expert;
            if (s.matrix == 0 && i == 0) s.expert = own;
            if (!valid || own.rows != s.expert.rows || own.cols != s.expert.cols)
                die("%.*s%" PRId64 ".%s.weight is missing, or unlike the other experts'", length,
                    name, s.matrix, kind->layers[i]);
            s.stack.rows = own.cols;
            s.stack.cols = own.rows * kind->count;
            s.first_row = i * own.rows;
            add_entry(list, new_text("%.*s%s", length, name, kind->name), w, &s);
            list->joined[w - p->weights->items] = true;
        }
    }
}

void list_entries(plan *p) {
    bool is_llama4 = has_model_type(p, llama4);
    bool split =
        keeps_experts_apart(p) || (p->for_loaders && has_model_type(p, stacked_on_loading));
    listing list = {p, p->weights->count + 1, allocate(p->weights->count, sizeof(bool))};
    p->entries = reallocate(NULL, list.room, sizeof(entry));
    for (size_t i = 0; i < p->weights->count; i++) {
        const weight *w = &p->weights->items[i];
        /* In the order of names, this is the first of a layer's separate experts. */
        if (is_llama4 && !split && ends_with(w->name, ".experts.0.down_proj.weight")) {
            int length = (int)(strlen(w->name) - strlen("0.down_proj.weight"));
            for (size_t k = 0; k < COUNT(kinds); k++) join_stack(&list, w->name, length, &kinds[k]);
        }
        if (!list.joined[i] && !(split && split_stack(&list, w, is_llama4)))
            add_entry(&list, w->name, w, NULL);
    }
    free(list.joined);
}
