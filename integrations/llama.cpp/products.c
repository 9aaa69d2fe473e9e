#include "products.h"

#include "buffer.h"
#include "host.h"
#include "types.h"
#include "weights.h"

#include <stdlib.h>

/* In ggml, ne[] is a tensor's shape and nb[] its strides in bytes, with the columns first. A product
 * has its weights in src[0], its activations in src[1], and any experts' ids in src[2]. */

/* Whether each matrix can be an lq_tensor: its rows have no holes, and don't overlap. */
static bool has_plain_rows(const struct ggml_tensor *tensor) {
    return tensor->nb[0] == ggml_type_size(tensor->type) &&
           (tensor->ne[1] == 1 || tensor->nb[1] >= tensor->ne[0] * tensor->nb[0]);
}

/* Weights that lie in another buffer stay with ggml, as we would have to pack them for each product.
 * Those with no buffer yet are accepted: test-backend-ops asks before it allocates. */
static bool accepts_product(const struct ggml_tensor *node) {
    const struct ggml_tensor *w = node->src[0], *x = node->src[1];
    return can_pack(w) && (w->buffer ? is_in_our_buffer(w) : chosen_by_user().weights != LEAVE) &&
           float_type(x->type) && has_plain_rows(x) && node->type == GGML_TYPE_F32 &&
           ggml_is_contiguous(node);
}

bool accepts_use_of_weight(const struct ggml_tensor *node) {
    const struct ggml_tensor *w = node->src[0], *x = node->src[1], *ids = node->src[2];
    switch (node->op) {
    case GGML_OP_MUL_MAT:
        return accepts_product(node) && w->ne[2] == 1 && node->op_params[1] == GGML_HINT_NONE;
    case GGML_OP_MUL_MAT_ID:
        return accepts_product(node) && w->ne[2] > 1 && has_plain_rows(ids) &&
               (x->ne[1] == 1 || x->ne[1] == ids->ne[0]);
    /* Many models use one tensor for their embeddings and their output head. If we declined its
     * look-ups, llama.cpp would keep a second copy of it. */
    case GGML_OP_GET_ROWS:
        return can_pack(w) && is_in_our_buffer(w) && w->ne[2] == 1 && x->type == GGML_TYPE_I32 &&
               ggml_is_vector(x) && node->type == GGML_TYPE_F32;
    default: return false;
    }
}

/* With a precision above Q8, the node forbids rounding its activations to 8 bits. */
static bool wants_precision(const struct ggml_tensor *node) {
    enum ggml_prec precision = ggml_prec_get_src(node, 1);
    return precision != GGML_PREC_UNDEFINED && precision < GGML_PREC_Q8;
}

static bool linear(node_runner *runner, const struct ggml_tensor *node, lq_buffer packed,
                   const lq_tensor *x, const lq_tensor *ids, const lq_tensor *y) {
    lq_linear_options options = LQ_LINEAR_DEFAULTS;
    options.precise = wants_precision(node);
    size_t size =
        lq_linear_workspace_size(&runner->context, x, packed, ids, &options, &runner->error);
    if (!reserve_workspace(runner, size)) return false;
    return !lq_linear(&runner->context, x, NULL, packed, NULL, ids, y, runner->workspace, &options,
                      &runner->error);
}

/* As many rows as one lq_tensor can describe: all of a contiguous tensor's, for which `index` is 0,
 * and otherwise those of its matrix at `index`. */
static lq_tensor rows_from(const struct ggml_tensor *tensor, int64_t index) {
    const char *data = (const char *)tensor->data + index % tensor->ne[2] * tensor->nb[2] +
                       index / tensor->ne[2] * tensor->nb[3];
    lq_tensor rows = lq_matrix(data, float_type(tensor->type), tensor->ne[1], tensor->ne[0]);
    if (ggml_is_contiguous(tensor))
        rows.shape[0] = ggml_nrows(tensor);
    else if (tensor->ne[1] > 1)
        rows.row_stride = tensor->nb[1];
    return rows;
}

static bool multiply_dense(node_runner *runner, const struct ggml_tensor *node, lq_buffer packed) {
    const struct ggml_tensor *activations = node->src[1];
    for (int64_t row = 0; row < ggml_nrows(node);) {
        lq_tensor x = rows_from(activations, row / activations->ne[1]);
        lq_tensor y =
            lq_matrix((float *)node->data + row * node->ne[0], LQ_F32, x.shape[0], node->ne[0]);
        if (!linear(runner, node, packed, &x, NULL, &y)) return false;
        row += x.shape[0];
    }
    return true;
}

/* Each token is a matrix of the activations: one row for all its experts, or one for each. */
static bool multiply_by_experts(node_runner *runner, const struct ggml_tensor *node,
                                lq_buffer packed) {
    const struct ggml_tensor *activations = node->src[1], *choices = node->src[2];
    int64_t slots = choices->ne[0], inputs = activations->ne[1];
    for (int64_t token = 0; token < node->ne[2];) {
        lq_tensor rows = rows_from(activations, token), x = rows;
        int64_t tokens = rows.shape[0] / inputs;
        if (inputs > 1)
            x = lq_view(rows.data, rows.type, 3, (int64_t[]){tokens, slots, rows.shape[1]});
        x.row_stride = rows.row_stride;
        lq_tensor ids =
            lq_matrix((char *)choices->data + token * choices->nb[1], LQ_INT32, tokens, slots);
        if (tokens > 1) ids.row_stride = choices->nb[1];
        lq_tensor y = lq_view((char *)node->data + token * node->nb[2], LQ_F32, 3,
                              (int64_t[]){tokens, slots, node->ne[0]});
        if (!linear(runner, node, packed, &x, &ids, &y)) return false;
        token += tokens;
    }
    return true;
}

static bool multiply(node_runner *runner, const struct ggml_tensor *node, lq_buffer packed) {
    if (node->op == GGML_OP_MUL_MAT_ID) return multiply_by_experts(runner, node, packed);
    return multiply_dense(runner, node, packed);
}

bool compute_product(node_runner *runner, const struct ggml_tensor *node) {
    const struct ggml_tensor *w = node->src[0];
    if (is_packed(w)) return multiply(runner, node, packed_bytes(w));

    /* Weights that are still in ggml's layout, as test-backend-ops has them, are packed for one use. */
    lq_buffer packed = {NULL, packed_size(w)};
    packed.data = malloc(packed.size);
    if (!packed.data) return out_of_memory(runner);
    bool ok =
        pack_weights(w, w->data, packed, NULL, &runner->error) && multiply(runner, node, packed);
    free(packed.data);
    return ok;
}

/* ggml decodes the rows, so that they have the values that it would give. */
bool look_up_rows(node_runner *runner, const struct ggml_tensor *node) {
    const struct ggml_tensor *w = node->src[0], *ids = node->src[1];
    void *blocks = malloc(w->nb[1]);
    if (!blocks) return out_of_memory(runner);
    for (int64_t i = 0; i < ids->ne[0]; i++) {
        int32_t row = *(const int32_t *)((const char *)ids->data + i * ids->nb[0]);
        GGML_ASSERT(row >= 0 && row < w->ne[1]);
        ggml_backend_tensor_get(w, blocks, row * w->nb[1], w->nb[1]);
        ggml_get_type_traits(w->type)->to_float(
            blocks, (float *)((char *)node->data + i * node->nb[1]), w->ne[0]);
    }
    free(blocks);
    return true;
}
