/* GPTQ and AWQ, and AutoRound, which packs its weights in either way. Both store the transpose of
 * a weight, as unsigned codes in words, with zeros. */
#include <string.h>
#include <strings.h>

#include "checkpoints/layouts/layout.h"

/* ---- Configs ------------------------------------------------------------------------------- */

/* Side files spell some keys differently. */
static const char *spelling(const json_t *config, const char *key, const char *other) {
    return json_member(config, key) || !json_member(config, other) ? key : other;
}

/* Some layers' own settings come before the model's. */
static const json_t *holder_of(const declaration *d, const json_t *settings, const char *key) {
    return json_member(settings, key) ? settings : d->config;
}

static const json_t *setting(const declaration *d, const json_t *settings, const char *key) {
    return json_member(holder_of(d, settings, key), key);
}

static bool declare_layers(declaration *d, const json_t *settings, problem *why) {
    const char *bits_key = spelling(d->config, "bits", "w_bit");
    const char *size_key = spelling(d->config, "group_size", "q_group_size");
    json_int_t bits = json_integer_value(setting(d, settings, bits_key));
    json_int_t size = json_integer_value(setting(d, settings, size_key));
    if (settings && bits >= 16) return true; /* they stay float */
    if (bits != 4 && (bits != 8 || d->zero_order == ZEROS_AWQ))
        return refuse_setting(holder_of(d, settings, bits_key), bits_key, why);
    if (size <= 0 && size != -1)
        return refuse_setting(holder_of(d, settings, size_key), size_key, why);
    if (!check_setting(holder_of(d, settings, "data_type"), "data_type", LIST("int"), why))
        return false;

    const json_t *sym = setting(d, settings, "sym"), *reorders = setting(d, settings, "desc_act");
    if (!sym && json_is_false(setting(d, settings, "zero_point"))) sym = json_true();
    d->allows_g_idx |= !json_is_false(reorders);
    d->allows_no_g_idx |=
        !json_is_true(reorders) || json_is_true(setting(d, settings, "static_groups"));
    format f = {{1, size > 0 ? size : 0}, bits == 4 ? LQ_INT4 : LQ_INT8, .packing = IN_WORDS};
    if (!json_is_false(sym) && !add_format(d, f, why)) return false;
    f.asymmetric = true;
    return json_is_true(sym) || add_format(d, f, why);
}

/* The member `overrides` maps patterns of layers' names to their own settings. A weight's shapes
 * tell which of these it has, so the patterns need no matching. */
static bool declare_integers(declaration *d, zero_order zeros, const char *overrides,
                             problem *why) {
    d->zero_order = zeros;
    if (!declare_layers(d, NULL, why)) return false;
    const char *pattern;
    json_t *settings;
    json_object_foreach(json_object_get(d->config, overrides), pattern, settings) {
        if (!starts_with(pattern, "-:") && !declare_layers(d, settings, why))
            return refuse_in(why, pattern);
    }
    return true;
}

/* The tensors don't show these. Such weights are wrong without their rotations. */
static bool check_unrotated(const json_t *config, problem *why) {
    static const char *const keys[] = {"rotation", "rotation_config", "spinquant_config",
                                       "hadamard_config"};
    for (size_t i = 0; i < COUNT(keys); i++)
        if (json_member(config, keys[i])) return refuse_setting(config, keys[i], why);
    return true;
}

static bool declare_gptq(declaration *d, problem *why) {
    const json_t *config = d->config;
    const char *const *formats = LIST("gptq", "gptq_v2");
    const char *name = json_text(config, spelling(config, "checkpoint_format", "format"));
    if (!check_setting(config, "checkpoint_format", formats, why) ||
        !check_setting(config, "format", formats, why) || !check_unrotated(config, why))
        return false;
    if (json_member(config, "format") && !same_text(json_text(config, "format"), name))
        return refuse(why, "its format and checkpoint_format differ");
    if (json_is_true(json_object_get(config, "is_marlin_format")))
        return refuse_setting(config, "is_marlin_format", why);
    zero_order zeros = same_text(name, "gptq_v2") ? ZEROS_GPTQ : ZEROS_GPTQ_LESS_ONE;
    return declare_integers(d, zeros, "dynamic", why);
}

