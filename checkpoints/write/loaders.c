#include "checkpoints/write/loaders.h"

#include <string.h>

#include "checkpoints/files/text.h"
#include "checkpoints/write/experts.h"
#include "checkpoints/write/names.h"

/* A matrix with an unknown name and a side under this is more likely a table than a layer. */
enum { LEAST_UNKNOWN_SIDE = 32 };

/* ---- What a model's structure doesn't show ------------------------------------------------- */

/* These tables follow transformers 5.27. Every name in them is a shell pattern. */

/* In these schemes and types of model, these modules stay float with this verdict. */
typedef struct exception {
    verdict verdict;
    const char *schemes[4], *model_types[10], *modules[6];
    const char *loaded_as; /* a regular expression, if loaders give the modules other names */
} exception;

// clang-format off
static const exception exceptions[] = {
    {CUSTOM_LAYER, {"*"}, {"gpt2", "gpt-sw3", "openai-gpt", "imagegpt", "decision_*", "clvp*"},
     {"*.c_attn", "*.q_attn", "*.c_proj", "*.c_fc"}, NULL},
    {CUSTOM_LAYER, {"*"}, {"ibert"}, {"*"}, NULL},
    /* The loader of FP8 passes over subclasses of torch.nn.Linear. */
    {CUSTOM_LAYER, {"fp8"}, {"falcon", "RefinedWeb*"}, {"*"}, NULL},

    /* FP8 stays as codes in memory, so it is wrong wherever code reads `layer.weight` itself. */
    {READ_DIRECTLY, {"fp8"}, {"*"}, {"*.dt_proj", "*.eh_proj", "*.classifier", "*_coefs"}, NULL},
    {READ_DIRECTLY, {"fp8"}, {"*"}, {"*DenseReluDense.wo", "*.mlp.wo", "*.ffn.wo"}, NULL},
    {READ_DIRECTLY, {"fp8"}, {"nllb-moe", "seamless_m4t*"}, {"*.fc2"}, NULL},
    {READ_DIRECTLY, {"fp8"}, {"wavlm"}, {"*.attention.*"}, NULL},
    {READ_DIRECTLY, {"fp8"}, {"rwkv"}, {"*.attention.output", "*.feed_forward.value"}, NULL},
    /* The same goes for the parts that a model keeps in f32. */
    {READ_DIRECTLY, {"fp8"}, {"*"},
     {"*qformer.*", "*codec_model.*", "*audio_tokenizer.*", "*vision_tokenizer.*",
      "*.compressor.*"}, NULL},
    {READ_DIRECTLY, {"*"}, {"*"}, {"*.weights_proj"}, NULL},

    /* A matrix that is cut into several layers, or tied to others, loses some of its scales. Where
     * the modules are "*", it doesn't help to leave only that matrix float. */
    {REARRANGED, {"fp8"}, {"zamba*"}, {"*.shared_transf*"}, "\\.shared_transf.*"},
    {REARRANGED, {"fp8"}, {"nomic_bert", "jina_embeddings_v3"}, {"*.Wqkv"}, "\\.[qkv]_proj"},
    {REARRANGED, {"fp8"}, {"kimi_k25"}, {"*.wqkv"}, "vision.*\\.[qkv]_proj"},
    {REARRANGED, {"fp8"}, {"sarvam_moe", "param2moe"}, {"*.query_key_value"}, "\\.[qkv]_proj"},
    {REARRANGED, {"fp8"}, {"radio"}, {"*.attn.qkv"}, "\\.attention\\.[qkv]_proj"},
    {REARRANGED, {"fp8"}, {"mistral_large4"}, {"vision*.w[qkv]"}, "vision.*\\.[qkv]_proj"},
    {REARRANGED, {"fp8"}, {"nemotron_h"}, {"*.experts.*"}, NULL},
    {REARRANGED, {"fp8"}, {"ergo", "sam3_tracker_video", "sam3_video"}, {"*"}, NULL},
    {REARRANGED, {"nvfp4", "int4"}, {"nomic_bert", "jina_embeddings_v3"}, {"*"}, NULL},
    {REARRANGED, {"fp8", "nvfp4", "int4"},
     {"gte", "hrm_text", "lara_mini", "molmo[23]*", "nemo_speechlm", "nemotron_h_omni",
      "qianfan_ocr", "unlimited_ocr"}, {"*"}, NULL},
    {REARRANGED, {"int*", "mx*", "nvfp4"}, {"kimi_k25"}, {"*"}, NULL},
    {REARRANGED, {"*"}, {"inkling2*", "inkling_mm_model", "rf_detr", "step3p7"}, {"*"}, NULL},

    {SENSITIVE, {"*"}, {"phimoe"}, {"*.gate"}, "\\.router"},
};

