/* The buffer that lq_linear_pack fills. Each expert has a part of its own, so that experts can be
 * packed at the same time: a header, the tensor scale of each row, and then the panels. */
#ifndef LQ_DISPATCH_PRODUCTS_PACKED_H
#define LQ_DISPATCH_PRODUCTS_PACKED_H

#include "dispatch/check.h"
#include "dispatch/products/panels.h"

typedef struct lq_packed {
    lq_operand w; /* the shape and types of one expert, without data */
    int64_t experts;
    bool is_stack; /* of experts, even if there is only one */
    bool has_tensor_scales;
    lq_panel_layout layout; /* its `bytes` are those of one expert */
    lq_arg buffer;
} lq_packed;

enum { PACKED_HEADER_BYTES = 128 };

/* Works out the layout from the other fields, and returns the buffer's size. */
size_t lq_lay_out_packed(const lq_runner *runner, lq_packed *packed);

static inline uint8_t *expert_at(const lq_packed *packed, int64_t expert) {
    return packed->buffer.data + expert * packed->layout.bytes;
}

void lq_write_header(const lq_runner *runner, const lq_packed *packed, int64_t expert);

/* Checks a buffer by its first expert's header. */
lq_status lq_open_packed(const lq_runner *runner, lq_buffer buffer, lq_packed *packed,
                         lq_error *error);

/* Checks that a later expert was packed like the first. */
lq_status lq_check_expert(const lq_packed *packed, int64_t expert, lq_error *error);

#endif
