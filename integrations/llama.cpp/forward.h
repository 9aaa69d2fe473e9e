/* Passing nodes on to a CPU back end of our own.
 *
 * A layer has a dozen small nodes between ours. If llama.cpp's CPU back end had them, it would start
 * and stop all its threads several times in each layer. That costs a few percent, and with more
 * threads than cores it costs more than we gain. So we claim them too, and give ggml one thread for
 * those that are small. */
#ifndef GGML_LANEQUANT_FORWARD_H
#define GGML_LANEQUANT_FORWARD_H

#include <ggml-backend.h>

bool can_forward(ggml_backend_t cpu, const struct ggml_tensor *node);

/* Computes the graph's nodes from `first` up to `end`, on at most so many threads. */
enum ggml_status forward_nodes(ggml_backend_t cpu, struct ggml_cgraph *graph, int first, int end,
                               int threads);

#endif
