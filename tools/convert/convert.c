/* lanequant quantize and lanequant dequantize, which differ only in their plans. */
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "convert/replaced.h"
#include "convert/summary.h"
#include "io/json_file.h"
#include "io/output.h"
#include "model/declared.h"

/* ---- config.json and the index ------------------------------------------------------------- */

static const char *const dtype_keys[] = {"torch_dtype", "dtype"};
static const char *const torch_names[] = {
    [LQ_F32] = "float32", [LQ_F16] = "float16", [LQ_BF16] = "bfloat16"};

/* For quantised weights that a new scheme leaves out: the model's own type, or bf16. */
static lq_type configured_type(const json_t *config) {
    for (size_t i = 0; i < COUNT(dtype_keys); i++) {
        const char *name = json_string_value(json_object_get(config, dtype_keys[i]));
        for (lq_type type = LQ_F32; name && type <= LQ_BF16; type++)
            if (strcmp(name, torch_names[type]) == 0) return type;
    }
    return LQ_BF16;
}

static void write_config(const plan *p) {
    json_t *config = p->model.config;
    remove_quantization_config(config);
    if (p->scheme) {
        json_t *kept = kept_modules(p);
        json_object_set_new(config, "quantization_config",
                            scheme_config(p->scheme, p->given->block, p->given->pow2_scales, kept));
        json_decref(kept);
    }
    for (size_t i = 0; i < COUNT(dtype_keys) && !p->scheme; i++)
        if (json_object_get(config, dtype_keys[i]))
            json_object_set_new(config, dtype_keys[i], json_string(torch_names[p->decoded_type]));
    save_json(CONFIG_NAME, config);
}

static void write_index(const checkpoint *model, const written *total) {
    if (!json_is_object(json_object_get(model->index, "metadata")))
        json_object_set_new(model->index, "metadata", json_object());
    json_object_set_new(json_object_get(model->index, "metadata"), "total_size",
                        json_integer(total->bytes));
    json_object_set(model->index, "weight_map", total->weight_map);
    save_json(model->index_name, model->index);
}

/* ---- The commands -------------------------------------------------------------------------- */

static void write_model(const plan *p, const extras *others) {
    double start = omp_get_wtime();
    output_begin();
    extras_copy(others, p->model.path);
    if (p->model.is_folder && p->model.config) write_config(p);
    written total = write_shards(p);
    if (p->model.index) write_index(&p->model, &total);
    /* Files may have arrived since the first look, as a conversion can take hours. */
    if (p->given->force) json_decref(replaced_files(p->given->operands[1], others));
    output_commit();
    print_summary(p, others, &total, omp_get_wtime() - start);
    json_decref(total.weight_map);
}

static void convert(const options *given, const scheme *target) {
    plan p = {.given = given, .scheme = target};
    const char *in = given->operands[0], *out = given->operands[1];
    weights_open(&p.model, in, given->input_block, &p.weights);
    output_prepare(out, in, given->force);
    extras others = extras_new();
    if (p.model.is_folder) {
        for (size_t i = 0; i < p.model.shard_count; i++)
            json_object_set_new(others.converted, p.model.shards[i].name, json_null());
        if (p.model.config) json_object_set_new(others.converted, CONFIG_NAME, json_null());
        if (p.model.index) json_object_set_new(others.converted, p.model.index_name, json_null());
        extras_find(&others, in);
    }
    json_t *replaced = given->force ? replaced_files(out, &others) : json_object();
    p.decoded_type = target ? configured_type(p.model.config) : given->dtype;
    choose_weights(&p);

    if (given->dry_run)
        print_plan(&p, &others, replaced);
    else
        write_model(&p, &others);

    json_decref(replaced);
    extras_free(&others);
    free(p.verdicts);
    weights_free(&p.weights);
    checkpoint_close(&p.model);
}

void command_quantize(const options *given) { convert(given, given->scheme); }

void command_dequantize(const options *given) { convert(given, NULL); }
