/* One description of a call to any operator, so that each property is tested once for all. */
#ifndef TESTS_CALL_H
#define TESTS_CALL_H

#include "support/tensors.h"

typedef enum operator_id {
    CAST,
    BLOCK_QUANT,
    BLOCK_DEQUANT,
    MX_QUANT,
    GROUPED_QUANT_MAX,
    ANTI_QUANT,
    QUANT,
    AMCT_QUANT,
    AMCT_WEIGHT_QUANT,
    AMCT_ANTI_QUANT,
    AMCT_DEQUANT,
    FLAT_QUANT,
    FLAT_TRANSFORM,
    MATMUL,
    OPERATORS
} operator_id;

/* X is also matmul's a; SCALE its a_scale, and deq_scale; OFFSET is offset_w; Y_SCALE is amax. */
typedef enum slot { X, SCALE, OFFSET, GROUPS, W, W_SCALE, P1, P2, Y, Y_SCALE, SLOTS } slot;

typedef struct call {
    operator_id op;
    lq_tensor t[SLOTS]; /* a zeroed one is passed as NULL */

    lq_round_mode round_mode;
    lq_group_list_type group_list_type;
    lq_data_format data_format;
    lq_type simulated_type; /* AMCT's dst_type */
    int32_t quant_bits;
    int64_t row_block, col_block, a_col_block, ksize[2];
    float min_scale, dst_type_max, scale_floor, clip_ratio, scale, offset;
    bool saturate, pow2_scale, sqrt_mode, p1_transposed;

    bool null_options;   /* pass NULL, which must mean new_call's values */
    bool no_struct_size; /* as if the caller had not started from the DEFAULTS initialiser */
    bool prepacked;      /* FlatQuant: go through lq_flat_pack */
    bool already_packed; /* and `packed` holds the factors, so skip that */
    lq_buffer workspace, packed;
} call;

/* No tensors, and the documented default of each attribute. */
call new_call(operator_id op);

/* A call with the default attributes on rows x cols zeros. It has only the tensors that it needs,
 * one group, and scales and factors of all ones. A FlatQuant token is a row, as 4 x cols / 4. For
 * matmul the sizes are those of w, x_type is w's type, and a is one row of bf16. */
call plain_call(operator_id op, lq_type x_type, lq_type y_type, int64_t rows, int64_t cols);

/* plain_call with the operator's most usual types. */
call typical_call(operator_id op, int64_t rows, int64_t cols);

/* Adds y, and the second output if there is one, with the documented shapes. */
void add_outputs(call *c, lq_type y_type);

/* Zeroed scales for blocks of x. */
lq_tensor new_block_scale(const lq_tensor *x, const lq_tensor *groups, int64_t row_block,
                          int64_t col_block, lq_type type);

size_t workspace_size(const call *c, const lq_context *context);
size_t packed_size(const call *c);

lq_status invoke(const call *c, const lq_context *context, lq_error *error);

const char *operator_name(operator_id op);
/* What the library's messages call the argument. */
const char *argument_name(operator_id op, slot s);
/* On stderr, the part of a long log that Meson shows. */
void print_call(const call *c);

static inline bool is_output(slot s) { return s >= Y; }
static inline bool is_flat(operator_id op) { return op == FLAT_QUANT || op == FLAT_TRANSFORM; }

static inline int64_t block_length(int64_t block_size, int64_t axis_length) {
    if (block_size) return block_size;
    return axis_length ? axis_length : 1;
}

#endif
