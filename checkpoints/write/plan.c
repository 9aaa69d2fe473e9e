#include "checkpoints/write/plan.h"

#include <stdlib.h>

#include "checkpoints/files/text.h"
#include "checkpoints/output/files.h"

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

bool set_configured_type(json_t *config, lq_type type, bool add, problem *why) {
    for (size_t i = 0; i < COUNT(dtype_keys); i++) {
        if (!json_object_get(config, dtype_keys[i])) continue;
        if (!try_set(config, dtype_keys[i], json_string(torch_names[type]), why)) return false;
        add = false;
    }
    return !add || try_set(config, "dtype", json_string(torch_names[type]), why);
}

// NOLINTNEXTLINE(misc-no-recursion): the limit on JSON's nesting bounds it
static bool collect_model_types(json_t *config, json_t *types, problem *why) {
    const char *type = json_text(config, "model_type"), *key;
    bool valid = !*type || try_set(types, type, json_null(), why);
    json_t *part;
    json_object_foreach(config, key, part) {
        valid = valid && collect_model_types(part, types, why);
    }
    return valid;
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

bool plan_start(plan *p, const request *asked, const checkpoint *model, const weights *all,
                problem *why) {
    const scheme *s = asked->scheme;
    *p = (plan){.asked = asked,
                .scheme = s,
                .folder = "",
                .model = model,
                .weights = all,
                .model_types = json_object(),
                .for_loaders =
                    s && (s->format || is_block_fp8(s)) && model->is_folder && !asked->in_memory,
                .float_type = s ? configured_type(model->config) : asked->dtype};
    if (p->float_type == LQ_NO_TYPE) p->float_type = stored_type(all);
    return collect_model_types(model->config, p->model_types, why);
}

void plan_free(plan *p) {
    for (entry *e = p->entries; e < p->entries + p->count; e++) {
        if (e->slice) free(e->name);
        free(e->slice);
    }
    free(p->entries);
    json_decref(p->model_types);
}
