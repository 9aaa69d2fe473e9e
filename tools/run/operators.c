/* Each operator's attributes and outputs. The library checks the values. */
#include "run/call.h"

static lq_round_mode round_mode(const call *c) {
    static const char *const modes[] = {"rint", "round", "hybrid"};
    int choice = choice_attribute(c, "round_mode", modes, COUNT(modes));
    return choice < 0 ? LQ_ROUND_DEFAULT : (lq_round_mode)(LQ_ROUND_RINT + choice);
}

/* The usual output: x's shape, in dst_type. */
static const lq_tensor *output_y(call *c, lq_type default_type) {
    return output(c, "y", type_attribute(c, "dst_type", default_type), input(c, "x"));
}

static lq_status cast(call *c) {
    lq_cast_options o = LQ_CAST_DEFAULTS;
    o.round_mode = round_mode(c);
    o.saturate = bool_attribute(c, "saturate", o.saturate);
    return lq_cast(&c->context, input(c, "x"), output_y(c, LQ_NO_TYPE), &o, &c->error);
}

static lq_status block_quant(call *c) {
    lq_block_quant_options o = LQ_BLOCK_QUANT_DEFAULTS;
    o.row_block_size = integer_attribute(c, "row_block_size", o.row_block_size);
    o.col_block_size = integer_attribute(c, "col_block_size", o.col_block_size);
    o.group_list_type = int32_attribute(c, "group_list_type", o.group_list_type);
    o.round_mode = round_mode(c);
    o.min_scale = real_attribute(c, "min_scale", o.min_scale);
    o.dst_type_max = real_attribute(c, "dst_type_max", o.dst_type_max);
    o.scale_floor = real_attribute(c, "scale_floor", o.scale_floor);
    o.pow2_scale = bool_attribute(c, "pow2_scale", o.pow2_scale);
    const lq_tensor *x = input(c, "x"), *groups = input(c, "group_list"), *y = output_y(c, LQ_E5M2);
    lq_tensor scale;
    lq_status status =
        lq_block_scale_shape(x, groups, o.row_block_size, o.col_block_size, &scale, &c->error);
    if (status) return status;
    return lq_block_quant(&c->context, x, groups, y, output(c, "scale", scale.type, &scale), &o,
                          &c->error);
}

static lq_status block_dequant(call *c) {
    lq_block_dequant_options o = LQ_BLOCK_DEQUANT_DEFAULTS;
    o.row_block_size = integer_attribute(c, "row_block_size", o.row_block_size);
    o.col_block_size = integer_attribute(c, "col_block_size", o.col_block_size);
    o.group_list_type = int32_attribute(c, "group_list_type", o.group_list_type);
    return lq_block_dequant(&c->context, input(c, "x"), input(c, "scale"), input(c, "group_list"),
                            output_y(c, LQ_F32), &o, &c->error);
}

static lq_status grouped_quant_max(call *c) {
    lq_grouped_quant_max_options o = LQ_GROUPED_QUANT_MAX_DEFAULTS;
    o.round_mode = round_mode(c);
    const lq_tensor *x = input(c, "x"), *groups = input(c, "group_list"), *y = output_y(c, LQ_E5M2);
    return lq_grouped_quant_max(&c->context, x, input(c, "scale"), groups, y,
                                output(c, "amax", x->type, groups), &o, &c->error);
}

static lq_status anti_quant(call *c) {
    lq_anti_quant_options o = LQ_ANTI_QUANT_DEFAULTS;
    o.sqrt_mode = bool_attribute(c, "sqrt_mode", o.sqrt_mode);
    return lq_anti_quant(&c->context, input(c, "x"), input(c, "scale"), input(c, "offset"),
                         output_y(c, LQ_F16), &o, &c->error);
}

static lq_status quant(call *c) {
    lq_quant_options o = LQ_QUANT_DEFAULTS;
    o.round_mode = round_mode(c);
    o.sqrt_mode = bool_attribute(c, "sqrt_mode", o.sqrt_mode);
    return lq_quant(&c->context, input(c, "x"), input(c, "scale"), input(c, "offset"),
                    output_y(c, LQ_INT8), &o, &c->error);
}

static lq_status mx_quant(call *c) {
    lq_mx_quant_options o = LQ_MX_QUANT_DEFAULTS;
    o.dst_type_max = real_attribute(c, "dst_type_max", o.dst_type_max);
    const lq_tensor *x = input(c, "x"), *y = output_y(c, LQ_E2M1);
    lq_tensor scale;
    lq_status status = lq_mx_scale_shape(x, &scale, &c->error);
    if (status) return status;
    return lq_mx_quant(&c->context, x, y, output(c, "scale", scale.type, &scale), &o, &c->error);
}