/* These models' code asks each layer for its `weight` while loading, which a packed one lacks. */
static const char *const need_unpacked_weights[] = {
    "t5", "mt5", "umt5", "longt5", "pop2piano", "switch_transformers", "udop", "pix2struct*",
    "blt", "falcon", "falcon_mamba", "gpt_bigcode", "mamba*", "modernbert*", "nanochat", "rwkv",
    "xlstm", "clap", "cvt", "hiera", "ijepa", "kosmos-2", "pvt*", "siglip*",
    "d_fine", "deimv2", "pp_doclayout*", "rt_detr*", "lw_detr", "altclip", "bridgetower",
    "chinese_clip*", "clipseg", "clvp", "dinov3_vit", "mlcd*", "neomme", "owlv2", "owlvit", "seggpt",
    "timesformer", "videoprism*", "vitdet", "xclip", NULL};
/* These tie or rename their layers, or take their type from one, while loading. */
static const char *const need_float_weights[] = {
    "zamba*", "ctrl", "ergo", "cosmos3_edge", "hy_v4*", NULL};
/* These cut up matrices while loading, and lose the scales if they must decode at the same time. */
static const char *const cut_while_loading[] = {
    "nomic_bert", "jina_embeddings_v3", "gte", "hrm_text", "lara_mini", "molmo[23]*", "radio",
    "nemo_speechlm", "qianfan_ocr", "unlimited_ocr", "sapiens2", "sarvam_moe", "param2moe",
    "mistral_large4", "minimax_m3_vl", NULL};

/* Folders that are valid, but that transformers can't load. No fp8 config stops only that loader,
 * so fp8 belongs here only where it raises anyway. */
static const struct {
    const char *schemes[4], *model_types[6];
} unloadable[] = {
    {{"*"}, {"dinov2*", "tipsv2*"}},
    {{"int*", "mx*", "nvfp4"},
     {"olmo_hybrid", "kimi_linear", "ovis2_5", "glm5_next*", "bailing_hybrid"}},
    {{"fp8", "*4"}, {"sapiens2"}},
    {{"*4"}, {"radio"}},
    {{"int4"}, {"minimax_m3_vl", "sarvam_moe", "param2moe", "mistral_large4"}},
};
// clang-format on

static bool applies(const exception *rule, const plan *p) {
    return matches_any(p->scheme->name, rule->schemes) &&
           (same_text(rule->model_types[0], "*") || has_model_type(p, rule->model_types));
}

/* ---- The rules for one model --------------------------------------------------------------- */

bool loaders_take_block(const scheme *s, block size) {
    if (s->codes == LQ_INT8) return size.rows == 1 && size.cols == 0;
    return !has_square_block(s) || (size.rows && size.cols);
}

static bool is_inside_head(const char *module) {
    return matches_any(module, LIST("*head.*", "*heads.*", "*embed.*"));
}

loader_rules loader_rules_for(const plan *p) {
    _Static_assert(COUNT(exceptions) <= 64, "each exception has a bit");
    loader_rules rules = {.p = p};
    for (size_t i = 0; i < COUNT(exceptions); i++)
        rules.exceptions |= (uint64_t)applies(&exceptions[i], p) << i;
    for (const entry *e = p->entries; e < p->entries + p->count && !rules.has_blocks; e++)
        rules.has_blocks = entry_view(e).rank == 2 && is_in_block(module_of(e->name).text);
    return rules;
}

/* torch.nn.MultiheadAttention has this tensor, and reads its out_proj's weight itself. */
static bool is_in_torch_attention(const plan *p, const char *module) {
    int parent = (int)(last_part(module) - module);
    return same_text(module + parent, "out_proj") &&
           weight_named(p->weights, text_of("%.*sin_proj_weight", parent, module).text);
}

/* Inside a model's numbered blocks, nearly every matrix called `weight` is a torch.nn.Linear.
 * Outside them lie the tables, heads and projectors that code tends to tie or to read directly. */
