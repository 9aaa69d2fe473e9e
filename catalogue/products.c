/* Quantised weights, and products with them: packed for the linear layer, or as stored. */
#include <stdio.h>

#include "catalogue/describe.h"

#define WEIGHTS TENSOR(w), OPTIONAL(w_scale), OPTIONAL(w_shift), OPTIONAL(w_tensor_scale)
#define WEIGHT_OPTIONS \
    OPTION(linear_pack, w_row_block_size, OP_INT64), OPTION(linear_pack, w_col_block_size, OP_INT64)
#define LINEAR_INPUTS TENSOR(x), OPTIONAL(x_scale), OPTIONAL(bias), OPTIONAL(expert_ids)
#define LINEAR_OPTIONS \
    Y_TYPE("dst_type"), OPTION(linear, x_col_block_size, OP_INT64), OPTION(linear, precise, OP_BOOL)

static lq_weight weight_of(const op_call *c, const lq_tensor *codes) {
    return (lq_weight){.struct_size = sizeof(lq_weight),
                       .codes = *codes,
                       .scale = c->w_scale,
                       .shift = c->w_shift,
                       .tensor_scale = c->w_tensor_scale,
                       .row_block_size = c->linear_pack.w_row_block_size,
                       .col_block_size = c->linear_pack.w_col_block_size};
}

static lq_status shape_weight_decode(op_call *c, lq_error *error) {
    (void)error;
    c->y = shaped_like(c->w, c->y_type);
    return LQ_OK;
}

static lq_status run_weight_decode(const op_call *c, lq_error *error) {
    const lq_weight w = weight_of(c, &c->w);
    return lq_weight_decode(&c->context, &w, &c->y, error);
}

static const op_description weight_decode = {
    .name = "weight_decode",
    .inputs = LIST(WEIGHTS),
    .outputs = LIST(TENSOR(y)),
    .attributes = LIST(Y_TYPE("dst_type"), WEIGHT_OPTIONS),
    .y_type = LQ_F32,
    .shape_outputs = shape_weight_decode,
    .run = run_weight_decode,
};

static lq_status run_weight_encode(const op_call *c, lq_error *error) {
    const lq_weight w = weight_of(c, &c->y);
    return lq_weight_encode(&c->context, &c->x, &w, error);
}

static const op_description weight_encode = {
    .name = "weight_encode",
    .inputs = LIST(TENSOR(x), TENSOR(w_scale), OPTIONAL(w_shift), OPTIONAL(w_tensor_scale)),
    .outputs = LIST(TENSOR(y)),
    .attributes = LIST(REQUIRED("dst_type", y_type, OP_TYPE), WEIGHT_OPTIONS),
    .shape_outputs = y_has_x_shape,
    .run = run_weight_encode,
};

/* GGUF's blocks hold their own scales, and those of whole rows are given. */
static bool chooses_scales(const op_call *c) {
    return lq_type_block_elements(c->y_type) <= 2 && c->linear_pack.w_col_block_size != 0;
}

static lq_status shape_feedback_quant(op_call *c, lq_error *error) {
    c->y = shaped_like(c->x, c->y_type);
    c->scale = lq_matrix(NULL, LQ_F32, length_from_end(&c->x, 2), 0);
    if (!chooses_scales(c)) return LQ_OK;
    lq_status status =
        lq_block_scale_shape(&c->x, NULL, 1, c->linear_pack.w_col_block_size, &c->scale, error);
    c->scale.type = c->scale_type;
    return status;
}

static size_t feedback_workspace_size(const op_call *c) {
    return lq_feedback_workspace_size(&c->context, length_from_end(&c->x, 1));
}

static lq_status run_feedback_quant(const op_call *c, lq_error *error) {
    lq_weight w = weight_of(c, &c->y);
    if (chooses_scales(c)) {
        if (given(&c->w_scale)) {
            snprintf(error->message, sizeof error->message,
                     "w_scale is given, but only a w_col_block_size of 0 takes one");
            return LQ_BAD_VALUE;
        }
        w.scale = c->scale;
    }
    return lq_feedback_quant(&c->context, &c->x, &c->factor, given(&c->order), &w, c->workspace,
                             error);
}

static const op_description feedback_quant = {
    .name = "feedback_quant",
    .inputs = LIST(TENSOR(x), TENSOR(factor), OPTIONAL(order), OPTIONAL(w_scale),
                   OPTIONAL(w_tensor_scale)),
    .outputs = LIST(TENSOR(y), TENSOR(scale)),
    .attributes =
        LIST(Y_TYPE("dst_type"), {"scale_type", offsetof(op_call, scale_type), OP_TYPE, false},
             OPTION(linear_pack, w_col_block_size, OP_INT64)),
    .y_type = LQ_INT4,
    .shape_outputs = shape_feedback_quant,
    .workspace_size = feedback_workspace_size,
    .run = run_feedback_quant,
};

