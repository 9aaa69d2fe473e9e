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
    LINEAR, /* lq_linear_pack, and then lq_linear */
    NV_QUANT,
    AMAX,
    WEIGHT_DECODE,  /* the codes are in X */
    WEIGHT_ENCODE,  /* the codes are in Y */
    ATTENTION,      /* q is in X */
    FEEDBACK_QUANT, /* the factor is in P1, the order in CELLS, and the codes in Y */
    OPERATORS
} operator_id;

/* The places of a call's tensors: its inputs, and from Y on its outputs. */
typedef enum slot {
    X,      /* also matmul's a */
    SCALE,  /* also a_scale, x_scale and deq_scale */
    OFFSET, /* also offset_w */
    GROUPS,
    W,
    W_SCALE,
    W_SHIFT,
    W_TENSOR_SCALE,
    BIAS,
    EXPERT_IDS,
    P1,
    P2,
    CHANNEL_SCALE,
    IMPORTANCE,
    KEYS,
    VALUES,
    KEY_SCALE,
    VALUE_SCALE,
    CELLS,
    MASK,
    SINKS,
    Y,       /* also lq_amax's output */
    Y_SCALE, /* also grouped_quant_max's amax */
    Y_TENSOR_SCALE,
    SLOTS
} slot;

typedef struct call {
    operator_id op;
    lq_tensor t[SLOTS]; /* a zeroed one is passed as NULL */

    /* The attributes of all operators. Each operator ignores the others'. */
    lq_round_mode round_mode;
    lq_group_list_type group_list_type;
    lq_data_format data_format;
    lq_type simulated_type; /* AMCT's dst_type */
    int32_t quant_bits;
    int64_t row_block, col_block; /* in a product, those of w */
    int64_t a_col_block;          /* also linear's x_col_block_size */
    int64_t ksize[2];
    float min_scale, dst_type_max, scale_floor, clip_ratio, scale, offset, tensor_scale, soft_cap;
    bool saturate, pow2_scale, sqrt_mode, p1_transposed, search, precise, causal;

    /* How the call is made. */
    bool null_options;       /* pass NULL, which must mean new_call's values */
    bool no_struct_size;     /* as if the caller had not started from the DEFAULTS initialiser */
    const void *own_options; /* pass these instead of the attributes above */
    bool prepacked;          /* FlatQuant: go through lq_flat_pack */
    bool already_packed;     /* `packed` is ready, so skip the packing */
    const lq_strided *views; /* attention: for each slot, one to pass instead if it has a type */
    lq_buffer workspace, packed;
} call;

/* No tensors, and the documented default of each attribute. */
call new_call(operator_id op);

/* A call with the default attributes on rows x cols zeros. It has only the tensors that it needs,
 * one group, and scales and factors of all ones. A FlatQuant token is a row, as 4 x cols / 4. For
 * matmul and linear the sizes are those of w, x_type is w's type, and x is one row of bf16. For
 * attention they are those of k and v, x_type is their type, and q is one head of 20 tokens. */
call plain_call(operator_id op, lq_type x_type, lq_type y_type, int64_t rows, int64_t cols);

/* plain_call with the operator's most usual types. */
call typical_call(operator_id op, int64_t rows, int64_t cols);

/* Adds y and the other outputs, with the documented shapes. */
void add_outputs(call *c, lq_type y_type);

/* Zeroed scales for blocks of x. */
lq_tensor new_block_scale(const lq_tensor *x, const lq_tensor *groups, int64_t row_block,
                          int64_t col_block, lq_type type);
/* The same for blocks of one row, and x of any rank. */
lq_tensor new_row_scale(const lq_tensor *x, int64_t col_block, lq_type type);

const char *operator_name(operator_id op);
/* What the library's messages call the argument. */
const char *argument_name(operator_id op, slot s);
/* On stderr, the part of a long log that Meson shows. */
void print_call(const call *c);

static inline bool is_output(slot s) { return s >= Y; }
static inline bool is_flat(operator_id op) { return op == FLAT_QUANT || op == FLAT_TRANSFORM; }
static inline bool has_weights(operator_id op) { return op == MATMUL || op == LINEAR; }
static inline bool converts_weight(operator_id op) {
    return op == WEIGHT_DECODE || op == WEIGHT_ENCODE;
}
static inline bool is_product(operator_id op) { return is_flat(op) || has_weights(op); }

/* With these weights, linear quantises a float x and multiplies integers. */
static inline bool multiplies_integers(const call *c) {
    return c->op == LINEAR &&
           (is_integer(c->t[W].type) || c->t[W].type == LQ_E2M1 || is_gguf(c->t[W].type));
}

typedef struct attention_sizes {
    int64_t sequences, tokens, heads, cache_heads;
    int64_t cached, used; /* cells */
} attention_sizes;

static inline attention_sizes sizes_of_attention(const call *c) {
    const int axis = c->t[X].rank - 3;
    const int64_t *q = c->t[X].shape + axis, *k = c->t[KEYS].shape + axis;
    const int64_t used = is_present(&c->t[CELLS]) ? cols_of(&c->t[CELLS]) : k[0];
    return (attention_sizes){axis ? q[-1] : 0, q[0], q[1], k[1], k[0], used};
}

/* What the library takes for the slot: NULL if it is empty. */
static inline const lq_tensor *argument(const call *c, slot s) {
    return is_present(&c->t[s]) ? &c->t[s] : NULL;
}

/* The row after group g, which starts at first_row. */
static inline int64_t group_end(const call *c, int64_t g, int64_t first_row) {
    int64_t entry = (int64_t)get(&c->t[GROUPS], g);
    return c->group_list_type == LQ_GROUP_COUNTS ? first_row + entry : entry;
}

static inline int64_t block_length(int64_t block_size, int64_t axis_length) {
    if (block_size) return block_size;
    return axis_length ? axis_length : 1;
}

#endif
