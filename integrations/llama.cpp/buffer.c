#include "buffer.h"

#include "pages.h"
#include "weights.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 64 };

typedef struct weights_buffer {
    ggml_backend_buffer_t host; /* the memory itself, as a buffer of ggml's CPU back end */
    /* A tensor is packed if its `extra` equals this mark, which is an address that is never read.
     * Clearing the buffer changes the mark, so that none of its tensors counts as packed any more. */
    char *packed_mark;
} weights_buffer;

static weights_buffer *state_of(ggml_backend_buffer_t buffer) { return buffer->context; }

bool is_packed(const struct ggml_tensor *tensor) {
    return tensor->buffer && is_weights_buffer_type(tensor->buffer->buft) &&
           tensor->extra == state_of(tensor->buffer)->packed_mark;
}

lq_buffer packed_bytes(const struct ggml_tensor *tensor) {
    return (lq_buffer){tensor->data, packed_size(tensor)};
}

static void free_buffer(ggml_backend_buffer_t buffer) {
    ggml_backend_buffer_free(state_of(buffer)->host);
    free(state_of(buffer));
}

static void *get_base(ggml_backend_buffer_t buffer) {
    char *base = ggml_backend_buffer_get_base(state_of(buffer)->host);
    return base + -(uintptr_t)base % ALIGNMENT;
}

static void get_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor *tensor, void *data,
                       size_t offset, size_t size) {
    (void)buffer;
    const struct ggml_tensor *whole = tensor->view_src ? tensor->view_src : tensor;
    if (is_packed(whole))
        unpack_weights(whole, packed_bytes(whole), data, tensor->view_offs + offset, size);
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

/* llama.cpp keeps the whole model file mapped, so a packed weight would count twice in the process's
 * memory. This releases the file's pages as they are read. It first releases as much again from
 * beyond the weight, to make room for packing's scratch memory. */
static bool pack_and_release(struct ggml_tensor *tensor, const char *data, size_t size) {
    lq_error error;
    size_t shared = shared_bytes_from(data);
    if (shared < size) return pack_weights(tensor, data, packed_bytes(tensor), NULL, &error);
    release_shared_pages(data + size, shared - size < size ? shared - size : size);
    if (!pack_weights(tensor, data, packed_bytes(tensor), release_shared_pages, &error))
        return false;
    keep_pages_out(data, size);
    return true;
}

static void set_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, const void *data,
                       size_t offset, size_t size) {
    struct ggml_tensor *whole = tensor->view_src ? tensor->view_src : tensor;
    bool is_part = size < ggml_nbytes(whole);
    if (!is_part && can_pack(whole) && pack_and_release(whole, data, size)) {
        whole->extra = state_of(buffer)->packed_mark;
        return;
    }
    if (is_part && is_packed(whole)) unpack_in_place(whole);
    /* What remains keeps ggml's layout: a LoRA adapter's floats, a weight that can't be packed, or
     * one that is written in parts. It moves to the host buffer, where ggml uses it in place. */
    memcpy((char *)tensor->data + offset, data, size);
    whole->extra = NULL;
    whole->buffer = state_of(buffer)->host;
}

static void clear(ggml_backend_buffer_t buffer, uint8_t value) {
    ggml_backend_buffer_clear(state_of(buffer)->host, value);
    state_of(buffer)->packed_mark++;
}

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t size) {
    static const struct ggml_backend_buffer_i interface = {
        .free_buffer = free_buffer,
        .get_base = get_base,
        .set_tensor = set_tensor,
        .get_tensor = get_tensor,
        .clear = clear,
    };
    ggml_backend_buffer_t host =
        ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size + ALIGNMENT);
    weights_buffer *state = host ? malloc(sizeof *state) : NULL;
    if (!state) {
        ggml_backend_buffer_free(host);
        return NULL;
    }
    *state = (weights_buffer){host, ggml_backend_buffer_get_base(host)};
    ggml_backend_buffer_set_usage(host, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    prefer_huge_pages(ggml_backend_buffer_get_base(host), size);
    return ggml_backend_buffer_init(type, interface, state, size);
}

static const char *get_name(ggml_backend_buffer_type_t type) {
    (void)type;
    return "lanequant";
}

static size_t get_alignment(ggml_backend_buffer_type_t type) {
    (void)type;
    return ALIGNMENT;
}

/* A weight has room for either layout. */
static size_t get_alloc_size(ggml_backend_buffer_type_t type, const struct ggml_tensor *tensor) {
    (void)type;
    size_t plain = ggml_nbytes(tensor), packed = can_pack(tensor) ? packed_size(tensor) : 0;
    return packed > plain ? packed : plain;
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
