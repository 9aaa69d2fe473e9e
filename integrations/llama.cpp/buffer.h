/* The buffers for weights, which pack each one as it is loaded.
 *
 * They do not claim to be host memory. So ggml reaches a packed tensor only through set_tensor and
 * get_tensor, which speak ggml's layout, and it copies the tensor out for any operation that we
 * decline. Computing never changes a weight, so any number of threads can share one. */
#ifndef GGML_LANEQUANT_BUFFER_H
#define GGML_LANEQUANT_BUFFER_H

#include <ggml-backend-impl.h>
#include <lanequant.h>

extern struct ggml_backend_buffer_type packed_buffer_type;

/* The type that llama.cpp is given. It makes packed buffers for weights, and the CPU's for all else.
 * It does claim to be host memory, so that --fit counts the weights there. Only the empty buffers of
 * llama.cpp's trials have this type themselves. */
extern struct ggml_backend_buffer_type offered_buffer_type;

/* How many packed buffers have ever been made. */
int64_t count_packed_buffers(void);

bool reads_buffer_type(ggml_backend_buffer_type_t type);
bool is_in_our_buffer(const struct ggml_tensor *tensor);

/* False for a tensor in ggml's layout, in any buffer. */
bool is_packed(const struct ggml_tensor *tensor);
lq_buffer packed_bytes(const struct ggml_tensor *tensor);

#endif
