#include "convert/plan.h"

#include <stdlib.h>

#include "checkpoints/files/text.h"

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
        [OUTSIDE_BLOCKS] = "outside the model's numbered blocks",
        [STACKED] = "stacked experts, which loaders can't read in this scheme",
        [CUSTOM_LAYER] = "a Conv1D or other custom layer, which loaders don't quantise",
        [READ_DIRECTLY] = "transformers uses this weight directly, without its scales",
        [REARRANGED] = "transformers rearranges it while loading, and loses scales of this scheme",
        [UNDIVIDED] = "the block doesn't divide it",
        [UNPACKABLE] =
            "4-bit codes need an even width (int4: a multiple of 8), and the name `weight`",
        [FUSED] = "loaders fuse it with a weight that stays float",
    };
    return texts[reached];
}

/* ---- Entries ------------------------------------------------------------------------------- */

lq_tensor entry_view(const entry *e) {
    lq_tensor view = weight_view(e->source);
    if (!e->slice) return view;
    grid g = e->slice->joins ? e->slice->stack : e->slice->expert;
    if (!e->slice->joins) return lq_matrix(NULL, view.type, g.rows, g.cols);
    return lq_view(NULL, view.type, 3, (int64_t[]){g.matrices, g.rows, g.cols});
}

bool continues_stack(const entry *e) {
    return e->slice && e->slice->joins && (e->slice->matrix || e->slice->first_row);
}

/* ---- What config.json says ----------------------------------------------------------------- */

static const char *const dtype_keys[] = {"torch_dtype", "dtype"};
static const char *const torch_names[] = {
    [LQ_F32] = "float32", [LQ_F16] = "float16", [LQ_BF16] = "bfloat16"};

/* LQ_NO_TYPE if the config gives none. */
static lq_type configured_type(const json_t *config) {
    for (size_t i = COUNT(dtype_keys); i-- > 0;) /* the newer key wins */
        for (lq_type type = LQ_F32; type <= LQ_BF16; type++)
            if (same_text(json_text(config, dtype_keys[i]), torch_names[type])) return type;
    return LQ_NO_TYPE;
}

void set_configured_type(json_t *config, lq_type type, bool add) {
    for (size_t i = 0; i < COUNT(dtype_keys); i++) {
        if (!json_object_get(config, dtype_keys[i])) continue;
        json_object_set_new(config, dtype_keys[i], json_string(torch_names[type]));
        add = false;
    }
    if (add) json_object_set_new(config, "dtype", json_string(torch_names[type]));
}

// NOLINTNEXTLINE(misc-no-recursion): the limit on JSON's nesting bounds it
static void collect_model_types(json_t *config, json_t *types) {
    if (*json_text(config, "model_type")) set_add(types, json_text(config, "model_type"));
    const char *key;
    json_t *part;
    json_object_foreach(config, key, part) { collect_model_types(part, types); }
}

bool has_model_type(const plan *p, const char *const *patterns) {
    const char *type;
    json_t *unused;
    json_object_foreach(p->model_types, type, unused) {
        if (matches_any(type, patterns)) return true;
    }
    return false;
}

/* ---- The plan ------------------------------------------------------------------------------ */

/* The type of the model's first float matrix. Norms don't count, as they often have a wider one. */
static lq_type stored_type(const weights *all) {
    for (const weight *w = all->items; w < all->items + all->count; w++)
        if (!w->coded && w->data.tensor->rank == 2 && is_float(w->data.tensor->type))
            return w->data.tensor->type;
    return LQ_BF16;
}

plan plan_new(const options *given, const scheme *target, const model_part *part) {
    plan p = {.given = given,
              .scheme = target,
              .folder = part->folder,
              .model = &part->model,
              .weights = &part->weights,
              .model_types = json_object(),
              .for_loaders = target && target->style != OWN_CONFIG && part->model.is_folder,
              .float_type = target ? configured_type(part->model.config) : given->dtype};
    if (p.float_type == LQ_NO_TYPE) p.float_type = stored_type(p.weights);
    collect_model_types(p.model->config, p.model_types);
    return p;
}

void plan_free(plan *p) {
    for (entry *e = p->entries; e < p->entries + p->count; e++) {
        if (e->slice) free(e->name);
        free(e->slice);
    }
    free(p->entries);
    json_decref(p->model_types);
}
