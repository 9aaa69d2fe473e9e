/* Ascend's operators, by their own names. Each has its definition's arguments, in their order and
 * with their defaults, and refuses the types that the definition forbids. One of our operators does
 * the rest. */
#include <stdio.h>

#include "catalogue/catalogue.h"
#include "catalogue/describe.h"

/* A parameter that takes fewer types than ours does. */
typedef struct limit {
    const char *name;
    unsigned types;
} limit;

typedef struct ascend_form {
    op_description op;
    const char *ours;
    limit limits[4]; /* they end with one that has no name */
} ascend_form;

enum {
    HALF = 1 << LQ_F16 | 1 << LQ_BF16,
    FLOAT8 = 1 << LQ_E4M3 | 1 << LQ_E5M2 | 1 << LQ_HIF8,
    FOUR_BITS = 1 << LQ_INT4 | 1 << LQ_E2M1
};

static const ascend_form *form_of(const op_call *c) { return (const ascend_form *)c->op; }

static lq_status check_limit(op_call *c, limit l, lq_error *error) {
    const op_parameter *input = op_find(c->op->inputs, l.name);
    lq_type type = input ? op_tensor(c, input)->type
                         : *(lq_type *)op_field(c, op_find(c->op->attributes, l.name));
    if (l.types >> type & 1) return LQ_OK;
    char names[64] = "";
    int length = 0;
    for (lq_type t = LQ_F32; l.types >> t; t++) {
        const char *joint = l.types >> t == 1 ? " or " : ", ";
        if (l.types >> t & 1)
            length += snprintf(names + length, sizeof names - length, "%s%s", length ? joint : "",
                               lq_type_name(t));
    }
    snprintf(error->message, sizeof error->message, "%s is %s, but Ascend's operator takes only %s",
             l.name, lq_type_name(type), names);
    return LQ_BAD_TYPE;
}

/* Turns the call into one of our operator. */
static lq_status translate(op_call *c, lq_error *error) {
    for (const limit *l = form_of(c)->limits; l->name; l++)
        if (check_limit(c, *l, error)) return LQ_BAD_TYPE;

    /* Ours defaults to the format's mode. Ascend's defaults to rint, which hif8 lacks. */
    lq_round_mode *modes[] = {&c->block_quant.round_mode, &c->grouped_quant_max.round_mode};
    for (int i = 0; i < 2; i++)
        if (*modes[i] == LQ_ROUND_DEFAULT) *modes[i] = LQ_ROUND_RINT;

    /* AscendAntiQuantV2 takes eight int4 in each int32, lowest first. */
    int last = c->x.rank - 1;
    if (c->x.type == LQ_INT32 && op_find(c->op->attributes, "sqrt_mode") && last >= 0 &&
        last < LQ_MAX_RANK && c->x.shape[last] <= INT64_MAX / 8) {
        c->x.type = LQ_INT4;
        c->x.shape[last] *= 8;
    }
    return LQ_OK;
}

static lq_status shape_form(op_call *c, lq_error *error) {
    lq_status status = translate(c, error);
    return status ? status : op_named(form_of(c)->ours)->shape_outputs(c, error);
}

static size_t form_workspace_size(const op_call *c) {
    const op_description *ours = op_named(form_of(c)->ours);
    return ours->workspace_size ? ours->workspace_size(c) : 0;
}

static lq_status run_form(const op_call *given_call, lq_error *error) {
    op_call c = *given_call;
    lq_status status = translate(&c, error);
    return status ? status : op_named(form_of(&c)->ours)->run(&c, error);
}

#define FORM(op_name)                                                                      \
    .name = (op_name), .shape_outputs = shape_form, .workspace_size = form_workspace_size, \
    .run = run_form

