/* Packing one of ggml's tensors for lq_linear, and reading it back in ggml's layout. */
#ifndef GGML_LANEQUANT_WEIGHTS_H
#define GGML_LANEQUANT_WEIGHTS_H

#include <ggml.h>
#include <lanequant.h>

/* Whether w is a matrix, or a stack of experts' matrices, in a format that lq_linear takes. */
bool can_pack(const struct ggml_tensor *w);

/* The size of a buffer for pack_weights. */
size_t packed_size(const struct ggml_tensor *w);

/* Told of each range of `blocks` that pack_weights has finished reading. */
typedef void blocks_read(const void *blocks, size_t size);

/* `blocks` is all of w's data in ggml's layout, and `on_read` is optional. */
bool pack_weights(const struct ggml_tensor *w, const void *blocks, lq_buffer packed,
                  blocks_read *on_read, lq_error *error);

/* Gives back `size` bytes of ggml's layout, from `offset` on. */
void unpack_weights(const struct ggml_tensor *w, lq_buffer packed, void *blocks, size_t offset,
                    size_t size);

#endif
