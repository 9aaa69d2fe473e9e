#include "forward.h"

#include "buffer.h"
#include "host.h"

#include <ggml-impl.h>

/* One thread gets through this much in about the time that it takes to start and stop a team. */
enum { FEW_BYTES = 192 << 10 };

bool can_forward(ggml_backend_t cpu, const struct ggml_tensor *node) {
    /* Graphs have one or two of these. They give llama.cpp's own back end a turn, in which it applies
     * --cpu-mask and --prio to the threads that we share. */
    if (node->op == GGML_OP_GET_ROWS) return false;
    /* The scheduler unpacks a weight for a node only if we decline it. */
    for (int i = 0; i < GGML_MAX_SRC; i++) {
        const struct ggml_tensor *source = node->src[i];
        if (source && is_in_our_buffer(source->view_src ? source->view_src : source)) return false;
    }
    return ggml_backend_supports_op(cpu, node);
}

static size_t bytes_touched(const struct ggml_tensor *node) {
    if (ggml_op_is_empty(node->op)) return 0;
    /* Its result is the whole cache, of which it writes a few rows. */
    if (node->op == GGML_OP_SET_ROWS) return 2 * ggml_nbytes(node->src[0]);
    size_t bytes = ggml_nbytes(node);
    for (int i = 0; i < GGML_MAX_SRC; i++)
        if (node->src[i]) bytes += ggml_nbytes(node->src[i]);
    return bytes;
}

enum ggml_status forward_nodes(ggml_backend_t cpu, struct ggml_cgraph *graph, int first, int end,
                               int threads) {
    size_t bytes = 0;
    for (int i = first; i < end && bytes <= FEW_BYTES; i++) bytes += bytes_touched(graph->nodes[i]);
    if (!bytes) return GGML_STATUS_SUCCESS;
    ggml_backend_set_n_threads_t set_threads =
        (ggml_backend_set_n_threads_t)cpu_procedure(cpu->device, "ggml_backend_set_n_threads");
    set_threads(cpu, bytes > FEW_BYTES ? threads : 1);
    struct ggml_cgraph part = *graph;
    part.nodes += first;
    part.n_nodes = end - first;
    part.uid = 0;
    return ggml_backend_graph_compute(cpu, &part);
}
