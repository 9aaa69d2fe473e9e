#include "buffer.h"

#include "host.h"
#include "pages.h"
#include "room.h"
#include "runner.h"
#include "weights.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 64 };

typedef struct weights_buffer {
    ggml_backend_buffer_t host; /* the memory itself, as a buffer of ggml's CPU back end */
    /* A tensor is packed if its `extra` equals this mark, which is an address that is never read.
     * Clearing the buffer changes the mark, so that none of its tensors counts as packed any more. */
    char *packed_mark;
    int tensors, packed_tensors;
    bool must_lock, is_sealed;
} weights_buffer;

static atomic_llong packed_buffers;

int64_t count_packed_buffers(void) { return packed_buffers; }

static weights_buffer *state_of(ggml_backend_buffer_t buffer) { return buffer->context; }

bool reads_buffer_type(ggml_backend_buffer_type_t type) {
    return type == &packed_buffer_type || ggml_backend_buft_is_host(type);
}

bool is_in_our_buffer(const struct ggml_tensor *tensor) {
    ggml_backend_buffer_type_t type = tensor->buffer ? tensor->buffer->buft : NULL;
    return type == &packed_buffer_type || type == &offered_buffer_type;
}

bool is_packed(const struct ggml_tensor *tensor) {
    return tensor->buffer && tensor->buffer->buft == &packed_buffer_type &&
           tensor->extra == state_of(tensor->buffer)->packed_mark;
}

lq_buffer packed_bytes(const struct ggml_tensor *tensor) {
    return (lq_buffer){tensor->data, packed_size(tensor)};
}

/* ---- A packed buffer ------------------------------------------------------------------------- */

/* Once every tensor is packed, the buffer becomes what the mapped file was: read-only, which leaves
 * all of ulimit -d to the context, and locked if llama.cpp has locked the model's other weights. */
static void seal(weights_buffer *state) {
    void *memory = ggml_backend_buffer_get_base(state->host);
    set_pages_writable(memory, state->host->size, false);
    if (state->must_lock && mlock(memory, state->host->size))
        say(GGML_LOG_LEVEL_WARN, "can't lock the weights in memory; try raising ulimit -l");
    state->is_sealed = true;
}

static void unseal(weights_buffer *state) {
    if (!state->is_sealed) return;
    void *memory = ggml_backend_buffer_get_base(state->host);
    if (state->must_lock) munlock(memory, state->host->size);
    set_pages_writable(memory, state->host->size, true);
    state->is_sealed = false;
}

static void free_buffer(ggml_backend_buffer_t buffer) {
    unseal(state_of(buffer));
    ggml_backend_buffer_free(state_of(buffer)->host);
    free(state_of(buffer));
}

static enum ggml_status count_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor) {
    state_of(buffer)->tensors += !tensor->view_src;
    return GGML_STATUS_SUCCESS;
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

static void release(const void *blocks, size_t size) { release_file_pages(blocks, size); }

/* llama.cpp keeps the whole model file mapped, so a packed weight would count twice in the process's
 * memory. This releases the file's pages as they are read. */
static bool pack_and_release(struct ggml_tensor *tensor, const char *data, size_t size) {
    lq_error error;
    if (!pack_weights(tensor, data, packed_bytes(tensor), release, &error)) return false;
    if (release_file_pages(data, size)) keep_pages_out(data, size);
    return true;
}

static void set_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, const void *data,
                       size_t offset, size_t size) {
    weights_buffer *state = state_of(buffer);
    struct ggml_tensor *whole = tensor->view_src ? tensor->view_src : tensor;
    bool is_part = size < ggml_nbytes(whole);
    unseal(state);
    /* llama.cpp has taken its own locks by now, and releasing the file's pages undoes some. */
    if (!state->packed_tensors) state->must_lock = has_locked_memory();
    state->packed_tensors -= is_packed(whole);
    if (!is_part && can_pack(whole) && pack_and_release(whole, data, size)) {
        whole->extra = state->packed_mark;
        if (++state->packed_tensors < state->tensors) return;
        seal(state);
        dismiss_threads(); /* some servers load a model and then fork */
        return;
    }
    if (is_part && is_packed(whole)) unpack_in_place(whole);
    /* What remains keeps ggml's layout: a LoRA adapter's floats, a weight that can't be packed, or
     * one that is written in parts. It moves to the host buffer, where ggml uses it in place. */
    memcpy((char *)tensor->data + offset, data, size);
    whole->extra = NULL;
    whole->buffer = state->host;
}

static void clear(ggml_backend_buffer_t buffer, uint8_t value) {
    weights_buffer *state = state_of(buffer);
    unseal(state);
    ggml_backend_buffer_clear(state->host, value);
    state->packed_mark++;
    state->packed_tensors = 0;
}

/* ---- The two types --------------------------------------------------------------------------- */

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t size) {
    static const struct ggml_backend_buffer_i interface = {
        .free_buffer = free_buffer,
        .get_base = get_base,
        .init_tensor = count_tensor,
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
    *state = (weights_buffer){.host = host, .packed_mark = ggml_backend_buffer_get_base(host)};
    ggml_backend_buffer_set_usage(host, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    prefer_huge_pages(ggml_backend_buffer_get_base(host), size);
    packed_buffers++;
    return ggml_backend_buffer_init(type, interface, state, size);
}

static const char *get_name(ggml_backend_buffer_type_t type) {
    (void)type;
    return NAME;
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

struct ggml_backend_buffer_type packed_buffer_type = {
    .iface = {.get_name = get_name,
              .alloc_buffer = alloc_buffer,
              .get_alignment = get_alignment,
              .get_alloc_size = get_alloc_size},
};

static ggml_backend_buffer_t alloc_plain_buffer(ggml_backend_buffer_type_t type, size_t size) {
    (void)type;
    return ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
}

/* With --device lanequant, llama.cpp puts its cache here too, which may be of a weight's type. */
static bool is_weight(const struct ggml_tensor *tensor) {
    return can_pack(tensor) && strncmp(tensor->name, "cache_", strlen("cache_")) != 0;
}

static ggml_backend_buffer_t alloc_tensors(ggml_backend_buffer_type_t type,
                                           struct ggml_tensor **tensors, int count) {
    type = ggml_backend_cpu_buffer_type();
    for (int i = 0; i < count; i++)
        if (is_weight(tensors[i])) type = &packed_buffer_type;
    return ggml_backend_buft_alloc_buffer_n(type, tensors, count);
}

static bool is_host(ggml_backend_buffer_type_t type) {
    (void)type;
    return true;
}

struct ggml_backend_buffer_type offered_buffer_type = {
    .iface = {.get_name = get_name,
              .alloc_buffer = alloc_plain_buffer,
              .alloc_buffer_n = alloc_tensors,
              .get_alignment = get_alignment,
              .get_alloc_size = get_alloc_size,
              .is_host = is_host},
};
