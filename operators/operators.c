#include "operators/operators.h"

#include <string.h>

// clang-format off
#define LIST(...) (const op_parameter[]){__VA_ARGS__, {0}}
#define NONE (const op_parameter[]){{0}}
#define TENSOR(name) {#name, offsetof(op_call, name), OP_TENSOR, true}
#define OPTIONAL(name) {#name, offsetof(op_call, name), OP_TENSOR, false}
// NOLINTNEXTLINE(bugprone-macro-parentheses): offsetof allows none around a member
#define OPTION(options, name, kind) {#name, offsetof(op_call, options.name), kind, false}
#define REQUIRED(name, field, kind) {name, offsetof(op_call, field), kind, true}
#define Y_TYPE(name) {name, offsetof(op_call, y_type), OP_TYPE, false}
// clang-format on

/* The library takes NULL for an absent tensor. */
static const lq_tensor *given(const lq_tensor *tensor) {
    return tensor->type == LQ_NO_TYPE ? NULL : tensor;
}

static lq_buffer packed(const op_call *c) {
    return (lq_buffer){c->packed.data, (size_t)c->packed.shape[0]};
}

/* Counts from the last axis, which is 1. A wrong rank gives 0, and the library then refuses it. */
static int64_t length_from_end(const lq_tensor *tensor, int axis) {
    bool has_axis = tensor->rank >= axis && tensor->rank <= LQ_MAX_RANK;
    return has_axis ? tensor->shape[tensor->rank - axis] : 0;
}

static lq_tensor shaped_like(lq_tensor tensor, lq_type type) {
    tensor.data = NULL;
    tensor.type = type;
    tensor.row_stride = 0;
    return tensor;
}

static lq_status y_has_x_shape(op_call *c, lq_error *error) {
    (void)error;
    c->y = shaped_like(c->x, c->y_type);
    return LQ_OK;
}

static lq_status y_has_x_shape_and_type(op_call *c, lq_error *error) {
    c->y_type = c->x.type;
    return y_has_x_shape(c, error);
}

/* ---- Casts and block quantisation ---------------------------------------------------------- */

static lq_status run_cast(const op_call *c, lq_error *error) {
    return lq_cast(&c->context, &c->x, &c->y, &c->cast, error);
}

static const op_description cast = {
    .name = "cast",
    .inputs = LIST(TENSOR(x)),
    .outputs = LIST(TENSOR(y)),
    .attributes = LIST(REQUIRED("dst_type", y_type, OP_TYPE),
                       OPTION(cast, round_mode, OP_ROUND_MODE), OPTION(cast, saturate, OP_BOOL)),
    .shape_outputs = y_has_x_shape,
    .run = run_cast,
};

static lq_status shape_block_quant(op_call *c, lq_error *error) {
    c->y = shaped_like(c->x, c->y_type);
    return lq_block_scale_shape(&c->x, given(&c->group_list), c->block_quant.row_block_size,
                                c->block_quant.col_block_size, &c->scale, error);
}

static lq_status run_block_quant(const op_call *c, lq_error *error) {
    lq_block_quant_options options = c->block_quant;
    options.importance = given(&c->importance);
    return lq_block_quant(&c->context, &c->x, given(&c->group_list), &c->y, &c->scale, &options,
                          error);
}

static const op_description block_quant = {
    .name = "block_quant",
    .inputs = LIST(TENSOR(x), OPTIONAL(group_list), OPTIONAL(importance)),
    .outputs = LIST(TENSOR(y), TENSOR(scale)),
    .attributes = LIST(
        Y_TYPE("dst_type"), OPTION(block_quant, round_mode, OP_ROUND_MODE),
        OPTION(block_quant, row_block_size, OP_INT64),
        OPTION(block_quant, col_block_size, OP_INT64),
        OPTION(block_quant, group_list_type, OP_INT32), OPTION(block_quant, min_scale, OP_REAL),
        OPTION(block_quant, dst_type_max, OP_REAL), OPTION(block_quant, scale_floor, OP_REAL),
        OPTION(block_quant, pow2_scale, OP_BOOL), OPTION(block_quant, search, OP_BOOL)),
    .y_type = LQ_E5M2,
    .shape_outputs = shape_block_quant,
    .run = run_block_quant,
};