static lq_status flat_quant(call *c) {
    lq_flat_options o = LQ_FLAT_DEFAULTS;
    o.clip_ratio = real_attribute(c, "clip_ratio", o.clip_ratio);
    o.dst_type_max = real_attribute(c, "dst_type_max", o.dst_type_max);
    const lq_tensor *x = input(c, "x");
    lq_tensor y_shape, scale_shape;
    lq_status status = lq_flat_quant_shapes(x, type_attribute(c, "dst_type", LQ_INT4), &y_shape,
                                            &scale_shape, &c->error);
    if (status) return status;
    const lq_tensor *y = output(c, "y", y_shape.type, &y_shape);
    const lq_tensor *scale = output(c, "scale", scale_shape.type, &scale_shape);
    size_t size = lq_flat_workspace_size(&c->context, x->shape[1], x->shape[2]);
    return lq_flat_quant(&c->context, x, input(c, "kronecker_p1"), input(c, "kronecker_p2"), y,
                         scale, workspace(c, size), &o, &c->error);
}

static lq_status amct_quant(call *c) {
    lq_amct_quant_options o = LQ_AMCT_QUANT_DEFAULTS;
    o.dst_type = type_attribute(c, "dst_type", o.dst_type);
    o.quant_bits = int32_attribute(c, "quant_bits", o.quant_bits);
    float scale = real_attribute(c, "scale", 0), offset = real_attribute(c, "offset", 0);
    const lq_tensor *x = input(c, "x");
    return lq_amct_quant(&c->context, x, scale, offset, output(c, "y", x->type, x), &o, &c->error);
}

static lq_status amct_weight_quant(call *c) {
    lq_amct_weight_quant_options o = LQ_AMCT_WEIGHT_QUANT_DEFAULTS;
    o.dst_type = type_attribute(c, "dst_type", o.dst_type);
    const lq_tensor *x = input(c, "x");
    const lq_tensor *y = output(c, "y", type_attribute(c, "out_type", LQ_F32), x);
    return lq_amct_weight_quant(&c->context, x, input(c, "offset_w"), y, &o, &c->error);
}

static lq_status amct_anti_quant(call *c) {
    float scale = real_attribute(c, "scale", 0), offset = real_attribute(c, "offset", 0);
    const lq_tensor *x = input(c, "x");
    return lq_amct_anti_quant(&c->context, x, scale, offset, output(c, "y", x->type, x), &c->error);
}

static lq_status amct_dequant(call *c) {
    static const char *const formats[] = {[LQ_NHWC] = "NHWC", [LQ_NCHW] = "NCHW"};
    lq_amct_dequant_options o = LQ_AMCT_DEQUANT_DEFAULTS;
    if (choice_attribute(c, "data_format", formats, COUNT(formats)) == LQ_NCHW)
        o.data_format = LQ_NCHW;
    pair_attribute(c, "ksize", o.ksize);
    const lq_tensor *x = input(c, "x");
    return lq_amct_dequant(&c->context, x, input(c, "deq_scale"), output(c, "y", x->type, x), &o,
                           &c->error);
}

static lq_status matmul(call *c) {
    lq_matmul_options o = LQ_MATMUL_DEFAULTS;
    o.a_col_block_size = integer_attribute(c, "a_col_block_size", o.a_col_block_size);
    o.w_row_block_size = integer_attribute(c, "w_row_block_size", o.w_row_block_size);
    o.w_col_block_size = integer_attribute(c, "w_col_block_size", o.w_col_block_size);
    const lq_tensor *a = input(c, "a"), *w = input(c, "w");
    lq_tensor y = lq_matrix(NULL, LQ_F32, a->shape[0], w->shape[w->rank == 3 ? 1 : 0]);
    return lq_matmul(&c->context, a, input(c, "a_scale"), w, input(c, "w_scale"),
                     input(c, "group_list"), output(c, "y", y.type, &y),
                     workspace(c, lq_matmul_workspace_size(&c->context)), &o, &c->error);
}

const operation operations[] = {
    {"cast", "x", "dst_type round_mode? saturate?", cast},
    {"block_quant", "x group_list?",
     "dst_type? round_mode? row_block_size? col_block_size? group_list_type? min_scale? "
     "dst_type_max? scale_floor? pow2_scale?",
     block_quant},
    {"block_dequant", "x scale group_list?",
     "dst_type? row_block_size? col_block_size? group_list_type?", block_dequant},
    {"grouped_quant_max", "x scale group_list", "dst_type? round_mode?", grouped_quant_max},
    {"anti_quant", "x scale offset?", "dst_type? sqrt_mode?", anti_quant},
    {"quant", "x scale offset?", "dst_type? round_mode? sqrt_mode?", quant},
    {"mx_quant", "x", "dst_type? dst_type_max?", mx_quant},
    {"flat_quant", "x kronecker_p1 kronecker_p2?", "dst_type? clip_ratio? dst_type_max?",
     flat_quant},
    {"amct_quant", "x", "scale offset dst_type? quant_bits?", amct_quant},
    {"amct_weight_quant", "x offset_w", "dst_type? out_type?", amct_weight_quant},
    {"amct_anti_quant", "x", "scale offset", amct_anti_quant},
    {"amct_dequant", "x deq_scale", "data_format? ksize?", amct_dequant},
    {"matmul", "a a_scale? w w_scale group_list?",
     "a_col_block_size? w_row_block_size? w_col_block_size?", matmul},
    {0},
};
