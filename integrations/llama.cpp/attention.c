#include "attention.h"

#include "host.h"
#include "types.h"

#include <ggml-backend.h>
#include <string.h>

/* The node's operands. With `cells`, all streams share one cache and each lists its own cells. */
typedef struct attention_node {
    const struct ggml_tensor *q, *k, *v, *mask, *sinks, *cells;
    float scale, alibi_bias, soft_cap;
} attention_node;

static attention_node read_node(const struct ggml_tensor *node) {
    struct ggml_tensor *const *src = node->src;
    float numbers[3];
    memcpy(numbers, node->op_params, sizeof numbers);
    return (attention_node){src[0], src[1],     src[2],     src[3],    src[4],
                            src[5], numbers[0], numbers[1], numbers[2]};
}

static bool is_cache_type(enum ggml_type type) {
    return float_type(type) || type == GGML_TYPE_Q8_0 || type == GGML_TYPE_Q4_0 ||
           type == GGML_TYPE_F8_E4M3;
}

/* A tensor that has no buffer yet will be put where we can read it. */
static bool is_on_a_gpu(const struct ggml_tensor *tensor) {
    ggml_backend_buffer_t buffer = (tensor->view_src ? tensor->view_src : tensor)->buffer;
    return buffer && !ggml_backend_buffer_is_host(buffer);
}

static bool has_plain_heads(const struct ggml_tensor *tensor) {
    return tensor->nb[0] == ggml_type_size(tensor->type) && tensor->ne[0] % 8 == 0 &&
           tensor->ne[0] <= LQ_MAX_HEAD_SIZE;
}

/* ggml can also repeat a few masks over the heads or the streams, which no stride describes. */
static bool has_plain_mask(const attention_node *a) {
    return !a->mask ||
           (a->mask->ne[2] == 1 && (a->mask->ne[3] == 1 || a->mask->ne[3] == a->q->ne[3]));
}

const char *why_decline_attention(const struct ggml_tensor *node) {
    attention_node a = read_node(node);
    if (chosen_by_user().attention == LEAVE) return "as LANEQUANT_TAKE asks";
    if (is_on_a_gpu(a.k) || is_on_a_gpu(a.v)) return "the cache is on a GPU";
    if (a.alibi_bias > 0) return "the model uses ALiBi";
    if (!is_cache_type(a.k->type) || !is_cache_type(a.v->type)) return "we lack this type of cache";
    if (!has_plain_mask(&a)) return "the heads have masks of their own";
    bool is_usual = float_type(a.q->type) && has_plain_heads(a.q) && has_plain_heads(a.k) &&
                    has_plain_heads(a.v) && a.k->ne[2] == a.v->ne[2] && a.scale != 0 &&
                    a.soft_cap >= 0;
    return is_usual ? NULL : "the heads have an odd shape";
}

/* ggml's axes run the other way, so this lists them from the outermost. */
static lq_strided view_of(const struct ggml_tensor *tensor, int rank, const int *axes) {
    lq_strided view = {.data = tensor->data, .type = type_in_lanequant(tensor->type), .rank = rank};
    for (int i = 0; i < rank; i++) {
        view.shape[i] = tensor->ne[axes[i]];
        view.strides[i] = (int64_t)tensor->nb[axes[i]];
    }
    return view;
}

static lq_strided for_each_stream(lq_strided view, int64_t streams) {
    if (view.shape[0] != streams) view.strides[0] = 0;
    view.shape[0] = streams;
    return view;
}

bool compute_attention(node_runner *runner, const struct ggml_tensor *node) {
    static const int by_token[] = {3, 1, 2, 0}; /* streams, tokens or cells, heads, elements */
    attention_node a = read_node(node);
    int64_t streams = a.q->ne[3];
    lq_strided q = view_of(a.q, 4, by_token), y = view_of(node, 4, (int[]){3, 2, 1, 0});
    lq_strided k = for_each_stream(view_of(a.k, 4, by_token), streams);
    lq_strided v = for_each_stream(view_of(a.v, 4, by_token), streams);

    lq_attention_options options = LQ_ATTENTION_DEFAULTS;
    options.scale = a.scale;
    options.soft_cap = a.soft_cap;
    lq_strided mask, sinks, cells;
    if (a.mask) {
        mask = for_each_stream(view_of(a.mask, 3, (int[]){3, 1, 0}), streams);
        /* A mask may be padded. */
        mask.shape[1] = q.shape[1];
        if (!a.cells) mask.shape[2] = k.shape[1];
        options.mask = &mask;
    }
    if (a.sinks) {
        sinks = view_of(a.sinks, 1, (int[]){0});
        options.sinks = &sinks;
    }
    if (a.cells) {
        cells = view_of(a.cells, 2, (int[]){1, 0});
        options.cells = &cells;
    }
    const lq_context *context = &runner->context;
    return reserve_workspace(runner, lq_attention_workspace_size(context, k.shape[3], v.shape[3],
                                                                 &runner->error)) &&
           !lq_attention(context, &q, &k, &v, &y, runner->workspace, &options, &runner->error);
}
