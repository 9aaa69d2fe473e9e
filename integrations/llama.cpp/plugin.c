/* lanequant's plug-in for llama.cpp. ggml loads a registry entry, which lists one device; this file
 * has both. llama.cpp offers the device each weight of a model (ledger.h), and its buffers pack those
 * that it takes (buffer.h). The device then makes a back end for each context (backend.h). */
#include "backend.h"
#include "buffer.h"
#include "host.h"
#include "ledger.h"
#include "products.h"

#include <stdio.h>
#include <string.h>

static struct ggml_backend_reg registry_entry;
static struct ggml_backend_device listed_device;

/* ---- The device ------------------------------------------------------------------------------ */

static const char *device_name(ggml_backend_dev_t device) {
    (void)device;
    return NAME;
}

static const char *describe_device(ggml_backend_dev_t device) {
    (void)device;
    return listed_device.context;
}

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
    *properties = (struct ggml_backend_dev_props){
        .name = NAME,
        .description = describe_device(device),
        .type = device_type(device),
        .caps.mmap_support = true,
        /* llama.cpp asks this after the last offer, to choose between copying and mapping. */
        .caps.buffer_from_host_ptr = device == &listed_device && !model_fits(),
        /* Without these, llama.cpp stops pipelining across GPUs. Our work is done when a call
         * returns, so there is never anything to wait for. */
        .caps.async = true,
        .caps.events = true,
    };
}

/* llama.cpp passes over an accelerator whose buffer type is the CPU's. */
static ggml_backend_buffer_type_t device_buffer_type(ggml_backend_dev_t device) {
    (void)device;
    return expect_model() ? &offered_buffer_type : ggml_backend_cpu_buffer_type();
}

static ggml_backend_buffer_t leave_in_file(ggml_backend_dev_t device, void *memory, size_t size,
                                           size_t largest_tensor) {
    (void)device, (void)largest_tensor;
    give_model_back();
    return ggml_backend_cpu_buffer_from_ptr(memory, size);
}

/* llama.cpp offers a weight by asking about a node that uses it. The weight then has an empty
 * buffer, which is not yet marked as one of weights. */
static const struct ggml_tensor *offered_weight(const struct ggml_tensor *node) {
    for (int i = 0; i < GGML_MAX_SRC && node->src[i]; i++) {
        ggml_backend_buffer_t buffer = node->src[i]->buffer;
        if (buffer && buffer->buft == &offered_buffer_type &&
            buffer->usage != GGML_BACKEND_BUFFER_USAGE_WEIGHTS)
            return node->src[i];
    }
    return NULL;
}

static bool supports_node(ggml_backend_dev_t device, const struct ggml_tensor *node) {
    (void)device;
    if (is_standing_in()) return true;
    const struct ggml_tensor *weight = offered_weight(node);
    return weight ? take_weight(weight, node) : accepts_node(node);
}

static bool supports_buffer_type(ggml_backend_dev_t device, ggml_backend_buffer_type_t type) {
    (void)device;
    return reads_buffer_type(type);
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
    /* llama.cpp asks for this one only if the user has named the device. */
    if (!strcmp(name, "ggml_backend_dev_get_extra_bufts")) expect_named_device();
    if (!strcmp(name, "ggml_backend_set_n_threads")) return (void *)set_backend_threads;
    if (!strcmp(name, "ggml_backend_set_abort_callback")) return (void *)set_abort_callback;
    return NULL;
}

/* This runs once, as the library is loaded, whereas ggml may call ggml_backend_init many times. */
__attribute__((constructor)) static void set_up(void) {
    static char description[64];
    lq_isa isa = LQ_ISA_AUTO;
    lq_isa_in_use(NULL, &isa, NULL);
    snprintf(description, sizeof description, NAME " %s on %s", lq_version(), lq_isa_name(isa));
    registry_entry = (struct ggml_backend_reg){
        .api_version = GGML_BACKEND_API_VERSION,
        .iface = {.get_name = entry_name,
                  .get_device_count = count_devices,
                  .get_device = get_device,
                  .get_proc_address = find_procedure},
    };
    listed_device = (struct ggml_backend_device){
        .iface = {.get_name = device_name,
                  .get_description = describe_device,
                  .get_memory = device_memory,
                  .get_type = device_type,
                  .get_props = device_properties,
                  .init_backend = new_backend,
                  .get_buffer_type = device_buffer_type,
                  .buffer_from_host_ptr = leave_in_file,
                  .supports_op = supports_node,
                  .supports_buft = supports_buffer_type},
        .reg = &registry_entry,
        .context = description,
    };
    offered_buffer_type.device = packed_buffer_type.device = &listed_device;
}

/* ggml asks this first. After a 0, llama.cpp runs without us and reports no error. */
__attribute__((visibility("default"))) int ggml_backend_score(void) { return can_serve_host(); }

__attribute__((visibility("default"))) ggml_backend_reg_t ggml_backend_init(void) {
    return can_serve_host() ? &registry_entry : NULL;
}
