/* Casts, and quantisation that finds its own scales. */
#include "catalogue/describe.h"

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

const op_description *const op_blocks[] = {
    &cast, &block_quant, &block_dequant, &mx_quant, &nv_quant, &amax, NULL};
