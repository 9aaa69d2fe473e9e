/* lanequant's plug-in for llama.cpp. ggml loads a registry entry, which lists one device, which makes
 * a back end for each of llama.cpp's contexts. This file has those three. The device's buffers pack
 * weights as they load (buffer.h), and the back end multiplies by them (nodes.h). */
#include "buffer.h"
#include "nodes.h"

#include <ggml-version.h>
#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if GGML_BACKEND_API_VERSION != 3
#error "lanequant knows only version 3 of ggml's back-end interface: see docs/llama-cpp.md"
#endif

#define NAME "lanequant"

/* ---- The back end: one for each of llama.cpp's contexts -------------------------------------- */

typedef struct lanequant_backend {
    struct ggml_backend base;
    node_runner runner;
} lanequant_backend;

/* ggml's CPU back end also uses OpenMP, so the two share their threads. The team always has the
 * same size as ggml's, because OpenMP is slow to change it. */
static void parallel_for(void *pool, int64_t count, lq_task *task, void *job) {
    atomic_llong taken = 0;
#pragma omp parallel num_threads(((const lq_context *)pool)->threads)
    {
        /* Each thread starts with the task of its own number. The shared counter is slower, so it
         * is used only if there are more tasks than threads. */
        int team = omp_get_num_threads();
        for (int64_t i = omp_get_thread_num(); i < count; i = team + taken++) {
            task(job, i);
            if (count <= team) break;
        }
    }
    (void)pool; /* some compilers don't count its use in the pragma */
}

static void set_threads(ggml_backend_t backend, int threads) {
    lq_context *context = &((lanequant_backend *)backend)->runner.context;
    context->threads = threads > 1 ? threads : 1;
    context->parallel_for = threads > 1 ? parallel_for : NULL;
    context->pool = context;
}

static const char *backend_name(ggml_backend_t backend) {
    (void)backend;
    return NAME;
}

static void free_backend(ggml_backend_t backend) {
    free(((lanequant_backend *)backend)->runner.workspace.data);
    free(backend);
}

static enum ggml_status compute_graph(ggml_backend_t backend, struct ggml_cgraph *graph) {
    node_runner *runner = &((lanequant_backend *)backend)->runner;
    for (int i = 0, count = ggml_graph_n_nodes(graph); i < count; i++) {
        const struct ggml_tensor *node = ggml_graph_node(graph, i);
        if (compute_node(runner, node)) continue;
        fprintf(stderr, NAME ": can't compute %s from %s: %s\n", node->name, node->src[0]->name,
                runner->error.message);
        return GGML_STATUS_FAILED;
    }
    return GGML_STATUS_SUCCESS;
}

/* ---- The device ------------------------------------------------------------------------------ */

/* llama.cpp asks a device for one buffer type, and uses it both for weights and for results. Results
 * in our buffer type would be copied out after each product. So there are two devices. The registry
 * lists the first, which offers our type for the weights. The back ends claim to belong to the
 * second, which offers the CPU's own type for the results. */
static struct ggml_backend_device listed_device, computing_device;
static struct ggml_backend_buffer_type weights_buffer_type;

static const char *device_name(ggml_backend_dev_t device) {
    (void)device;
    return NAME;
}

static const char *describe_device(ggml_backend_dev_t device) { return device->context; }

/* It has no memory of its own. */
static void device_memory(ggml_backend_dev_t device, size_t *available, size_t *total) {
    (void)device;
    *available = *total = 0;
}

/* llama.cpp offers each weight to an accelerator before the CPU. */
static enum ggml_backend_dev_type device_type(ggml_backend_dev_t device) {
    (void)device;
    return GGML_BACKEND_DEVICE_TYPE_ACCEL;
}

static void device_properties(ggml_backend_dev_t device,
                              struct ggml_backend_dev_props *properties) {
    *properties = (struct ggml_backend_dev_props){.name = NAME,
                                                  .description = describe_device(device),
                                                  .type = device_type(device),
                                                  .caps.mmap_support = true};
}

