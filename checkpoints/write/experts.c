#include "checkpoints/write/experts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "checkpoints/files/text.h"
#include "checkpoints/output/files.h"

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
    problem *why;
} listing;

bool keeps_experts_apart(const plan *p) {
    return has_model_type(p, llama4) && p->for_loaders && p->scheme->format;
}

tile tile_in_stack(const slice *s, tile part) {
    int64_t row = s->first_row + part.row;
    return s->transposed ? (tile){s->matrix, part.col, row, part.cols, part.rows}
                         : (tile){s->matrix, row, part.col, part.rows, part.cols};
}

/* A slice's entry gets a copy of the name. */
static bool add_entry(listing *list, const char *name, const weight *source, const slice *part) {
    plan *p = list->p;
    if (p->count == MAX_TENSORS)
        return refuse(list->why, "the output's tensors would be over the limit of %d", MAX_TENSORS);
    if (p->scheme && strlen(source->name) > MAX_NAME_BYTES)
        return refuse(list->why, "the name %.64s... is over the limit of %d bytes", source->name,
                      MAX_NAME_BYTES);
    if (p->count == list->room) {
        list->room += list->room ? list->room : p->weights->count;
        entry *moved = realloc(p->entries, list->room * sizeof(entry));
        if (!moved) return refuse_for_memory(list->why);
        p->entries = moved;
    }
    entry *added = &p->entries[p->count++];
    *added = (entry){.name = source->name, .source = source};
    if (!part) return true;
    if (!(added->slice = try_allocate(1, sizeof *part, list->why))) return false;
    *added->slice = *part;
    return (added->name = try_text(list->why, "%s", name));
}

/* `length` is that of "model.layers.0.mlp.experts." in `name`. */
static short_text expert_name(const char *name, int length, int64_t expert, const char *layer) {
    return text_of("%.*s%" PRId64 ".%s.weight", length, name, expert, layer);
}

/* Adds an entry for each matrix of a stack, or one for any other weight. */
static bool split_stack(listing *list, const weight *w, bool transposed) {
    const char *last = last_part(w->name);
    int length = (int)(last - w->name);
    const struct stack_kind *kind = &kinds[same_text(last, kinds[1].name)];
    slice s = {.stack = weight_grid(w), .transposed = transposed};
    int64_t rows = transposed ? s.stack.cols : s.stack.rows;
    if (weight_view(w).rank != 3 || !strstr(w->name, ".experts.") || !same_text(last, kind->name) ||
        w->data.tensor->bytes == 0 || rows % kind->count || !gives_floats(w))
        return add_entry(list, w->name, w, NULL);
    s.expert = (grid){1, rows / kind->count, transposed ? s.stack.rows : s.stack.cols, 0};
    for (; s.matrix < s.stack.matrices; s.matrix++) {
        for (int i = 0; i < kind->count; i++) {
            s.first_row = i * s.expert.rows;
            if (!add_entry(list, expert_name(w->name, length, s.matrix, kind->layers[i]).text, w,
                           &s))
                return false;
        }
    }
    return true;
}

/* Adds the entries that put one layer's separate experts into a stack, as Llama 4 has it. */
static bool join_stack(listing *list, const char *name, const struct stack_kind *kind) {
    const weights *all = list->p->weights;
    int length = (int)(strlen(name) - strlen("0.down_proj.weight"));
    slice s = {.transposed = true, .joins = true};
    while (weight_named(all, expert_name(name, length, s.stack.matrices, "down_proj").text))
        s.stack.matrices++;
    for (; s.matrix < s.stack.matrices; s.matrix++) {
        for (int i = 0; i < kind->count; i++) {
            short_text wanted = expert_name(name, length, s.matrix, kind->layers[i]);
            const weight *w = weight_named(all, wanted.text);
            bool valid = w && weight_view(w).rank == 2 && gives_floats(w);
            grid own = valid ? weight_grid(w) : s.expert;
            if (s.matrix == 0 && i == 0) s.expert = own;
            if (!valid || own.rows != s.expert.rows || own.cols != s.expert.cols)
                return refuse(list->why, "%s is missing, or unlike the other experts'",
                              wanted.text);
            s.stack.rows = own.cols;
            s.stack.cols = own.rows * kind->count;
            s.first_row = i * own.rows;
            if (!add_entry(list, text_of("%.*s%s", length, name, kind->name).text, w, &s))
                return false;
            list->joined[w - all->items] = true;
        }
    }
    return true;
}

bool list_entries(plan *p, problem *why) {
    bool is_llama4 = has_model_type(p, llama4);
    bool split =
        keeps_experts_apart(p) || (p->for_loaders && has_model_type(p, stacked_on_loading));
    listing list = {p, 0, try_allocate(p->weights->count, sizeof(bool), why), why};
    bool valid = list.joined;
    for (size_t i = 0; valid && i < p->weights->count; i++) {
        const weight *w = &p->weights->items[i];
        /* In the order of names, this is the first of a layer's separate experts. */
        if (is_llama4 && !split && ends_with(w->name, ".experts.0.down_proj.weight"))
            valid = join_stack(&list, w->name, &kinds[0]) && join_stack(&list, w->name, &kinds[1]);
        if (valid && !list.joined[i])
            valid = split ? split_stack(&list, w, is_llama4) : add_entry(&list, w->name, w, NULL);
    }
    free(list.joined);
    return valid;
}
