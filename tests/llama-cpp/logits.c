/* Runs a model on made-up tokens, for the tests in this folder. It writes their logits to stdout as
 * floats. To stderr it writes llama.cpp's log, and then the kernel's figures for the process.
 *
 * Usage: logits MODEL.gguf [NAME=NUMBER]... The names are those that main asks for. */
#define _DEFAULT_SOURCE
#include "stand_ins.h"

#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char **settings;

static int setting(const char *name, int otherwise) {
    size_t length = strlen(name);
    for (char **word = settings; *word; word++)
        if (!strncmp(*word, name, length) && (*word)[length] == '=')
            return (int)strtol(*word + length + 1, NULL, 10);
    return otherwise;
}

static bool always(void *unused) {
    (void)unused;
    return true;
}

static struct llama_model *load_model(const char *path) {
    struct llama_model_params parameters = llama_model_default_params();
    static ggml_backend_dev_t named[2];
    named[0] = ggml_backend_dev_by_name("lanequant");
    if (setting("named", 0)) parameters.devices = named;
    if (setting("mlock", 0)) parameters.load_mode = LLAMA_LOAD_MODE_MMAP_MLOCK;
    parameters.use_extra_bufts = setting("repack", 1);
    parameters.n_gpu_layers = setting("gpu_layers", -1);
    return llama_model_load_from_file(path, parameters);
}

static struct llama_context *new_context(struct llama_model *model, int batch, int sequences) {
    struct llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = setting("cells", 1024);
    parameters.n_batch = parameters.n_ubatch = batch * sequences;
    parameters.n_seq_max = sequences;
    parameters.n_threads = parameters.n_threads_batch = setting("threads", 1);
    parameters.kv_unified = setting("unified", 0);
    parameters.type_k = parameters.type_v = setting("cache", GGML_TYPE_F16);
    if (setting("abort", 0)) parameters.abort_callback = always;
    return llama_init_from_model(model, parameters);
}

/* Gives each sequence its tokens from `first` up to `end`, and writes their logits. */
static bool run_batch(struct llama_context *context, int first, int end, int sequences) {
    const struct llama_model *model = llama_get_model(context);
    int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
    struct llama_batch_ext *batch = llama_batch_ext_init(context);
    for (llama_pos position = first; position < end; position++) {
        for (int sequence = 0; sequence < sequences; sequence++) {
            llama_token token = (position * position + 37 * position + 11 * sequence) % vocabulary;
            int index = llama_batch_ext_add_token(batch, sequence, token);
            llama_pos axes[] = {position, position, position, position};
            llama_batch_ext_set_pos(batch, index, axes);
            llama_batch_ext_set_output_logits(batch, index, true);
        }
    }
    bool ok = !(llama_model_has_encoder(model) &&
                llama_process(context, LLAMA_PROCESS_TYPE_ENCODE, batch)) &&
              !llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch);
    for (int i = 0; ok && i < (end - first) * sequences; i++) {
        const float *logits = llama_get_logits_ith(context, i);
        ok = logits && fwrite(logits, vocabulary * sizeof *logits, 1, stdout);
    }
    llama_batch_ext_free(batch);
    return ok;
}

static void show_file(const char *path) {
    char line[256];
    FILE *file = fopen(path, "r");
    if (!file) return;
    while (fgets(line, sizeof line, file)) fputs(line, stderr);
    fclose(file);
}

/* The parent waits, and exits as the child does. */
static void go_on_in_child(void) {
    int status = 1;
    if (fork() == 0) {
        alarm(600);
        return;
    }
    wait(&status);
    _exit(status != 0);
}

int main(int count, char **arguments) {
    if (count < 2) return 2;
    settings = arguments + 2;
    ggml_backend_load_all_from_path(GGML_FOLDER);
    for (int i = 0; i < setting("gpus", 0); i++) add_gpu();
    if (setting("amx", 0)) add_amx();

    int tokens = setting("tokens", 24), batch = setting("batch", 20);
    int sequences = setting("sequences", 1);
    struct llama_model *model = load_model(arguments[1]);
    bool ok = model;
    if (setting("fork", 0)) go_on_in_child();
    for (int i = 0; ok && i < setting("contexts", 1); i++) {
        struct llama_context *context = new_context(model, batch, sequences);
        ok = context;
        for (int done = 0; ok && done < tokens; done += batch)
            ok = run_batch(context, done, done + batch < tokens ? done + batch : tokens, sequences);
        llama_free(context);
    }
    show_file("/proc/self/status");
    show_file("/proc/self/io");
    llama_model_free(model);
    return !ok;
}