static lq_status run_block_dequant(const op_call *c, lq_error *error) {
    return lq_block_dequant(&c->context, &c->x, &c->scale, given(&c->group_list), &c->y,
                            &c->block_dequant, error);
}

static const op_description block_dequant = {
    .name = "block_dequant",
    .inputs = LIST(TENSOR(x), TENSOR(scale), OPTIONAL(group_list)),
    .outputs = LIST(TENSOR(y)),
    .attributes = LIST(Y_TYPE("dst_type"), OPTION(block_dequant, row_block_size, OP_INT64),
                       OPTION(block_dequant, col_block_size, OP_INT64),
                       OPTION(block_dequant, group_list_type, OP_INT32),
                       OPTION(block_dequant, tensor_scale, OP_REAL)),
    .y_type = LQ_F32,
    .shape_outputs = y_has_x_shape,
    .run = run_block_dequant,
};

static lq_status shape_mx_quant(op_call *c, lq_error *error) {
    c->y = shaped_like(c->x, c->y_type);
    return lq_mx_scale_shape(&c->x, &c->scale, error);
}

static lq_status run_mx_quant(const op_call *c, lq_error *error) {
    lq_mx_quant_options options = c->mx_quant;
    options.importance = given(&c->importance);
    return lq_mx_quant(&c->context, &c->x, &c->y, &c->scale, &options, error);
}

static const op_description mx_quant = {
    .name = "mx_quant",
    .inputs = LIST(TENSOR(x), OPTIONAL(importance)),
    .outputs = LIST(TENSOR(y), TENSOR(scale)),
    .attributes = LIST(Y_TYPE("dst_type"), OPTION(mx_quant, dst_type_max, OP_REAL),
                       OPTION(mx_quant, search, OP_BOOL)),
    .y_type = LQ_E2M1,
    .shape_outputs = shape_mx_quant,
    .run = run_mx_quant,
};

static lq_status shape_nv_quant(op_call *c, lq_error *error) {
    c->y = shaped_like(c->x, LQ_E2M1);
    c->tensor_scale = lq_vector(NULL, LQ_F32, 1);
    return lq_nv_scale_shape(&c->x, &c->scale, error);
}

static lq_status run_nv_quant(const op_call *c, lq_error *error) {
    lq_nv_quant_options options = c->nv_quant;
    options.importance = given(&c->importance);
    return lq_nv_quant(&c->context, &c->x, &c->y, &c->scale, &c->tensor_scale, &options, error);
}

static const op_description nv_quant = {
    .name = "nv_quant",
    .inputs = LIST(TENSOR(x), OPTIONAL(importance)),
    .outputs = LIST(TENSOR(y), TENSOR(scale), TENSOR(tensor_scale)),
    .attributes = LIST(OPTION(nv_quant, tensor_scale, OP_REAL), OPTION(nv_quant, search, OP_BOOL)),
    .shape_outputs = shape_nv_quant,
    .run = run_nv_quant,
};

static lq_status shape_amax(op_call *c, lq_error *error) {
    (void)error;
    c->amax = lq_vector(NULL, LQ_F32, 1);
    return LQ_OK;
}

static lq_status run_amax(const op_call *c, lq_error *error) {
    return lq_amax(&c->context, &c->x, &c->amax, error);
}

static const op_description amax = {
    .name = "amax",
    .inputs = LIST(TENSOR(x)),
    .outputs = LIST(TENSOR(amax)),
    .attributes = NONE,
    .shape_outputs = shape_amax,
    .run = run_amax,
};

/* ---- Quantisation with given scales -------------------------------------------------------- */

static lq_status shape_grouped_quant_max(op_call *c, lq_error *error) {
    c->amax = shaped_like(c->group_list, c->x.type);
    return y_has_x_shape(c, error);
}

static lq_status run_grouped_quant_max(const op_call *c, lq_error *error) {
    return lq_grouped_quant_max(&c->context, &c->x, &c->scale, given(&c->group_list), &c->y,
                                &c->amax, &c->grouped_quant_max, error);
}

static const op_description grouped_quant_max = {
    .name = "grouped_quant_max",
    .inputs = LIST(TENSOR(x), TENSOR(scale), TENSOR(group_list)),
    .outputs = LIST(TENSOR(y), TENSOR(amax)),
    .attributes = LIST(Y_TYPE("dst_type"), OPTION(grouped_quant_max, round_mode, OP_ROUND_MODE)),
    .y_type = LQ_E5M2,
    .shape_outputs = shape_grouped_quant_max,
    .run = run_grouped_quant_max,
};

