#include "stand_ins.h"

#include <ggml-backend-impl.h>
#include <string.h>

typedef struct gpu {
    struct ggml_backend_device device;
    struct ggml_backend_buffer_type memory;
    const char *name;
} gpu;

static ggml_backend_dev_t cpu(void) {
    return ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
}

static const char *buffer_name(ggml_backend_buffer_type_t type) { return type->context; }

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t size) {
    ggml_backend_buffer_t buffer =
        ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
    buffer->buft = type;
    return buffer;
}

static struct ggml_backend_buffer_type new_buffer_type(const char *name,
                                                       ggml_backend_dev_t device) {
    struct ggml_backend_buffer_type type = {ggml_backend_cpu_buffer_type()->iface, device,
                                            (void *)name};
    type.iface.get_name = buffer_name;
    type.iface.alloc_buffer = alloc_buffer;
    return type;
}

static const char *gpu_name(ggml_backend_dev_t device) { return ((gpu *)device)->name; }

static enum ggml_backend_dev_type gpu_type(ggml_backend_dev_t device) {
    (void)device;
    return GGML_BACKEND_DEVICE_TYPE_GPU;
}

static void gpu_properties(ggml_backend_dev_t device, struct ggml_backend_dev_props *properties) {
    *properties = (struct ggml_backend_dev_props){
        .name = gpu_name(device),
        .description = "a stand-in",
        .type = GGML_BACKEND_DEVICE_TYPE_GPU,
        .caps = {.async = true, .events = true, .mmap_support = true}};
}

static ggml_backend_t gpu_backend(ggml_backend_dev_t device, const char *parameters) {
    ggml_backend_t backend = ggml_backend_dev_init(cpu(), parameters);
    backend->device = device;
    return backend;
}

static ggml_backend_buffer_type_t gpu_memory(ggml_backend_dev_t device) {
    return &((gpu *)device)->memory;
}

static bool gpu_reads(ggml_backend_dev_t device, ggml_backend_buffer_type_t type) {
    return type == gpu_memory(device);
}

void add_gpu(void) {
    static gpu gpus[] = {{.name = "GPU0"}, {.name = "GPU1"}}, *next = gpus;
    static struct ggml_backend_reg entry;
    entry = (struct ggml_backend_reg){.iface.get_name = cpu()->reg->iface.get_name};
    next->memory = new_buffer_type(next->name, &next->device);
    next->memory.iface.is_host = NULL;
    next->device = *cpu();
    next->device.reg = &entry;
    struct ggml_backend_device_i *interface = &next->device.iface;
    interface->get_name = gpu_name;
    interface->get_type = gpu_type;
    interface->get_props = gpu_properties;
    interface->init_backend = gpu_backend;
    interface->get_buffer_type = gpu_memory;
    interface->supports_buft = gpu_reads;
    ggml_backend_device_register(&next++->device);
}

static struct ggml_backend_reg_i real_cpu_entry;

static ggml_backend_buffer_type_t *extra_types(ggml_backend_dev_t device) {
    static struct ggml_backend_buffer_type amx;
    static ggml_backend_buffer_type_t types[] = {&amx, NULL};
    amx = new_buffer_type("AMX", device);
    return types;
}

static void *find_procedure(ggml_backend_reg_t entry, const char *name) {
    if (!strcmp(name, "ggml_backend_dev_get_extra_bufts")) return (void *)extra_types;
    return real_cpu_entry.get_proc_address(entry, name);
}

void add_amx(void) {
    real_cpu_entry = cpu()->reg->iface;
    cpu()->reg->iface.get_proc_address = find_procedure;
}
