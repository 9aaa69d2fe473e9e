#include "convert/twins.h"

#include <regex.h>
#include <stdlib.h>

#include "checkpoints/files/text.h"
#include "io/console.h"

/* A file of weights has a stem, such as "pytorch_model", and then an ending that matches ENDING,
 * such as "-00001-of-00002.bin" or ".safetensors.index.json". */
#define VARIANT "(\\.(fp16|bf16|fp32))?"
#define SHARD "([-.][0-9]+(-of-[0-9]+)?)?"
#define FORMAT "\\.(safetensors|bin|pt|pth|ckpt|h5|msgpack|ot|gguf|onnx|onnx[._]data|tflite)" SHARD
#define ENDING VARIANT SHARD VARIANT FORMAT "(\\.index" VARIANT "\\.json)?$"

/* What frameworks call a folder's main model. */
static const char *const main_stems[] = {"model",
                                         "pytorch_model",
                                         "tf_model",
                                         "flax_model",
                                         "rust_model",
                                         "consolidated",
                                         "ggml-model",
                                         "diffusion_pytorch_model",
                                         "diffusion_flax_model",
                                         NULL};

/* Publishers keep their own format of the main model, and exports of it, in these. */
static const char *const twin_folders[] = {"original/", "onnx/", "metal/", NULL};
static const char *const export_stems[] = {"model_*", "encoder_model*", "decoder_*model*", NULL};

/* -1 if the name has no such ending. */
static int stem_length(const char *name) {
    static regex_t ending;
    static bool compiled;
    if (!compiled && regcomp(&ending, ENDING, REG_EXTENDED)) die("out of memory");
    compiled = true;
    regmatch_t match;
    return regexec(&ending, name, 1, &match, 0) == 0 ? (int)match.rm_so : -1;
}

char *weights_family(const char *path) {
    const char *name = file_name(path);
    int length = stem_length(name);
    if (length < 0) return NULL;
    char *folder = new_text("%.*s", (int)(name - path), path);
    char *stem = new_text("%.*s", length, name);
    bool is_main = matches_any(stem, main_stems) ||
                   (same_text(folder, "onnx/") && matches_any(stem, export_stems));
    char *family = new_text("%s%s", is_main && matches_any(folder, twin_folders) ? "" : folder,
                            is_main ? "model" : stem);
    free(folder);
    free(stem);
    return family;
}

bool is_main_model_file(const char *path) {
    char *family = weights_family(file_name(path));
    bool found = family && same_text(family, "model");
    free(family);
    return found;
}