static lq_status run_anti_quant(const op_call *c, lq_error *error) {
    return lq_anti_quant(&c->context, &c->x, &c->scale, given(&c->offset), &c->y, &c->anti_quant,
                         error);
}

static const op_description anti_quant = {
    .name = "anti_quant",
    .inputs = LIST(TENSOR(x), TENSOR(scale), OPTIONAL(offset)),
    .outputs = LIST(TENSOR(y)),
    .attributes = LIST(Y_TYPE("dst_type"), OPTION(anti_quant, sqrt_mode, OP_BOOL)),
    .y_type = LQ_F16,
    .shape_outputs = y_has_x_shape,
    .run = run_anti_quant,
};

static lq_status run_quant(const op_call *c, lq_error *error) {
    return lq_quant(&c->context, &c->x, &c->scale, given(&c->offset), &c->y, &c->quant, error);
}

static const op_description quant = {
    .name = "quant",
    .inputs = LIST(TENSOR(x), TENSOR(scale), OPTIONAL(offset)),
    .outputs = LIST(TENSOR(y)),
    .attributes = LIST(Y_TYPE("dst_type"), OPTION(quant, round_mode, OP_ROUND_MODE),
                       OPTION(quant, sqrt_mode, OP_BOOL)),
    .y_type = LQ_INT8,
    .shape_outputs = y_has_x_shape,
    .run = run_quant,
};

/* ---- AMCT's simulation operators ----------------------------------------------------------- */

#define AMCT_SCALE_AND_OFFSET \
    REQUIRED("scale", amct.scale, OP_REAL), REQUIRED("offset", amct.offset, OP_REAL)

static lq_status run_amct_quant(const op_call *c, lq_error *error) {
    return lq_amct_quant(&c->context, &c->x, c->amct.scale, c->amct.offset, &c->y, &c->amct_quant,
                         error);
}

static const op_description amct_quant = {
    .name = "amct_quant",
    .inputs = LIST(TENSOR(x)),
    .outputs = LIST(TENSOR(y)),
    .attributes = LIST(AMCT_SCALE_AND_OFFSET, OPTION(amct_quant, dst_type, OP_TYPE),
                       OPTION(amct_quant, quant_bits, OP_INT32)),
    .shape_outputs = y_has_x_shape_and_type,
    .run = run_amct_quant,
};

static lq_status run_amct_weight_quant(const op_call *c, lq_error *error) {
    return lq_amct_weight_quant(&c->context, &c->x, &c->offset_w, &c->y, &c->amct_weight_quant,
                                error);
}

static const op_description amct_weight_quant = {
    .name = "amct_weight_quant",
    .inputs = LIST(TENSOR(x), TENSOR(offset_w)),
    .outputs = LIST(TENSOR(y)),
    .attributes = LIST(OPTION(amct_weight_quant, dst_type, OP_TYPE), Y_TYPE("out_type")),
    .y_type = LQ_F32,
    .shape_outputs = y_has_x_shape,
    .run = run_amct_weight_quant,
};

static lq_status run_amct_anti_quant(const op_call *c, lq_error *error) {
    return lq_amct_anti_quant(&c->context, &c->x, c->amct.scale, c->amct.offset, &c->y, error);
}

static const op_description amct_anti_quant = {
    .name = "amct_anti_quant",
    .inputs = LIST(TENSOR(x)),
    .outputs = LIST(TENSOR(y)),
    .attributes = LIST(AMCT_SCALE_AND_OFFSET),
    .shape_outputs = y_has_x_shape_and_type,
    .run = run_amct_anti_quant,
};

static lq_status run_amct_dequant(const op_call *c, lq_error *error) {
    return lq_amct_dequant(&c->context, &c->x, &c->deq_scale, &c->y, &c->amct_dequant, error);
}

static const op_description amct_dequant = {
    .name = "amct_dequant",
    .inputs = LIST(TENSOR(x), TENSOR(deq_scale)),
    .outputs = LIST(TENSOR(y)),
    .attributes = LIST(OPTION(amct_dequant, data_format, OP_DATA_FORMAT),
                       OPTION(amct_dequant, ksize, OP_PAIR)),
    .shape_outputs = y_has_x_shape_and_type,
    .run = run_amct_dequant,
};

