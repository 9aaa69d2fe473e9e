/* What the files that describe operators share. Each of them lists one family. */
#ifndef LANEQUANT_CATALOGUE_DESCRIBE_H
#define LANEQUANT_CATALOGUE_DESCRIBE_H

#include "catalogue/call.h"

/* The families. Each list ends with NULL. */
typedef const op_description *const op_family[];
extern op_family op_blocks, op_scaled, op_flat, op_products, op_attention, op_ascend;

// clang-format off
#define LIST(...) (const op_parameter[]){__VA_ARGS__, {0}}
#define NONE (const op_parameter[]){{0}}

/* Tensors, which have the names of their fields in op_call. */
#define TENSOR(name) {#name, offsetof(op_call, name), OP_TENSOR, true}
#define OPTIONAL(name) {#name, offsetof(op_call, name), OP_TENSOR, false}

/* Attributes: one of the library's options, one without a default, and the type of y. */
// NOLINTNEXTLINE(bugprone-macro-parentheses): offsetof allows none around a member
#define OPTION(options, name, kind) {#name, offsetof(op_call, options.name), kind, false}
#define REQUIRED(name, field, kind) {name, offsetof(op_call, field), kind, true}
#define Y_TYPE(name) {name, offsetof(op_call, y_type), OP_TYPE, false}
#define SCALE_AND_OFFSET \
    REQUIRED("scale", amct.scale, OP_REAL), REQUIRED("offset", amct.offset, OP_REAL)
// clang-format on

/* The library takes NULL for an absent tensor. */
static inline const lq_tensor *given(const lq_tensor *tensor) {
    return tensor->type == LQ_NO_TYPE ? NULL : tensor;
}

static inline lq_buffer packed_buffer(const op_call *c) {
    return (lq_buffer){c->packed.data, (size_t)c->packed.shape[0]};
}

/* The last axis is number 1. A wrong rank gives 0, and the library then refuses the tensor. */
static inline int64_t length_from_end(const lq_tensor *tensor, int axis) {
    bool has_axis = tensor->rank >= axis && tensor->rank <= LQ_MAX_RANK;
    return has_axis ? tensor->shape[tensor->rank - axis] : 0;
}

static inline lq_tensor shaped_like(lq_tensor tensor, lq_type type) {
    tensor.data = NULL;
    tensor.type = type;
    tensor.row_stride = 0;
    return tensor;
}

/* The most common `shape_outputs`. */
static inline lq_status y_has_x_shape(op_call *c, lq_error *error) {
    (void)error;
    c->y = shaped_like(c->x, c->y_type);
    return LQ_OK;
}

#endif
