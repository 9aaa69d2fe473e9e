/* A new context probes its back ends: it has a few graphs scheduled, though never computed, and turns
 * off flash attention and other fused nodes unless they went to the layer's own device. That is the
 * CPU, so we decline attention while llama.cpp probes, and take it afterwards.
 *
 * The probes begin when the scheduler is made, which first asks about a buffer type. They end when
 * it reserves memory for a real graph, which first synchronises the back ends.
 *
 * With --device lanequant, the layer's own device is the listed one. A context then makes two of our
 * back ends, and for the probes the first poses as that device and claims every node. */
#include "backend.h"

#include "attention.h"
#include "buffer.h"
#include "forward.h"
#include "host.h"
#include "ledger.h"
#include "products.h"

#include <ggml-impl.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef enum backend_stage { NEW, PROBED, RESERVING, RUNNING } backend_stage;

typedef struct lanequant_backend {
    struct ggml_backend base;
    /* The scheduler's questions go to a back end's device, so each has one to hold its stage. */
    struct ggml_backend_device device;
    ggml_backend_dev_t listed_device;
    backend_stage stage;
    bool has_attention;
    const char *why_no_attention;
    node_runner runner;
    ggml_backend_t cpu; /* for forward.h; NULL beside a GPU, whose nodes we must not draw away */
} lanequant_backend;

static atomic_bool device_was_named;
/* A context is made on one thread, from its back ends to its last probe. */
static _Thread_local int new_backends;
static _Thread_local bool standing_in;

void expect_named_device(void) { device_was_named = true; }
bool is_standing_in(void) { return standing_in; }

static void begin_probes(lanequant_backend *backend) {
    backend->stage = PROBED;
    if (device_was_named && new_backends > 1) {
        backend->base.device = backend->listed_device;
        standing_in = true;
    }
    new_backends = 0;
}

static void end_probes(lanequant_backend *backend) {
    backend->stage = RESERVING;
    backend->base.device = &backend->device;
    standing_in = backend->has_attention = false;
    backend->why_no_attention = "llama.cpp uses no flash attention on the CPU";
}

/* By the second call, the first real graph has shown where attention runs. */
static void synchronise(ggml_backend_t base) {
    lanequant_backend *backend = base->context;
    if (backend->stage == PROBED) {
        end_probes(backend);
    } else if (backend->stage == RESERVING) {
        backend->stage = RUNNING;
        report_model(backend->has_attention ? NULL : backend->why_no_attention);
    }
}

/* ---- Its device ------------------------------------------------------------------------------ */

static bool is_our_work(const struct ggml_tensor *node) {
    if (node->op == GGML_OP_FLASH_ATTN_EXT) return !why_decline_attention(node);
    return accepts_use_of_weight(node);
}

bool accepts_node(const struct ggml_tensor *node) {
    return ggml_op_is_empty(node->op) || is_our_work(node);
}

static bool forwards(const lanequant_backend *backend) {
    return backend->cpu && backend->stage > PROBED;
}

static bool supports_node(ggml_backend_dev_t device, const struct ggml_tensor *node) {
    lanequant_backend *backend = device->context;
    if (node->op == GGML_OP_FLASH_ATTN_EXT) {
        if (backend->stage == PROBED) return false;
        const char *reason = why_decline_attention(node);
        if (reason) backend->why_no_attention = reason;
    }
    return accepts_node(node) || (forwards(backend) && can_forward(backend->cpu, node));
}

static bool supports_buffer_type(ggml_backend_dev_t device, ggml_backend_buffer_type_t type) {
    lanequant_backend *backend = device->context;
    if (backend->stage == NEW) begin_probes(backend);
    return reads_buffer_type(type) ||
           (forwards(backend) && ggml_backend_supports_buft(backend->cpu, type));
}

/* Results lie in the CPU's own buffer, so nothing is copied, and the scheduler can move nodes from its
 * back end to ours. But --fit would count that buffer once for each, so its trial gets a type apart. */
static ggml_backend_buffer_type_t type_for_results(ggml_backend_dev_t device) {
    (void)device;
    return is_trial() ? &offered_buffer_type : ggml_backend_cpu_buffer_type();
}

/* ---- Graphs ---------------------------------------------------------------------------------- */

