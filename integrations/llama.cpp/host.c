#define _GNU_SOURCE
#include "host.h"

#include <dlfcn.h>
#include <ggml-backend-impl.h>
#include <ggml-version.h>
#include <lanequant.h>
#include <omp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if GGML_BACKEND_API_VERSION != 3
#error "lanequant knows only version 3 of ggml's back-end interface: see docs/llama-cpp.md"
#endif

void say(enum ggml_log_level level, const char *format, ...) {
    char message[512], line[sizeof message + 16];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    snprintf(line, sizeof line, NAME ": %s\n", message);
    ggml_log_callback log;
    void *user_data;
    ggml_log_get(&log, &user_data);
    log(level, line, user_data);
}

/* ---- The user's choice ----------------------------------------------------------------------- */

static user_choices choices;

user_choices chosen_by_user(void) { return choices; }

static bool read_choices(void) {
    static const struct {
        const char *word;
        user_choices choices;
    } words[] = {
        {"", {BY_THE_RULES, BY_THE_RULES}},
        {"auto", {BY_THE_RULES, BY_THE_RULES}},
        {"all", {TAKE, TAKE}},
        {"weights", {TAKE, LEAVE}},
        {"attention", {LEAVE, TAKE}},
        {"none", {LEAVE, LEAVE}},
    };
    const char *value = getenv("LANEQUANT_TAKE");
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (strcmp(value ? value : "", words[i].word) != 0) continue;
        choices = words[i].choices;
        return true;
    }
    return false;
}

/* ---- Its version of ggml --------------------------------------------------------------------- */

/* Git shortens a commit's name, and marks it if the tree has changed. */
static bool is_our_commit(const char *commit) {
    size_t length = strcspn(commit, "-");
    return !strcmp(commit, GGML_COMMIT) || (length >= 7 && !strncmp(commit, SOURCE_COMMIT, length));
}

/* Trees without Git all report the same commit, and a tree may have changed since its commit. So
 * this has ggml read the field that follows each table of functions, and name the last operation
 * that we use. */
static bool has_our_structures(void) {
    /* Each has room after it, in case ggml's is longer. */
    struct ggml_backend_device device[2] = {{.reg = (void *)&choices}};
    struct ggml_backend backend[2] = {{.device = device}};
    struct ggml_backend_buffer_type type[2] = {{.device = device}};
    struct ggml_backend_buffer buffer[2] = {{.buft = type}};
    return ggml_backend_dev_backend_reg(device) == device->reg &&
           ggml_backend_get_device(backend) == device &&
           ggml_backend_buft_get_device(type) == device &&
           ggml_backend_buffer_get_type(buffer) == type &&
           ggml_tensor_overhead() == sizeof(struct ggml_tensor) + 4 * sizeof(size_t) &&
           !strcmp(ggml_op_name(GGML_OP_FLASH_ATTN_EXT), "FLASH_ATTN_EXT");
}

/* ---- Its back ends --------------------------------------------------------------------------- */

void *cpu_procedure(ggml_backend_dev_t cpu, const char *name) {
    return ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(cpu), name);
}

static void *find_symbol(const char *library, const char *name) {
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle) return NULL;
    void *symbol = dlsym(handle, name);
    dlclose(handle);
    return symbol;
}

/* Two pools of threads would each spin while the other worked, which is ten times slower. */
static bool shares_our_threads(ggml_backend_dev_t cpu) {
    ggml_backend_get_features_t get_features =
        (ggml_backend_get_features_t)cpu_procedure(cpu, "ggml_backend_get_features");
    const struct ggml_backend_feature *feature = get_features(cpu->reg);
    while (feature->name && strcmp(feature->name, "OPENMP") != 0) feature++;
    Dl_info library;
    if (!feature->name || !dladdr((void *)get_features, &library)) return false;
    /* As the dynamic linker does, look in the program before the library's own dependencies. */
    void *theirs = find_symbol(NULL, "omp_get_thread_num");
    if (!theirs) theirs = find_symbol(library.dli_fname, "omp_get_thread_num");
    return theirs == (void *)omp_get_thread_num;
}

bool host_has_gpu(void) {
    return ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_GPU) ||
           ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_IGPU);
}

/* CPU_REPACK is the only one of the CPU's extra buffer types that we have been compared with. */
const char *rival_for(const struct ggml_tensor *weight, const struct ggml_tensor *node) {
    ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    ggml_backend_dev_get_extra_bufts_t extra_types =
        (ggml_backend_dev_get_extra_bufts_t)cpu_procedure(cpu, "ggml_backend_dev_get_extra_bufts");
    ggml_backend_buffer_type_t ours = weight->buffer->buft;
    const char *rival = NULL;
    for (ggml_backend_buffer_type_t *type = extra_types(cpu); *type && !rival; type++) {
        const char *name = ggml_backend_buft_name(*type);
        weight->buffer->buft = *type;
        if (strcmp(name, "CPU_REPACK") != 0 && ggml_backend_dev_supports_op(cpu, node))
            rival = name;
    }
    weight->buffer->buft = ours;
    return rival;
}

/* ---- The verdict ----------------------------------------------------------------------------- */

static const char *why_step_aside(lq_error *error) {
    /* ggml's interface is private, and its structs change even while its number stays the same. */
    if (strcmp(ggml_version(), GGML_VERSION) != 0 || !is_our_commit(ggml_commit())) {
        snprintf(error->message, sizeof error->message,
                 "built for ggml %s (commit %s), but this is %s (commit %s); rebuild it",
                 GGML_VERSION, GGML_COMMIT, ggml_version(), ggml_commit());
        return error->message;
    }
    if (!has_our_structures()) return "built for a ggml with other structures; rebuild it";
    if (!read_choices()) return "LANEQUANT_TAKE must be auto, all, weights, attention or none";
    if (choices.weights == LEAVE && choices.attention == LEAVE) return "LANEQUANT_TAKE is none";
    lq_isa isa;
    if (lq_isa_in_use(NULL, &isa, error)) return error->message;
    ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    if (!cpu) return "it must be loaded after the CPU back end of the ggml that it was built for";
    if (choices.weights != BY_THE_RULES) return NULL;
    if (isa == LQ_ISA_PORTABLE) return "without AVX2 or NEON it would be slower than ggml";
    if (!shares_our_threads(cpu))
        return "it would be slower than ggml, unless both are built with the same OpenMP library";
    return NULL;
}

bool can_serve_host(void) {
    static atomic_flag has_said = ATOMIC_FLAG_INIT;
    lq_error error;
    const char *reason = why_step_aside(&error);
    if (reason && !atomic_flag_test_and_set(&has_said))
        say(GGML_LOG_LEVEL_WARN, "not loaded: %s", reason);
    return !reason;
}
