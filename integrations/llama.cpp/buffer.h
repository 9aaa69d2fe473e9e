/* The buffer type for weights, which packs each one as it is loaded.
 *
 * It does not claim to be host memory. So ggml reaches a packed tensor only through set_tensor and
 * get_tensor, which speak ggml's layout, and it copies the tensor out for any operation that we
 * decline. Computing never changes a weight, so any number of threads can share one. */
#ifndef GGML_LANEQUANT_BUFFER_H
#define GGML_LANEQUANT_BUFFER_H

#include <ggml-backend-impl.h>
#include <lanequant.h>

extern const struct ggml_backend_buffer_type_i weights_buffer_interface;

bool is_weights_buffer_type(ggml_backend_buffer_type_t type);

/* False for a tensor in ggml's layout, in any buffer. */
bool is_packed(const struct ggml_tensor *tensor);
lq_buffer packed_bytes(const struct ggml_tensor *tensor);

#endif