verdict judge_for_loaders(const loader_rules *rules, const entry *e, const char *module) {
    const plan *p = rules->p;
    lq_tensor view = entry_view(e);
    if (view.rank == 3) return STACKED;
    if (is_sensitive(module) || is_inside_head(module)) return SENSITIVE;
    if (!ends_with(e->name, ".weight")) return NOT_LINEAR;
    if (rules->has_blocks && !is_in_block(module)) return OUTSIDE_BLOCKS;
    bool plausible = rules->has_blocks && least(view.shape[0], view.shape[1]) >= LEAST_UNKNOWN_SIDE;
    if (!plausible && !is_known_linear(module) && !*p->asked->only) return NOT_LINEAR;

    for (size_t i = 0; i < COUNT(exceptions); i++)
        if (rules->exceptions >> i & 1 && matches_any(module, exceptions[i].modules))
            return exceptions[i].verdict;
    if (is_in_torch_attention(p, module)) return READ_DIRECTLY;
    bool odd_experts = strstr(module, ".experts.") && !experts_length(e->name);
    return odd_experts && is_block_fp8(p->scheme) ? CUSTOM_LAYER : CHOSEN;
}

/* ---- What the config and the summary must say ---------------------------------------------- */

bool add_hidden_float_modules(const plan *p, json_t *endings, problem *why) {
    for (const exception *rule = exceptions; rule < exceptions + COUNT(exceptions); rule++)
        if (rule->loaded_as && applies(rule, p) &&
            !try_set(endings, rule->loaded_as, json_null(), why))
            return false;
    return true;
}

/* transformers is moving its models to the names q_proj, fc1 and so on, whatever their files say.
 * No list of ignored modules can follow that. */
static bool may_be_renamed_float_layer(const entry *e) {
    static const char *const modern[] = {"*_proj.weight", "*.in_proj_*", "*fc[12].weight", NULL};
    bool is_layer = e->verdict == SKIPPED || e->verdict == NOT_IN_ONLY || e->verdict == UNDIVIDED ||
                    e->verdict == FUSED;
    if (!is_layer || matches_any(e->name, modern)) return false;
    short_text module = module_of(e->name);
    return is_in_block(module.text) && !is_sensitive(module.text);
}

bool needs_decoding_on_load(const plan *p) {
    if (has_model_type(p, need_float_weights) ||
        (is_four_bit(p->scheme) && has_model_type(p, need_unpacked_weights)))
        return true;
    for (const entry *e = p->entries; e < p->entries + p->count; e++)
        if (may_be_renamed_float_layer(e)) return json_object_size(p->model_types) > 0;
    return false;
}

const char *transformers_fault(const plan *p) {
    const scheme *s = p->scheme;
    for (size_t i = 0; i < COUNT(unloadable); i++)
        if (matches_any(s->name, unloadable[i].schemes) &&
            has_model_type(p, unloadable[i].model_types))
            return "this architecture in this scheme";
    if (!s->format || keeps_experts_apart(p)) return NULL;
    if (has_model_type(p, cut_while_loading) && needs_decoding_on_load(p))
        return "this architecture with these layers in this scheme";
    /* It decodes experts into one stack by a path of their own, which knows few schemes. */
    for (const entry *e = p->entries; e < p->entries + p->count; e++) {
        if (!experts_length(e->name) || !ends_with(e->name, ".weight")) continue;
        if (e->verdict != CHOSEN && s->codes != LQ_E4M3) return "float experts beside this scheme";
        if (e->verdict == CHOSEN && (!is_four_bit(s) || has_tensor_scale(s)))
            return "experts in int8, mxfp8 or nvfp4";
    }
    return NULL;
}

const char *engines_fault(const plan *p) {
    int64_t width = p->block.cols;
    if (is_block_fp8(p->scheme) && (p->block.rows != 128 || width != 128))
        return "vLLM and SGLang will refuse it, as their kernels need fp8 blocks of 128x128";
    if (p->scheme->codes == LQ_INT4 && width != 0 && width != 32 && width != 64 && width != 128)
        return "vLLM and SGLang will refuse it, as their kernels need int4 blocks of 32, 64 or 128";
    /* A config that asked for those would make transformers round its inputs too. */
    if (same_text(p->scheme->name, "mxfp8"))
        return "SGLang will refuse it, as it takes mxfp8 only with quantised inputs";
    return NULL;
}
