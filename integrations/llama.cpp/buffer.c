#include "buffer.h"

#include "pages.h"
#include "weights.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 64 };

/* A tensor that can be packed has room for either layout, and then a mark, to which its `extra`
 * points. While the tensor is packed, the mark holds the size of that room. The mark lies in the
 * buffer so that clearing the buffer clears it too. */
static size_t room_for(const struct ggml_tensor *tensor) {
    size_t packed = packed_size(tensor), plain = ggml_nbytes(tensor);
    return GGML_PAD(packed > plain ? packed : plain, ALIGNMENT);
}

static lq_buffer room_of(const struct ggml_tensor *tensor) {
    return (lq_buffer){tensor->data, (char *)tensor->extra - (char *)tensor->data};
}

static void mark(const struct ggml_tensor *tensor, bool packed) {
    if (tensor->extra) *(size_t *)tensor->extra = packed ? room_of(tensor).size : 0;
}

lq_buffer packed_bytes(const struct ggml_tensor *tensor) {
    bool ours = tensor->buffer && is_weights_buffer_type(tensor->buffer->buft) && tensor->extra;
    return ours && *(size_t *)tensor->extra == room_of(tensor).size ? room_of(tensor)
                                                                    : (lq_buffer){0};
}

/* The memory itself is a buffer of ggml's CPU back end, which is our buffer's context. */
static ggml_backend_buffer_t host_buffer(ggml_backend_buffer_t buffer) { return buffer->context; }

static void free_buffer(ggml_backend_buffer_t buffer) {
    ggml_backend_buffer_free(host_buffer(buffer));
}

static void *get_base(ggml_backend_buffer_t buffer) {
    char *base = ggml_backend_buffer_get_base(host_buffer(buffer));
    return base + -(uintptr_t)base % ALIGNMENT;
}

static enum ggml_status init_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor) {
    (void)buffer;
    tensor->extra = can_pack(tensor) ? (char *)tensor->data + room_for(tensor) : NULL;
    mark(tensor, false);
    return GGML_STATUS_SUCCESS;
}

static void get_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor *tensor, void *data,
                       size_t offset, size_t size) {
    (void)buffer;
    const struct ggml_tensor *whole = tensor->view_src ? tensor->view_src : tensor;
    lq_buffer packed = packed_bytes(whole);
    if (packed.data)
        unpack_weights(whole, packed, data, tensor->view_offs + offset, size);
    else
        memcpy(data, (const char *)tensor->data + offset, size);
}

static void unpack_in_place(struct ggml_tensor *tensor) {
    size_t size = ggml_nbytes(tensor);
    void *blocks = malloc(size);
    if (!blocks) GGML_ABORT("lanequant: no memory to unpack %s", tensor->name);
    unpack_weights(tensor, packed_bytes(tensor), blocks, 0, size);
    memcpy(tensor->data, blocks, size);
    free(blocks);
}

static void set_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, const void *data,
                       size_t offset, size_t size) {
    struct ggml_tensor *whole = tensor->view_src ? tensor->view_src : tensor;
    lq_error error;
    if (size < ggml_nbytes(whole)) {
        if (packed_bytes(whole).data) unpack_in_place(whole);
    } else if (whole->extra &&
               pack_weights(whole, data, room_of(whole), release_mapped_pages, &error)) {
        mark(whole, true);
        return;
    }
    /* What remains keeps ggml's layout: a LoRA adapter's floats, a weight that can't be packed, or
     * one that is written in parts. It moves to the host buffer, where ggml uses it in place. */
    memcpy((char *)tensor->data + offset, data, size);
    mark(whole, false);
    whole->extra = NULL;
    whole->buffer = host_buffer(buffer);
}

static void clear(ggml_backend_buffer_t buffer, uint8_t value) {
    ggml_backend_buffer_clear(host_buffer(buffer), value);
}

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t size) {
    static const struct ggml_backend_buffer_i interface = {
        .free_buffer = free_buffer,
        .get_base = get_base,
        .init_tensor = init_tensor,
        .set_tensor = set_tensor,
        .get_tensor = get_tensor,
        .clear = clear,
    };
    ggml_backend_buffer_t host =
        ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size + ALIGNMENT);
    if (!host) return NULL;
    ggml_backend_buffer_set_usage(host, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    prefer_huge_pages(ggml_backend_buffer_get_base(host), size);
    return ggml_backend_buffer_init(type, interface, host, size);
}

static const char *get_name(ggml_backend_buffer_type_t type) {
    (void)type;
    return "lanequant";
}

static size_t get_alignment(ggml_backend_buffer_type_t type) {
    (void)type;
    return ALIGNMENT;
}

static size_t get_alloc_size(ggml_backend_buffer_type_t type, const struct ggml_tensor *tensor) {
    (void)type;
    return can_pack(tensor) ? room_for(tensor) + sizeof(size_t) : ggml_nbytes(tensor);
}

const struct ggml_backend_buffer_type_i weights_buffer_interface = {
    .get_name = get_name,
    .alloc_buffer = alloc_buffer,
    .get_alignment = get_alignment,
    .get_alloc_size = get_alloc_size,
};

bool is_weights_buffer_type(ggml_backend_buffer_type_t type) {
    return type->iface.get_name == get_name;
}
