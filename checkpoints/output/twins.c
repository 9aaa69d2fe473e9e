#include "checkpoints/output/twins.h"

#include <pthread.h>
#include <regex.h>

#include "checkpoints/files/text.h"

/* A file of weights has a stem, such as "pytorch_model", and then an ending that matches ENDING,
 * such as "-00001-of-00002.bin" or ".safetensors.index.json". */
#define VARIANT "(\\.(fp16|bf16|fp32))?"
#define SHARD "([-.][0-9]+(-of-[0-9]+)?)?"
#define FORMAT "\\.(safetensors|bin|pt|pth|ckpt|h5|msgpack|ot|gguf|onnx|onnx[._]data|tflite)" SHARD
#define ENDING VARIANT SHARD VARIANT FORMAT "(\\.index" VARIANT "\\.json)?$"

/* What frameworks call a folder's main model. */
// clang-format off
static const char *const main_stems[] = {
    "model", "pytorch_model", "tf_model", "flax_model", "rust_model", "consolidated", "ggml-model",
    "diffusion_pytorch_model", "diffusion_flax_model", NULL};
// clang-format on

/* Publishers keep their own format of the main model, and exports of it, in these. */
static const char *const twin_folders[] = {"original/", "onnx/", "metal/", NULL};
static const char *const export_stems[] = {"model_*", "encoder_model*", "decoder_*model*", NULL};

static regex_t ending;
static bool compiled;

static void compile_ending(void) { compiled = regcomp(&ending, ENDING, REG_EXTENDED) == 0; }

/* -1 if the name has no such ending. */
static int stem_length(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compile_ending);
    regmatch_t match;
    return compiled && regexec(&ending, name, 1, &match, 0) == 0 ? (int)match.rm_so : -1;
}

short_text weights_family(const char *path) {
    const char *name = file_name(path);
    int length = stem_length(name);
    if (length < 0) return (short_text){""};
    short_text folder = text_of("%.*s", (int)(name - path), path);
    short_text stem = text_of("%.*s", length, name);
    bool is_main = matches_any(stem.text, main_stems) ||
                   (same_text(folder.text, "onnx/") && matches_any(stem.text, export_stems));
    return text_of("%s%s", is_main && matches_any(folder.text, twin_folders) ? "" : folder.text,
                   is_main ? "model" : stem.text);
}