static bool declare_awq(declaration *d, problem *why) {
    static const char *const keys[] = {"version", "format", "checkpoint_format"};
    for (size_t i = 0; i < COUNT(keys); i++)
        if (json_member(d->config, keys[i]) &&
            strcasecmp(json_text(d->config, keys[i]), "gemm") != 0)
            return refuse_setting(d->config, keys[i], why);
    if (same_text(json_text(d->config, "backend"), "llm-awq"))
        return refuse_setting(d->config, "backend", why);
    return check_unrotated(d->config, why) && declare_integers(d, ZEROS_AWQ, "dynamic", why);
}

static bool declare_auto_round(declaration *d, problem *why) {
    const char *name = json_text(d->config, "packing_format");
    /* Early versions didn't record it. A symmetric model's zeros show whether this guess is right. */
    if (!*name && json_is_true(json_member(d->config, "sym"))) name = "auto_round:auto_gptq";
    zero_order zeros = ZEROS_GPTQ;
    if (is_listed(name, LIST("auto_round:auto_gptq", "auto_round:gptq")))
        zeros = ZEROS_GPTQ_LESS_ONE;
    else if (is_listed(name, LIST("auto_round:auto_awq", "auto_round:awq")))
        zeros = ZEROS_AWQ;
    else if (!is_listed(name, LIST("auto_round", "auto_round:gptqmodel")))
        return refuse_setting(d->config, "packing_format", why);
    return check_unrotated(d->config, why) && declare_integers(d, zeros, "extra_config", why);
}

/* ---- Weights ------------------------------------------------------------------------------- */

/* Turns "X.qweight" into "X.weight". */
static bool rename_codes(candidate *c) {
    const tensor *t = c->codes->tensor;
    if (!same_text(last_part(c->name), "qweight") || t->type != LQ_INT32 || t->rank != 2)
        return refuse_codes(c);
    memcpy(c->name + strlen(c->name) - strlen("qweight"), "weight", sizeof "weight");
    return true;
}

/* Describes the weight by the format, or says why its tensors don't have that format's shapes. */
static bool fit_format(const candidate *c, format f, encoding *e) {
    const int64_t *shape = c->codes->tensor->shape;
    int per_word = 32 / lq_type_bits(f.codes);
    e->code_type = f.codes;
    e->rows = shape[1] * (e->code_order == CODES_AWQ ? per_word : 1);
    e->cols = shape[0] * (e->code_order == CODES_AWQ ? 1 : per_word);
    if (e->rows % per_word || e->cols % per_word) return refuse_codes(c);
    e->block = block_within(f.block, e->rows, e->cols);
    int64_t groups = grid_of_scales(e).cols;
    return check_part(c, e->scale, LQ_F32, 2, (int64_t[]){groups, e->rows}) &&
           check_part(c, e->zeros, LQ_INT32, 2, (int64_t[]){groups, e->rows / per_word});
}

/* It tries the model's own format last, so that a refusal speaks of that one. */
static bool choose_format(candidate *c) {
    bool found = false;
    for (size_t i = c->declared->format_count; i--;) {
        format f = c->declared->formats[i];
        encoding e = *c->e;
        if (!fit_format(c, f, &e)) continue;
        if (found && e.block.cols != c->e->block.cols)
            return refuse(c->why, "the group size of %s is ambiguous: two in %s fit its scales",
                          c->name, c->declared->source);
        *c->e = e;
        found = true;
        c->fits_asymmetric |= f.asymmetric;
        c->fits_symmetric |= !f.asymmetric;
    }
    return found;
}