static void look_at_graph(ggml_backend_t base, struct ggml_cgraph *graph,
                          struct ggml_backend_graph_optimize_params *unused) {
    (void)unused;
    lanequant_backend *backend = base->context;
    for (int i = 0; i < graph->n_nodes; i++)
        backend->has_attention |=
            graph->nodes[i]->op == GGML_OP_FLASH_ATTN_EXT && is_our_work(graph->nodes[i]);
}

static bool compute_node(node_runner *runner, const struct ggml_tensor *node) {
    if (!(node->flags & GGML_TENSOR_FLAG_COMPUTE) || ggml_is_empty(node)) return true;
    switch (node->op) {
    case GGML_OP_MUL_MAT:
    case GGML_OP_MUL_MAT_ID: return compute_product(runner, node);
    case GGML_OP_GET_ROWS: return look_up_rows(runner, node);
    case GGML_OP_FLASH_ATTN_EXT: return compute_attention(runner, node);
    default: return true; /* the others that we accept are views */
    }
}

static enum ggml_status compute_graph(ggml_backend_t base, struct ggml_cgraph *graph) {
    lanequant_backend *backend = base->context;
    node_runner *runner = &backend->runner;
    for (int i = 0; i < graph->n_nodes; i++) {
        int first = i;
        while (forwards(backend) && i < graph->n_nodes && !is_our_work(graph->nodes[i])) i++;
        enum ggml_status status =
            forward_nodes(backend->cpu, graph, first, i, runner->context.threads);
        if (status != GGML_STATUS_SUCCESS || i == graph->n_nodes) return status;

        const struct ggml_tensor *node = graph->nodes[i];
        if (compute_node(runner, node)) continue;
        say(GGML_LOG_LEVEL_ERROR, "can't compute %s from %s: %s", node->name, node->src[0]->name,
            runner->error.message);
        return GGML_STATUS_FAILED;
    }
    return GGML_STATUS_SUCCESS;
}

/* ---- Its life -------------------------------------------------------------------------------- */

void set_backend_threads(ggml_backend_t backend, int threads) {
    use_threads(&((lanequant_backend *)backend->context)->runner.context, threads);
}

void set_abort_callback(ggml_backend_t backend, ggml_abort_callback callback, void *user_data) {
    ggml_backend_t cpu = ((lanequant_backend *)backend->context)->cpu;
    if (!cpu) return;
    ((ggml_backend_set_abort_callback_t)cpu_procedure(
        cpu->device, "ggml_backend_set_abort_callback"))(cpu, callback, user_data);
}

static const char *backend_name(ggml_backend_t backend) {
    (void)backend;
    return NAME;
}

static void free_backend(ggml_backend_t base) {
    lanequant_backend *backend = base->context;
    if (backend->stage == NEW) new_backends = 0;
    if (backend->stage == PROBED) end_probes(backend);
    ggml_backend_free(backend->cpu);
    free(backend->runner.workspace.data);
    free(backend);
}

ggml_backend_t new_backend(ggml_backend_dev_t listed_device, const char *parameters) {
    static ggml_guid guid = {0x7c, 0x1e, 0x52, 0xb9, 0x04, 0xd3, 0x4a, 0x68,
                             0x9f, 0x27, 0xe6, 0x3b, 0x81, 0xc5, 0x0d, 0xfa};
    (void)parameters;
    lanequant_backend *backend = malloc(sizeof *backend);
    if (!backend) return NULL;
    *backend = (lanequant_backend){
        .base = {.guid = &guid,
                 .iface = {.get_name = backend_name,
                           .free = free_backend,
                           .synchronize = synchronise,
                           .graph_compute = compute_graph,
                           .graph_optimize = look_at_graph},
                 .device = &backend->device,
                 .context = backend},
        .device = {.iface = listed_device->iface, .reg = listed_device->reg, .context = backend},
        .listed_device = ggml_backend_reg_dev_get(listed_device->reg, 0),
        .runner.context = LQ_CONTEXT_DEFAULTS,
        .cpu =
            host_has_gpu() ? NULL : ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL),
    };
    backend->device.iface.get_buffer_type = type_for_results;
    backend->device.iface.supports_op = supports_node;
    backend->device.iface.supports_buft = supports_buffer_type;
    new_backends++;
    return &backend->base;
}