static lq_status shape_linear_pack(op_call *c, lq_error *error) {
    size_t size = lq_linear_packed_size(&c->context, &c->w, given(&c->w_scale), given(&c->w_shift),
                                        given(&c->w_tensor_scale), &c->linear_pack, error);
    c->packed = lq_vector(NULL, LQ_INT8, (int64_t)size);
    c->out_features = length_from_end(&c->w, 2);
    return size ? LQ_OK : LQ_BAD_VALUE;
}

static lq_status run_linear_pack(const op_call *c, lq_error *error) {
    return lq_linear_pack(&c->context, &c->w, given(&c->w_scale), given(&c->w_shift),
                          given(&c->w_tensor_scale), packed_buffer(c), &c->linear_pack, error);
}

static const op_description linear_pack = {
    .name = "linear_pack",
    .inputs = LIST(WEIGHTS),
    .outputs = LIST(TENSOR(packed)),
    .attributes = LIST(WEIGHT_OPTIONS),
    .shape_outputs = shape_linear_pack,
    .run = run_linear_pack,
};

static lq_status run_linear_unpack(const op_call *c, lq_error *error) {
    return lq_linear_unpack(&c->context, packed_buffer(c), &c->w, given(&c->w_scale),
                            given(&c->w_shift), given(&c->w_tensor_scale), &c->linear_unpack,
                            error);
}

static const op_description linear_unpack = {
    .name = "linear_unpack",
    .inputs = LIST(TENSOR(packed)),
    .outputs = LIST(WEIGHTS),
    .attributes = LIST(OPTION(linear_unpack, first_expert, OP_INT64),
                       OPTION(linear_unpack, first_row, OP_INT64)),
    .run = run_linear_unpack,
};

/* y is [M, E, N] for expert_ids of [M, E]. Otherwise it is x's shape, with N as the last axis. */
static lq_status shape_linear(op_call *c, lq_error *error) {
    (void)error;
    lq_tensor *y = &c->y;
    if (given(&c->expert_ids))
        *y = lq_view(NULL, c->y_type, 3,
                     (int64_t[]){c->expert_ids.shape[0], c->expert_ids.shape[1], 0});
    else
        *y = shaped_like(c->x, c->y_type);
    if (y->rank >= 1 && y->rank <= LQ_MAX_RANK) y->shape[y->rank - 1] = c->out_features;
    return LQ_OK;
}

static size_t linear_workspace_size(const op_call *c) {
    return lq_linear_workspace_size(&c->context, &c->x, packed_buffer(c), given(&c->expert_ids),
                                    &c->linear, NULL);
}

static lq_status run_linear(const op_call *c, lq_error *error) {
    return lq_linear(&c->context, &c->x, given(&c->x_scale), packed_buffer(c), given(&c->bias),
                     given(&c->expert_ids), &c->y, c->workspace, &c->linear, error);
}

static const op_description linear_packed = {
    .name = "linear_packed",
    .inputs = LIST(LINEAR_INPUTS, TENSOR(packed)),
    .outputs = LIST(TENSOR(y)),
    .attributes = LIST(REQUIRED("out_features", out_features, OP_INT64), LINEAR_OPTIONS),
    .y_type = LQ_F32,
    .shape_outputs = shape_linear,
    .workspace_size = linear_workspace_size,
    .run = run_linear,
};

static const op_description linear = {
    .name = "linear",
    .inputs = LIST(LINEAR_INPUTS, WEIGHTS),
    .outputs = LIST(TENSOR(y)),
    .attributes = LIST(LINEAR_OPTIONS, WEIGHT_OPTIONS),
    .y_type = LQ_F32,
    .shape_outputs = shape_linear,
    .workspace_size = linear_workspace_size,
    .run = run_linear,
    .packer = &linear_pack,
};

static lq_status shape_matmul(op_call *c, lq_error *error) {
    (void)error;
    c->y = lq_matrix(NULL, LQ_F32, length_from_end(&c->a, 2), length_from_end(&c->w, 2));
    return LQ_OK;
}

static size_t matmul_workspace_size(const op_call *c) {
    return lq_matmul_workspace_size(&c->context);
}

static lq_status run_matmul(const op_call *c, lq_error *error) {
    return lq_matmul(&c->context, &c->a, given(&c->a_scale), &c->w, &c->w_scale,
                     given(&c->group_list), &c->y, c->workspace, &c->matmul, error);
}

static const op_description matmul = {
    .name = "matmul",
    .inputs = LIST(TENSOR(a), OPTIONAL(a_scale), TENSOR(w), TENSOR(w_scale), OPTIONAL(group_list)),
    .outputs = LIST(TENSOR(y)),
    .attributes =
        LIST(OPTION(matmul, a_col_block_size, OP_INT64), OPTION(matmul, w_row_block_size, OP_INT64),
             OPTION(matmul, w_col_block_size, OP_INT64)),
    .shape_outputs = shape_matmul,
    .workspace_size = matmul_workspace_size,
    .run = run_matmul,
};

const op_description *const op_products[] = {&weight_decode, &weight_encode, &feedback_quant,
                                             &linear,        &linear_pack,   &linear_unpack,
                                             &linear_packed, &matmul,        NULL};
