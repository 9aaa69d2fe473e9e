/* Fuzzes the configs, markers and shapes of quantised models. Whatever the reader accepts must
 * decode, and whatever it refuses must get a message.
 *
 * Mutations of a real file would rarely keep its offsets right. So the input is a recipe for a
 * folder, with one of these on each line:
 *
 *     #FILE TEXT                   a file beside the tensors
 *     @KEY TEXT                    an entry of the metadata
 *     NAME DTYPE LENGTH... =TEXT   a tensor, which repeats the optional text as its data
 *     NAME DTYPE LENGTH... :N...   a tensor that repeats the small integers
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "checkpoints/decoder.h"
#include "checkpoints/files/text.h"
#include "checkpoints/operands.h"
#include "checkpoints/stale.h"
#include "checkpoints/weights.h"

#include "recipes.h"

enum { MOST_TENSORS = 16, MOST_BYTES = 16 << 10, MOST_INPUT = 4096 };

static const char *const documents[] = {CONFIG_NAME,
                                        PARAMS_NAME,
                                        "hf_quant_config.json",
                                        "quantize_config.json",
                                        "quant_config.json",
                                        "quant_model_description.json",
                                        "model.safetensors.index.json",
                                        NULL};

static void require(bool condition) {
    if (!condition) abort();
}

/* ---- Making the folder --------------------------------------------------------------------- */

static char folder[] = "/tmp/lanequant-fuzz-XXXXXX";
static int folder_descriptor = -1;

static void empty_folder(void) {
    for (const char *const *name = documents; *name; name++) unlinkat(folder_descriptor, *name, 0);
    unlinkat(folder_descriptor, "model.safetensors", 0);
}

static void remove_folder(void) {
    empty_folder();
    rmdir(folder);
}

static void put(const char *name, const void *data, size_t size, int64_t offset) {
    int descriptor = openat(folder_descriptor, name, O_WRONLY | O_CREAT, 0600);
    require(pwrite(descriptor, data, size, offset) == (ssize_t)size && close(descriptor) == 0);
}

static void fill(const tensor *t, char *filling) {
    static char data[MOST_BYTES + 8];
    int64_t item = divide_up(t->dtype->bits, 8), length = (int64_t)strlen(filling) - 1;
    memset(data, 0x3C, t->bytes);
    for (int64_t i = 0; *filling == '=' && length && i < t->bytes; i++)
        data[i] = filling[1 + i % length];
    char *next = filling + 1;
    for (int64_t i = 0; *filling == ':' && i < t->bytes; i += item) {
        int64_t number = strtoll(*next ? next : filling + 1, &next, 10);
        memcpy(data + i, &number, item);
    }
    put("model.safetensors", data, t->bytes, t->offset);
}

/* Returns the text that says what the data are, or NULL if the line is no tensor. */
static char *parse_tensor(char *rest, tensor *t) {
    t->dtype = dtype_named(strsep(&rest, " "));
    if (!t->dtype) return NULL;
    while (rest && *rest >= '0' && *rest <= '9' && t->rank < LQ_MAX_RANK) {
        t->shape[t->rank++] = strtoll(rest, &rest, 10);
        rest += strspn(rest, " ");
    }
    t->bytes = tensor_size(t);
    return t->bytes < 0 || t->bytes > MOST_BYTES ? NULL : rest ? rest : "";
}

