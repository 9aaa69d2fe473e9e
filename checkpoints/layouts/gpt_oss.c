/* gpt-oss's experts: MXFP4 in P_blocks [G, N, K/32, 16] and P_scales, for a weight P [G, K, N].
 * Its original files declare nothing, and have P.blocks and P.scales for a weight P [G, N, K]. */
#include "checkpoints/layouts/layout.h"

static bool is_original(const candidate *c) { return ends_with(c->name, ".blocks"); }

static bool recognise_gpt_oss(candidate *c) {
    const tensor *t = c->codes->tensor;
    bool original = strip_suffix(c, ".blocks");
    bool is_experts =
        original || (strip_suffix(c, "_blocks") && (ends_with(c->name, "experts.gate_up_proj") ||
                                                    ends_with(c->name, "experts.down_proj")));
    if (!is_experts || t->dtype != dtype_named("U8") || t->rank != 4 || t->shape[3] != 16)
        return refuse_codes(c);
    encoding *e = c->e;
    e->scale = claim(c, find_suffixed(c, original ? ".scales" : "_scales"));
    if (!e->scale) return refuse_missing(c, "scale");
    e->code_type = LQ_E2M1;
    e->scale_type = LQ_E8M0;
    e->stacked = true;
    e->transposed = !original;
    e->matrices = t->shape[0];
    e->rows = t->shape[1];
    e->cols = t->shape[2] * 32;
    e->block = MXFP4.block;
    lq_type stored_as = e->scale->tensor->type == LQ_E8M0 ? LQ_E8M0 : LQ_NO_TYPE;
    return check_part(c, e->scale, stored_as, 3, t->shape);
}

const layout gpt_oss_layout = {"gpt-oss", LIST("mxfp4"), .marks = is_original,
                               .recognise = recognise_gpt_oss};