static ggml_backend_t new_backend(ggml_backend_dev_t device, const char *parameters) {
    static ggml_guid guid = {0x7c, 0x1e, 0x52, 0xb9, 0x04, 0xd3, 0x4a, 0x68,
                             0x9f, 0x27, 0xe6, 0x3b, 0x81, 0xc5, 0x0d, 0xfa};
    (void)device, (void)parameters;
    lanequant_backend *backend = malloc(sizeof *backend);
    if (!backend) return NULL;
    *backend = (lanequant_backend){
        .base.guid = &guid,
        .base.iface = {.get_name = backend_name,
                       .free = free_backend,
                       .graph_compute = compute_graph},
        .base.device = &computing_device,
        .runner.context = LQ_CONTEXT_DEFAULTS,
    };
    return &backend->base;
}

static ggml_backend_buffer_type_t device_buffer_type(ggml_backend_dev_t device) {
    return device == &listed_device ? &weights_buffer_type : ggml_backend_cpu_buffer_type();
}

static bool supports_node(ggml_backend_dev_t device, const struct ggml_tensor *node) {
    (void)device;
    return accepts_node(node);
}

static bool supports_buffer_type(ggml_backend_dev_t device, ggml_backend_buffer_type_t type) {
    (void)device;
    return is_weights_buffer_type(type) || ggml_backend_buft_is_host(type);
}

/* ---- The registry entry ---------------------------------------------------------------------- */

static const char *entry_name(ggml_backend_reg_t entry) {
    (void)entry;
    return NAME;
}

static size_t count_devices(ggml_backend_reg_t entry) {
    (void)entry;
    return 1;
}

static ggml_backend_dev_t get_device(ggml_backend_reg_t entry, size_t index) {
    (void)entry, (void)index;
    return &listed_device;
}

static void *find_procedure(ggml_backend_reg_t entry, const char *name) {
    (void)entry;
    return strcmp(name, "ggml_backend_set_n_threads") ? NULL : (void *)set_threads;
}

static struct ggml_backend_reg registry_entry = {
    .api_version = GGML_BACKEND_API_VERSION,
    .iface = {.get_name = entry_name,
              .get_device_count = count_devices,
              .get_device = get_device,
              .get_proc_address = find_procedure},
};

static char description[64];

/* This runs once, as the library is loaded, whereas ggml may call ggml_backend_init many times. */
__attribute__((constructor)) static void set_up(void) {
    static const struct ggml_backend_device_i interface = {
        .get_name = device_name,
        .get_description = describe_device,
        .get_memory = device_memory,
        .get_type = device_type,
        .get_props = device_properties,
        .init_backend = new_backend,
        .get_buffer_type = device_buffer_type,
        .supports_op = supports_node,
        .supports_buft = supports_buffer_type,
    };
    lq_isa isa = LQ_ISA_AUTO;
    lq_isa_in_use(NULL, &isa, NULL);
    snprintf(description, sizeof description, NAME " %s on %s", lq_version(), lq_isa_name(isa));
    listed_device = computing_device = (struct ggml_backend_device){
        .iface = interface, .reg = &registry_entry, .context = description};
    weights_buffer_type = (struct ggml_backend_buffer_type){.iface = weights_buffer_interface,
                                                            .device = &listed_device};
}

/* After a refusal, llama.cpp runs without us. */
__attribute__((visibility("default"))) ggml_backend_reg_t ggml_backend_init(void) {
    lq_isa isa;
    lq_error error;
    /* ggml's interface is private, and its structs change even while its number stays the same. */
    if (strcmp(ggml_version(), GGML_VERSION) != 0 || strcmp(ggml_commit(), GGML_COMMIT) != 0)
        fprintf(stderr,
                NAME ": built for ggml %s (commit %s), but this is %s (commit %s); rebuild it\n",
                GGML_VERSION, GGML_COMMIT, ggml_version(), ggml_commit());
    else if (lq_isa_in_use(NULL, &isa, &error))
        fprintf(stderr, NAME ": %s\n", error.message);
    else if (isa == LQ_ISA_PORTABLE)
        fputs(NAME ": without AVX2 or NEON it would be slower than ggml\n", stderr);
    else
        return &registry_entry;
    return NULL;
}