/* ---- FlatQuant ----------------------------------------------------------------------------- */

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
    return lq_flat_pack(&c->context, &c->kronecker_p1, given(&c->kronecker_p2), packed(c), &c->flat,
                        error);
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
    return lq_flat_quant_packed(&c->context, &c->x, packed(c), &c->y, &c->scale, c->workspace,
                                &options, error);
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
    return lq_flat_transform_packed(&c->context, &c->x, packed(c), &c->y, c->workspace, &options,
                                    error);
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

/* ---- Products ------------------------------------------------------------------------------ */

#define WEIGHTS TENSOR(w), OPTIONAL(w_scale), OPTIONAL(w_shift), OPTIONAL(w_tensor_scale)
#define WEIGHT_OPTIONS \
    OPTION(linear_pack, w_row_block_size, OP_INT64), OPTION(linear_pack, w_col_block_size, OP_INT64)
#define LINEAR_INPUTS TENSOR(x), OPTIONAL(x_scale), OPTIONAL(bias), OPTIONAL(expert_ids)
#define LINEAR_OPTIONS \
    Y_TYPE("dst_type"), OPTION(linear, x_col_block_size, OP_INT64), OPTION(linear, precise, OP_BOOL)

static lq_status shape_linear_pack(op_call *c, lq_error *error) {
    size_t size = lq_linear_packed_size(&c->context, &c->w, given(&c->w_scale), given(&c->w_shift),
                                        given(&c->w_tensor_scale), &c->linear_pack, error);
    c->packed = lq_vector(NULL, LQ_INT8, (int64_t)size);
    c->out_features = length_from_end(&c->w, 2);
    return size ? LQ_OK : LQ_BAD_VALUE;
}

static lq_status run_linear_pack(const op_call *c, lq_error *error) {
    return lq_linear_pack(&c->context, &c->w, given(&c->w_scale), given(&c->w_shift),
                          given(&c->w_tensor_scale), packed(c), &c->linear_pack, error);
}

static const op_description linear_pack = {
    .name = "linear_pack",
    .inputs = LIST(WEIGHTS),
    .outputs = LIST(TENSOR(packed)),
    .attributes = LIST(WEIGHT_OPTIONS, OPTION(linear_pack, experts, OP_INT64),
                       OPTION(linear_pack, first_expert, OP_INT64)),
    .shape_outputs = shape_linear_pack,
    .run = run_linear_pack,
};

static lq_status run_linear_unpack(const op_call *c, lq_error *error) {
    return lq_linear_unpack(&c->context, packed(c), &c->w, given(&c->w_scale), given(&c->w_shift),
                            given(&c->w_tensor_scale), &c->linear_unpack, error);
}

static const op_description linear_unpack = {
    .name = "linear_unpack",
    .inputs = LIST(TENSOR(packed)),
    .outputs = LIST(WEIGHTS),
    .attributes = LIST(OPTION(linear_unpack, first_expert, OP_INT64),
                       OPTION(linear_unpack, first_row, OP_INT64)),
    .run = run_linear_unpack,
};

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
    return lq_linear_workspace_size(&c->context, &c->x, packed(c), given(&c->expert_ids),
                                    &c->linear, NULL);
}

static lq_status run_linear(const op_call *c, lq_error *error) {
    return lq_linear(&c->context, &c->x, given(&c->x_scale), packed(c), given(&c->bias),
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

/* ---- All of them --------------------------------------------------------------------------- */

const op_description *const op_all[] = {
    &cast,
    &block_quant,
    &block_dequant,
    &mx_quant,
    &nv_quant,
    &amax,
    &grouped_quant_max,
    &anti_quant,
    &quant,
    &amct_quant,
    &amct_weight_quant,
    &amct_anti_quant,
    &amct_dequant,
    &flat_quant,
    &flat_transform,
    &flat_pack,
    &flat_quant_packed,
    &flat_transform_packed,
    &linear,
    &linear_pack,
    &linear_unpack,
    &linear_packed,
    &matmul,
    NULL,
};

const op_description *op_named(const char *name) {
    const op_description *const *op = op_all;
    while (*op && strcmp((*op)->name, name) != 0) op++;
    return *op;
}
