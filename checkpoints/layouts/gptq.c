/* GPTQ and AWQ. Both store the transpose of a weight, as unsigned codes in words, with zeros. */
#include <string.h>
#include <strings.h>

#include "checkpoints/layouts/layout.h"

/* ---- Configs ------------------------------------------------------------------------------- */

/* Side files spell some keys differently. */
static const char *spelling(const json_t *config, const char *key, const char *other) {
    return json_member(config, key) || !json_member(config, other) ? key : other;
}

static bool declare_integers(declaration *d, bool allows_8_bits, problem *why) {
    const char *bits_key = spelling(d->config, "bits", "w_bit");
    const char *size_key = spelling(d->config, "group_size", "q_group_size");
    json_int_t bits = json_integer_value(json_object_get(d->config, bits_key));
    json_int_t size = json_integer_value(json_object_get(d->config, size_key));
    if (bits != 4 && !(bits == 8 && allows_8_bits)) return refuse_setting(d->config, bits_key, why);
    if (size <= 0 && size != -1) return refuse_setting(d->config, size_key, why);
    format f = {{1, size > 0 ? size : 0}, bits == 4 ? LQ_INT4 : LQ_INT8, .packing = IN_WORDS};
    return add_format(d, f, why);
}

/* The format "gptq" stores each zero less one, and "gptq_v2" as it is. */
static const char *gptq_format(const json_t *config) {
    const char *key = spelling(config, "checkpoint_format", "format");
    return json_member(config, key) ? json_text(config, key) : "gptq";
}

/* `dynamic` may leave layers out, but may not change how they are stored. */
static bool check_overrides(const json_t *config, problem *why) {
    static const char *const keys[] = {"bits", "group_size"};
    const char *pattern;
    json_t *settings;
    json_object_foreach(json_object_get(config, "dynamic"), pattern, settings) {
        for (size_t i = 0; i < COUNT(keys); i++) {
            const json_t *value = json_member(settings, keys[i]);
            if (value && !json_equal(value, json_object_get(config, keys[i])))
                return refuse(why, "`dynamic` changes the %s of %s", keys[i], pattern);
        }
    }
    return true;
}

static bool declare_gptq(declaration *d, problem *why) {
    const json_t *config = d->config;
    const char *const *formats = LIST("gptq", "gptq_v2");
    if (!check_setting(config, "checkpoint_format", formats, why) ||
        !check_setting(config, "format", formats, why) || !check_overrides(config, why))
        return false;
    if (json_member(config, "format") &&
        !same_text(json_text(config, "format"), gptq_format(config)))
        return refuse(why, "its format and checkpoint_format differ");
    if (json_is_true(json_object_get(config, "is_marlin_format")))
        return refuse_setting(config, "is_marlin_format", why);
    if (json_member(config, "rotation")) return refuse_setting(config, "rotation", why);
    return declare_integers(d, true, why);
}

static bool declare_awq(declaration *d, problem *why) {
    static const char *const keys[] = {"version", "format", "checkpoint_format"};
    for (size_t i = 0; i < COUNT(keys); i++)
        if (json_member(d->config, keys[i]) &&
            strcasecmp(json_text(d->config, keys[i]), "gemm") != 0)
            return refuse_setting(d->config, keys[i], why);
    if (same_text(json_text(d->config, "backend"), "llm-awq"))
        return refuse_setting(d->config, "backend", why);
    return declare_integers(d, false, why);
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

static bool recognise_transposed(candidate *c, code_order codes, zero_order zeros) {
    if (!rename_codes(c) || !take_scale(c)) return false;
    const format *f = c->declared->formats; /* the only one */
    const int64_t *shape = c->codes->tensor->shape;
    int per_word = 32 / lq_type_bits(f->codes);
    encoding *e = c->e;
    e->code_type = f->codes;
    e->code_order = codes;
    e->is_unsigned = true;
    e->matrices = 1;
    e->rows = shape[1] * (codes == CODES_AWQ ? per_word : 1);
    e->cols = shape[0] * (codes == CODES_AWQ ? 1 : per_word);
    if (e->rows % per_word || e->cols % per_word) return refuse_codes(c);

    e->scale_type = e->scale->tensor->type;
    e->scale_order = SCALES_TRANSPOSED;
    e->block = block_within(f->block, e->rows, e->cols);
    e->zeros = claim(c, find_sibling(c, "qzeros"));
    e->zero_order = zeros;
    if (!e->zeros) return refuse_missing(c, "qzeros");

    /* Symmetric weights store the middle code as every zero, and decode faster without them. */
    int64_t groups = grid_of_scales(e).cols;
    unsigned char ones = f->codes == LQ_INT4 ? 0x11 : 0x01;
    unsigned char middle = f->codes == LQ_INT4 ? 0x88 : 0x80;
    bool symmetric;
    if (!check_part(c, e->scale, LQ_F32, 2, (int64_t[]){groups, e->rows}) ||
        !check_part(c, e->zeros, LQ_INT32, 2, (int64_t[]){groups, e->rows / per_word}) ||
        !holds_only(e->zeros, middle - (zeros == ZEROS_GPTQ_LESS_ONE ? ones : 0), &symmetric,
                    c->why))
        return false;
    if (symmetric) e->zeros = NULL;
    return take_groups(c, find_sibling(c, "g_idx"));
}

static bool recognise_gptq(candidate *c) {
    bool less_one = same_text(gptq_format(c->declared->config), "gptq");
    return recognise_transposed(c, CODES_GPTQ, less_one ? ZEROS_GPTQ_LESS_ONE : ZEROS_GPTQ);
}

static bool recognise_awq(candidate *c) { return recognise_transposed(c, CODES_AWQ, ZEROS_AWQ); }

const layout gptq_layout = {"gptq",
                            LIST("gptq"),
                            .side_file = "quantize_config.json",
                            .scale_name = "scales",
                            .declare = declare_gptq,
                            .recognise = recognise_gptq};
const layout awq_layout = {"awq",
                           LIST("awq"),
                           .side_file = "quant_config.json",
                           .scale_name = "scales",
                           .declare = declare_awq,
                           .recognise = recognise_awq};
