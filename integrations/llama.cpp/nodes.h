/* The nodes of a graph that we accept, and how each is computed. */
#ifndef GGML_LANEQUANT_NODES_H
#define GGML_LANEQUANT_NODES_H

#include <ggml.h>
#include <lanequant.h>

/* What one of llama.cpp's contexts needs for itself. The workspace grows as needed. */
typedef struct node_runner {
    lq_context context;
    lq_buffer workspace;
    lq_error error;
} node_runner;

bool accepts_node(const struct ggml_tensor *node);

/* On failure, the runner's error says why. */
bool compute_node(node_runner *runner, const struct ggml_tensor *node);

#endif
