/* The back end, which computes nodes for one of llama.cpp's contexts. */
#ifndef GGML_LANEQUANT_BACKEND_H
#define GGML_LANEQUANT_BACKEND_H

#include <ggml-backend.h>

ggml_backend_t new_backend(ggml_backend_dev_t listed_device, const char *parameters);
void set_backend_threads(ggml_backend_t backend, int threads);
void set_abort_callback(ggml_backend_t backend, ggml_abort_callback callback, void *user_data);

bool accepts_node(const struct ggml_tensor *node);

/* With --device lanequant, a back end stands in for the listed device while llama.cpp probes, and
 * that device must then claim every node. backend.c explains why. */
void expect_named_device(void);
bool is_standing_in(void);

#endif
