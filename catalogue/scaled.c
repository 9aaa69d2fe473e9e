/* Quantisation with given scales, and AMCT's simulation operators. */
#include "catalogue/describe.h"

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

static lq_status y_has_x_shape_and_type(op_call *c, lq_error *error) {
    c->y_type = c->x.type;
    return y_has_x_shape(c, error);
}

static lq_status run_amct_quant(const op_call *c, lq_error *error) {
    return lq_amct_quant(&c->context, &c->x, c->amct.scale, c->amct.offset, &c->y, &c->amct_quant,
                         error);
}

static const op_description amct_quant = {
    .name = "amct_quant",
    .inputs = LIST(TENSOR(x)),
    .outputs = LIST(TENSOR(y)),
    .attributes = LIST(SCALE_AND_OFFSET, OPTION(amct_quant, dst_type, OP_TYPE),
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
    .attributes = LIST(SCALE_AND_OFFSET),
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

const op_description *const op_scaled[] = {
    &grouped_quant_max, &anti_quant,      &quant,        &amct_quant,
    &amct_weight_quant, &amct_anti_quant, &amct_dequant, NULL};