/* Symmetric weights have the middle code as every zero, and decode faster without them. */
static bool check_zeros(candidate *c) {
    encoding *e = c->e;
    bool four = e->code_type == LQ_INT4, less_one = e->zero_order == ZEROS_GPTQ_LESS_ONE;
    const unsigned char middle[] = {four ? 0x88 : 0x80, four ? 0x77 : 0x7F}; /* and less one */
    bool symmetric, mislabelled;
    if (!holds_only(e->zeros, middle[less_one], &symmetric, c->why)) return false;
    if (symmetric) e->zeros = NULL;
    if (symmetric || !c->fits_symmetric) return true;
    if (!holds_only(e->zeros, middle[!less_one], &mislabelled, c->why)) return false;
    if (mislabelled && e->code_order == CODES_GPTQ)
        return refuse(c->why,
                      "%s contradicts %s: its zeros are those of a symmetric model whose "
                      "checkpoint_format is %s",
                      e->zeros->tensor->name, c->declared->source, less_one ? "gptq_v2" : "gptq");
    return c->fits_asymmetric ||
           refuse(c->why, "%s contradicts %s: it has zero points, but the model is symmetric (sym)",
                  e->zeros->tensor->name, c->declared->source);
}

static bool check_groups(candidate *c) {
    const stored *part = find_sibling(c, "g_idx");
    if (!part)
        return c->declared->allows_no_g_idx || c->e->block.cols == c->e->cols ||
               refuse_missing(c, "g_idx, which desc_act needs,");
    return take_groups(c, part) &&
           (!c->e->groups || c->declared->allows_g_idx ||
            refuse(c->why, "%s contradicts %s: it reorders the groups, but desc_act is false",
                   part->tensor->name, c->declared->source));
}

static bool recognise_transposed(candidate *c) {
    if (!rename_codes(c) || !take_scale(c)) return false;
    encoding *e = c->e;
    e->zero_order = c->declared->zero_order;
    e->code_order = e->zero_order == ZEROS_AWQ ? CODES_AWQ : CODES_GPTQ;
    e->is_unsigned = true;
    e->matrices = 1;
    e->scale_type = e->scale->tensor->type;
    e->scale_order = SCALES_TRANSPOSED;
    e->zeros = claim(c, find_sibling(c, "qzeros"));
    if (!e->zeros) return refuse_missing(c, "qzeros");
    return choose_format(c) && check_zeros(c) && check_groups(c);
}

/* ---- Biases -------------------------------------------------------------------------------- */

static const stored *bias_of(const checkpoint *model, const char *codes) {
    return checkpoint_find_joined(model, codes, last_part(codes) - codes, "bias");
}

/* AutoGPTQ gives every layer a bias, of zeros where the float model has none. */
static bool claim_zero_biases(const candidate *c) {
    const stored *first = c->model->by_name, *end = first + c->model->tensor_count;
    for (const stored *s = first; s < end; s++)
        if (ends_with(s->tensor->name, "qweight") && !bias_of(c->model, s->tensor->name))
            return true;
    for (const stored *s = first; s < end; s++) {
        if (!ends_with(s->tensor->name, "qweight")) continue;
        const stored *bias = bias_of(c->model, s->tensor->name);
        bool is_zero;
        if (!holds_only(bias, 0, &is_zero, c->why)) return false;
        if (is_zero) claim(c, bias);
    }
    return true;
}

const layout gptq_layout = {"gptq",
                            LIST("gptq"),
                            .side_file = "quantize_config.json",
                            .scale_name = "scales",
                            .declare = declare_gptq,
                            .claim_fillers = claim_zero_biases,
                            .recognise = recognise_transposed};
const layout awq_layout = {"awq",
                           LIST("awq"),
                           .side_file = "quant_config.json",
                           .scale_name = "scales",
                           .declare = declare_awq,
                           .recognise = recognise_transposed};
const layout auto_round_layout = {"auto-round",
                                  LIST("auto-round", "intel/auto-round"),
                                  .side_file = "quantization_config.json",
                                  .scale_name = "scales",
                                  .declare = declare_auto_round,
                                  .recognise = recognise_transposed};