static bool make_folder(char *recipe) {
    tensor tensors[MOST_TENSORS];
    char *fillings[MOST_TENSORS] = {0};
    header contents = {tensors, 0, json_object()};
    for (char *line; (line = strsep(&recipe, "\n"));) {
        char *name = strsep(&line, " ");
        if (!line) continue;
        if (*name == '#' && is_listed(name + 1, documents)) {
            put(name + 1, line, strlen(line), 0);
        } else if (*name == '@') {
            json_object_set_new(contents.metadata, name + 1, json_string(line));
        } else if (contents.count < MOST_TENSORS) {
            tensors[contents.count] = (tensor){.name = name};
            fillings[contents.count] = parse_tensor(line, &tensors[contents.count]);
            contents.count += fillings[contents.count] != NULL;
        }
    }
    size_t size;
    problem why;
    char *bytes = header_bytes(&contents, &size, &why); /* NULL if a name is not UTF-8 */
    bool made = bytes;
    if (made) put("model.safetensors", bytes, size, 0);
    for (size_t i = 0; made && i < MOST_TENSORS && fillings[i]; i++) fill(&tensors[i], fillings[i]);
    json_decref(contents.metadata);
    free(bytes);
    return made;
}

/* ---- Reading it ---------------------------------------------------------------------------- */

/* Only FlatQuant's codes are checked as they are read. */
static void require_read(bool valid, const problem *why) {
    if (valid || strstr(why->message, "outside -8 to 7")) return;
    fprintf(stderr, "%s\n", why->message);
    abort();
}

static void read_weight(decoder *reader, const weight *w) {
    problem why;
    grid shape = weight_grid(w);
    void *values = try_allocate(shape.matrices * shape.rows * shape.cols, 2, &why);
    require_read(values && decode_weight(reader, w, LQ_BF16, values, &why), &why);
    free(values);
    require(weight_scheme(w));
    if (why_no_operands(w)) return;

    lq_weight o = operands_of(w, w->coded->matrices);
    lq_tensor *all[] = {&o.codes, &o.scale, &o.shift, &o.tensor_scale};
    for (size_t i = 0; i < COUNT(all); i++)
        if (all[i]->type) all[i]->data = try_allocate(lq_tensor_bytes(all[i]), 1, &why);
    require_read(read_operands(w, 0, &o, &why), &why);
    for (size_t i = 0; i < COUNT(all); i++) free(all[i]->data);
}

/* Returns how many weights were quantised. */
static size_t read_folder(const block *given, int threads) {
    checkpoint model;
    weights found = {0};
    problem why = {0};
    bool valid = checkpoint_open(&model, folder, &why) && weights_find(&model, given, &found, &why);
    require(valid || *why.message);
    decoder *reader = decoder_new(NULL, threads);
    for (size_t i = 0; valid && i < found.count; i++)
        if (found.items[i].coded) read_weight(reader, &found.items[i]);
    if (valid && model.config) {
        clean_config(model.config);
        free(document_text(model.config, &(size_t){0}, &why));
    }
    size_t quantised = valid ? found.quantised : 0;
    decoder_free(reader);
    weights_free(&found);
    checkpoint_close(&model);
    return quantised;
}

static size_t try_recipe(const void *text, size_t size, const block *given, int threads) {
    char recipe[MOST_INPUT + 1] = "";
    memcpy(recipe, text, size < MOST_INPUT ? size : MOST_INPUT);
    empty_folder();
    return make_folder(recipe) ? read_folder(given, threads) : 0;
}

/* ---- libFuzzer ----------------------------------------------------------------------------- */

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    require(mkdtemp(folder) && atexit(remove_folder) == 0);
    folder_descriptor = open(folder, O_RDONLY | O_DIRECTORY);
    for (size_t i = 0; i < COUNT(recipes); i++)
        require(try_recipe(recipes[i], strlen(recipes[i]), NULL, 1) > 0);
    return 0;
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

/* Starts afresh from a whole recipe now and then, so that the fuzzer needs no seed corpus. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    const char *recipe = recipes[seed / 16 % COUNT(recipes)];
    if (seed % 16 == 0 && strlen(recipe) < most) size = stpcpy((char *)data, recipe) - (char *)data;
    return LLVMFuzzerMutate(data, size, most);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    try_recipe(data, size, size % 8 ? NULL : &(block){1, 16}, size % 2 ? 1 : 8192);
    return 0;
}
