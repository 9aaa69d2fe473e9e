/* FlatQuant, with its factors as they are stored or packed beforehand. */
#include <stdio.h>

#include "catalogue/describe.h"

#define FACTORS TENSOR(kronecker_p1), OPTIONAL(kronecker_p2)
#define FACTOR_OPTIONS OPTION(flat, p1_transposed, OP_BOOL)
#define FLAT_QUANT_OPTIONS \
    Y_TYPE("dst_type"), OPTION(flat, clip_ratio, OP_REAL), OPTION(flat, dst_type_max, OP_REAL)

static lq_flat_options flat_options(const op_call *c) {
    lq_flat_options options = c->flat;
    options.channel_scale = given(&c->channel_scale);
    return options;
}

static size_t flat_workspace_size(const op_call *c) {
    return lq_flat_workspace_size(&c->context, c->x.shape[1], c->x.shape[2]);
}

static lq_status shape_flat_quant(op_call *c, lq_error *error) {
    return lq_flat_quant_shapes(&c->x, c->y_type, &c->y, &c->scale, error);
}

static lq_status run_flat_quant(const op_call *c, lq_error *error) {
    lq_flat_options options = flat_options(c);
    return lq_flat_quant(&c->context, &c->x, &c->kronecker_p1, given(&c->kronecker_p2), &c->y,
                         &c->scale, c->workspace, &options, error);
}

static const op_description flat_quant = {
    .name = "flat_quant",
    .inputs = LIST(TENSOR(x), FACTORS, OPTIONAL(channel_scale)),
    .outputs = LIST(TENSOR(y), TENSOR(scale)),
    .attributes = LIST(FLAT_QUANT_OPTIONS, FACTOR_OPTIONS),
    .y_type = LQ_INT4,
    .shape_outputs = shape_flat_quant,
    .workspace_size = flat_workspace_size,
    .run = run_flat_quant,
};

/* lq_block_dequant, with flat_quant's scales seen in the shape that it wants. */
static lq_status run_flat_dequant(const op_call *c, lq_error *error) {
    lq_block_dequant_options options = LQ_BLOCK_DEQUANT_DEFAULTS;
    const lq_tensor *s = &c->scale;
    const int64_t tokens = c->x.shape[0],
                  blocks = (int64_t)(((uint64_t)length_from_end(&c->x, 1) + 31) / 32);
    lq_tensor scale;
    if (c->x.type == LQ_INT4 && c->x.rank == 3 && s->rank == 1 && s->shape[0] == tokens) {
        options.row_block_size = options.col_block_size = 0;
        scale = lq_view(s->data, s->type, 3, (int64_t[]){tokens, 1, 1});
    } else if (c->x.type == LQ_E2M1 && s->type == LQ_E8M0 && s->rank == 3 && !s->row_stride &&
               s->shape[0] == tokens && s->shape[1] == (blocks + 1) / 2 && s->shape[2] == 2) {
        options.col_block_size = 32;
        scale = lq_matrix(s->data, s->type, tokens, blocks);
        scale.row_stride = 2 * s->shape[1];
    } else {
        snprintf(error->message, sizeof error->message,
                 "x and scale must be as flat_quant gives them: int4 [K, M, N] and f32 [K], or "
                 "e2m1 [K, M*N] and e8m0 [K, ceil(M*N/64), 2] without gaps");
        return LQ_BAD_SHAPE;
    }
    return lq_block_dequant(&c->context, &c->x, &scale, NULL, &c->y, &options, error);
}

static const op_description flat_dequant = {
    .name = "flat_dequant",
    .inputs = LIST(TENSOR(x), TENSOR(scale)),
    .outputs = LIST(TENSOR(y)),
    .attributes = LIST(Y_TYPE("dst_type")),
    .y_type = LQ_F32,
    .shape_outputs = y_has_x_shape,
    .run = run_flat_dequant,
};

static lq_status run_flat_transform(const op_call *c, lq_error *error) {
    lq_flat_options options = flat_options(c);
    return lq_flat_transform(&c->context, &c->x, &c->kronecker_p1, given(&c->kronecker_p2), &c->y,
                             c->workspace, &options, error);
}

static const op_description flat_transform = {
    .name = "flat_transform",
    .inputs = LIST(TENSOR(x), FACTORS, OPTIONAL(channel_scale)),
    .outputs = LIST(TENSOR(y)),
    .attributes = LIST(Y_TYPE("dst_type"), FACTOR_OPTIONS),
    .y_type = LQ_F32,
    .shape_outputs = y_has_x_shape,
    .workspace_size = flat_workspace_size,
    .run = run_flat_transform,
};

static lq_status shape_flat_pack(op_call *c, lq_error *error) {
    (void)error;
    size_t size = lq_flat_packed_size(length_from_end(&c->kronecker_p1, 1),
                                      length_from_end(&c->kronecker_p2, 1));
    c->packed = lq_vector(NULL, LQ_INT8, (int64_t)size);
    return LQ_OK;
}

static lq_status run_flat_pack(const op_call *c, lq_error *error) {
    return lq_flat_pack(&c->context, &c->kronecker_p1, given(&c->kronecker_p2), packed_buffer(c),
                        &c->flat, error);
}

static const op_description flat_pack = {
    .name = "flat_pack",
    .inputs = LIST(FACTORS),
    .outputs = LIST(TENSOR(packed)),
    .attributes = LIST(FACTOR_OPTIONS),
    .shape_outputs = shape_flat_pack,
    .run = run_flat_pack,
};

static lq_status run_flat_quant_packed(const op_call *c, lq_error *error) {
    lq_flat_options options = flat_options(c);
    return lq_flat_quant_packed(&c->context, &c->x, packed_buffer(c), &c->y, &c->scale,
                                c->workspace, &options, error);
}

static const op_description flat_quant_packed = {
    .name = "flat_quant_packed",
    .inputs = LIST(TENSOR(x), TENSOR(packed), OPTIONAL(channel_scale)),
    .outputs = LIST(TENSOR(y), TENSOR(scale)),
    .attributes = LIST(FLAT_QUANT_OPTIONS),
    .y_type = LQ_INT4,
    .shape_outputs = shape_flat_quant,
    .workspace_size = flat_workspace_size,
    .run = run_flat_quant_packed,
};

static lq_status run_flat_transform_packed(const op_call *c, lq_error *error) {
    lq_flat_options options = flat_options(c);
    return lq_flat_transform_packed(&c->context, &c->x, packed_buffer(c), &c->y, c->workspace,
                                    &options, error);
}

static const op_description flat_transform_packed = {
    .name = "flat_transform_packed",
    .inputs = LIST(TENSOR(x), TENSOR(packed), OPTIONAL(channel_scale)),
    .outputs = LIST(TENSOR(y)),
    .attributes = LIST(Y_TYPE("dst_type")),
    .y_type = LQ_F32,
    .shape_outputs = y_has_x_shape,
    .workspace_size = flat_workspace_size,
    .run = run_flat_transform_packed,
};

const op_description *const op_flat[] = {&flat_quant, &flat_dequant,      &flat_transform,
                                         &flat_pack,  &flat_quant_packed, &flat_transform_packed,
                                         NULL};
