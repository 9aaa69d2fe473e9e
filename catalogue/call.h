/* A call of any operator, as data, so that a program can serve them all with one piece of code.
 *
 *     op_call call = op_new_call(op_named("block_quant"));
 *     call.x = lq_matrix(values, LQ_BF16, rows, cols);
 *     call.block_quant.col_block_size = 32;
 *     call.op->shape_outputs(&call, &error);
 *     ... give memory to each of call.op->outputs, and to call.workspace
 *     call.op->run(&call, &error);
 *
 * Nothing here allocates, and the library does the checking. catalogue.h has the operators. */
#ifndef LANEQUANT_CATALOGUE_CALL_H
#define LANEQUANT_CATALOGUE_CALL_H

#include "lanequant.h"

typedef struct op_description op_description;

/* An operator reads only the fields that its description names. */
typedef struct op_call {
    const op_description *op;
    lq_context context;
    lq_buffer workspace;

    /* A tensor of LQ_NO_TYPE is absent. `packed` is a buffer of packed factors or weights, seen as
     * a vector of int8. */
    lq_tensor x, x_scale, a, a_scale, w, w_scale, w_shift, w_tensor_scale, packed, bias, expert_ids;
    lq_tensor y, scale, offset, tensor_scale, amax, group_list, importance;
    lq_tensor kronecker_p1, kronecker_p2, channel_scale, offset_w, deq_scale, factor, order;
    lq_tensor q, k, v, k_scale, v_scale, cells, mask, sinks;

    /* Attributes that the library has in no options struct. It reads the first three from the
     * outputs, which shape_outputs makes from them. */
    lq_type y_type, scale_type;
    int64_t out_features;
    struct {
        float scale, offset;
    } amct;

    /* The library's options. Their pointers to tensors stay NULL: the fields above are used. */
    lq_cast_options cast;
    lq_block_quant_options block_quant;
    lq_block_dequant_options block_dequant;
    lq_mx_quant_options mx_quant;
    lq_nv_quant_options nv_quant;
    lq_grouped_quant_max_options grouped_quant_max;
    lq_anti_quant_options anti_quant;
    lq_quant_options quant;
    lq_amct_quant_options amct_quant;
    lq_amct_weight_quant_options amct_weight_quant;
    lq_amct_dequant_options amct_dequant;
    lq_flat_options flat;
    lq_linear_pack_options linear_pack;
    lq_linear_unpack_options linear_unpack;
    lq_linear_options linear;
    lq_matmul_options matmul;
    lq_attention_options attention;
} op_call;

/* What a parameter's field holds. */
typedef enum op_kind {
    OP_TENSOR,      /* lq_tensor */
    OP_INT64,       /* int64_t */
    OP_INT32,       /* int32_t, or an enum that goes by its number */
    OP_PAIR,        /* int64_t[2] */
    OP_REAL,        /* float */
    OP_BOOL,        /* bool */
    OP_TYPE,        /* lq_type */
    OP_ROUND_MODE,  /* lq_round_mode */
    OP_DATA_FORMAT, /* lq_data_format */
} op_kind;

/* A tensor or an attribute. A list of them ends with one that has no name. */
typedef struct op_parameter {
    const char *name;
    size_t offset; /* of its field in op_call */
    op_kind kind;
    bool required;
} op_parameter;

struct op_description {
    const char *name;
    const op_parameter *inputs, *outputs, *attributes;
    lq_type y_type; /* the default type of y */

    /* Gives each output its type and shape, but no data. NULL where the caller chooses them. */
    lq_status (*shape_outputs)(op_call *call, lq_error *error);
    size_t (*workspace_size)(const op_call *call); /* NULL where none is needed */
    lq_status (*run)(const op_call *call, lq_error *error);

    /* If not NULL, first run this operator on the same call, to fill `packed`. */
    const op_description *packer;
};

/* A call with no tensors, one thread, and the default of each attribute. */
op_call op_new_call(const op_description *op);

/* NULL if the list has no such name. */
const op_parameter *op_find(const op_parameter *list, const char *name);

static inline void *op_field(op_call *call, const op_parameter *parameter) {
    return (char *)call + parameter->offset;
}

static inline lq_tensor *op_tensor(op_call *call, const op_parameter *parameter) {
    return (lq_tensor *)op_field(call, parameter);
}

/* Sets an attribute from text such as "32", "3,2", "true" or "e4m3", and returns NULL. If the text
 * is malformed, it returns what the attribute takes, such as "a number". */
const char *op_parse_attribute(op_call *call, const op_parameter *attribute, const char *text);

#endif