static const ascend_form block_quant = {
    {FORM("GroupedDynamicBlockQuant"), .inputs = LIST(TENSOR(x), TENSOR(group_list)),
     .outputs = LIST(TENSOR(y), TENSOR(scale)),
     .attributes = LIST(OPTION(block_quant, min_scale, OP_REAL),
                        OPTION(block_quant, round_mode, OP_ROUND_MODE), Y_TYPE("dst_type"),
                        OPTION(block_quant, row_block_size, OP_INT64),
                        OPTION(block_quant, col_block_size, OP_INT64),
                        OPTION(block_quant, group_list_type, OP_INT32),
                        OPTION(block_quant, dst_type_max, OP_REAL)),
     .y_type = LQ_E5M2},
    "block_quant",
    {{"x", HALF}, {"group_list", 1 << LQ_INT32}, {"dst_type", FLOAT8}}};

static const ascend_form quant_max = {
    {FORM("GroupedQuantMax"), .inputs = LIST(TENSOR(x), TENSOR(scale), TENSOR(group_list)),
     .outputs = LIST(TENSOR(y), TENSOR(amax)),
     .attributes = LIST(OPTION(grouped_quant_max, round_mode, OP_ROUND_MODE), Y_TYPE("dst_type")),
     .y_type = LQ_E5M2},
    "grouped_quant_max",
    {{"group_list", 1 << LQ_INT64}}};

static const ascend_form anti_quant = {
    {FORM("AscendAntiQuantV2"), .inputs = LIST(TENSOR(x), TENSOR(scale), OPTIONAL(offset)),
     .outputs = LIST(TENSOR(y)),
     .attributes = LIST(Y_TYPE("dst_type"), OPTION(anti_quant, sqrt_mode, OP_BOOL)),
     .y_type = LQ_F16},
    "anti_quant",
    {{"dst_type", HALF}}};

static const ascend_form flat_quant = {
    {FORM("FlatQuant"), .inputs = LIST(TENSOR(x), TENSOR(kronecker_p1), TENSOR(kronecker_p2)),
     .outputs = LIST(REQUIRED("out", y, OP_TENSOR), REQUIRED("quant_scale", scale, OP_TENSOR)),
     .attributes = LIST(OPTION(flat, clip_ratio, OP_REAL), Y_TYPE("dst_dtype"),
                        OPTION(flat, dst_type_max, OP_REAL)),
     .y_type = LQ_INT4},
    "flat_quant",
    {{"x", HALF}, {"dst_dtype", FOUR_BITS}}};

static const ascend_form amct_quant = {
    {FORM("AscendQuant"), .inputs = LIST(TENSOR(x)), .outputs = LIST(TENSOR(y)),
     .attributes = LIST(OPTION(amct_quant, dst_type, OP_TYPE),
                        OPTION(amct_quant, quant_bits, OP_INT32), SCALE_AND_OFFSET)},
    .ours = "amct_quant"};

static const ascend_form amct_weight_quant = {
    {FORM("AscendWeightQuant"), .inputs = LIST(TENSOR(x), TENSOR(offset_w)),
     .outputs = LIST(TENSOR(y)),
     .attributes = LIST(Y_TYPE("T"), OPTION(amct_weight_quant, dst_type, OP_TYPE)),
     .y_type = LQ_F32},
    "amct_weight_quant",
    {{"T", 1 << LQ_F16 | 1 << LQ_F32 | 1 << LQ_F64}}};

static const ascend_form amct_dequant = {
    {FORM("AscendDequant"), .inputs = LIST(TENSOR(x), TENSOR(deq_scale)),
     .outputs = LIST(TENSOR(y)),
     .attributes = LIST(REQUIRED("ksize", amct_dequant.ksize, OP_PAIR),
                        OPTION(amct_dequant, data_format, OP_DATA_FORMAT))},
    .ours = "amct_dequant"};

static const ascend_form amct_anti_quant = {{FORM("AscendAntiQuant"), .inputs = LIST(TENSOR(x)),
                                             .outputs = LIST(TENSOR(y)),
                                             .attributes = LIST(SCALE_AND_OFFSET)},
                                            .ours = "amct_anti_quant"};

const op_description *const op_ascend[] = {
    &block_quant.op,  &quant_max.op,       &anti_quant.op,
    &flat_quant.op,   &amct_quant.op,      &amct_weight_quant.op,
    &amct_dequant.op, &amct_anti_quant.op, NULL};
