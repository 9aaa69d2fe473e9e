/* What every operator must refuse: a bad pointer, type, shape or stride in any of its tensors, an
 * overlap, or a bad context. */
#include "support/spoil.h"
#include "support/suite.h"

static void unspoilt_call_is_accepted(operator_id op) {
    call full = full_call(op);
    check(&full, PLAINLY);
}

static void null_pointers(operator_id op) {
    FOR_EACH_TENSOR (s, op) {
        const char *name = argument_name(op, s);
        REFUSES(op, spoilt.t[s].data = NULL, LQ_BAD_POINTER, name);
        bool optional = s == P2 || s == CHANNEL_SCALE || s == IMPORTANCE || s == W_SHIFT ||
                        s == W_TENSOR_SCALE || s == BIAS || (s >= KEY_SCALE && s <= SINKS) ||
                        (s == OFFSET && op != AMCT_WEIGHT_QUANT) ||
                        (s == GROUPS && op != GROUPED_QUANT_MAX);
        if (!optional && s != EXPERT_IDS) /* refused_linear.c has that one */
            REFUSES(op, spoilt.t[s] = (lq_tensor){0}, LQ_BAD_POINTER, name);
    }
}

/* One number for an operator and a slot, to switch on. */
#define ARGUMENT(op, s) ((op) * SLOTS + (s))

static bool may_have_type(operator_id op, slot s, lq_type type) {
    bool wide = is_float(type), quantised = is_integer(type) || is_fp8(type) || type == LQ_E2M1;
    if (s == GROUPS || s == EXPERT_IDS) return type == LQ_INT32 || type == LQ_INT64;
    if (s == W_SHIFT || s == BIAS || s == MASK) return wide;
    if (s == KEYS || s == VALUES)
        return wide || type == LQ_Q8_0 || type == LQ_Q4_0 || type == LQ_INT8 || type == LQ_E4M3 ||
               type == LQ_HIF8;
    /* refused_linear.c has the types that disagree with another tensor's. */
    if (s == W && op == LINEAR)
        return quantised || type == LQ_F16 || type == LQ_BF16 || is_gguf(type);
    if (s == W || (s == X && op == BLOCK_DEQUANT)) return quantised;
    if (converts_weight(op) && (s == X || s == Y))
        return (s == X) == (op == WEIGHT_DECODE) ? quantised : wide;
    if (s == W_SCALE || (s == SCALE && (op == MATMUL || op == BLOCK_DEQUANT)))
        return wide || type == LQ_E8M0 || type == LQ_E4M3;
    switch (ARGUMENT(op, s)) {
    case ARGUMENT(CAST, X): return wide || is_gguf(type);
    case ARGUMENT(CAST, Y):
    case ARGUMENT(MATMUL, X): return wide || quantised;
    case ARGUMENT(BLOCK_QUANT, X):
    case ARGUMENT(MX_QUANT, X):
    case ARGUMENT(NV_QUANT, X):
    case ARGUMENT(AMAX, X):
    case ARGUMENT(FEEDBACK_QUANT, X):
    case ARGUMENT(ATTENTION, X):
    case ARGUMENT(ATTENTION, Y):
    case ARGUMENT(LINEAR, Y):
    case ARGUMENT(QUANT, X):
    case ARGUMENT(BLOCK_DEQUANT, Y):
    case ARGUMENT(ANTI_QUANT, Y):
    case ARGUMENT(FLAT_TRANSFORM, Y): return wide;
    case ARGUMENT(LINEAR, X): return wide || is_integer(type) || type == LQ_E2M1;
    case ARGUMENT(LINEAR, SCALE): return wide || type == LQ_E8M0;
    case ARGUMENT(BLOCK_QUANT, Y):
    case ARGUMENT(QUANT, Y):
    case ARGUMENT(ANTI_QUANT, X): return quantised && type != LQ_E2M1;
    case ARGUMENT(MX_QUANT, Y): return type == LQ_E2M1 || type == LQ_E4M3 || type == LQ_E5M2;
    /* The last two disagree with the scales, which the message then names. */
    case ARGUMENT(FEEDBACK_QUANT, Y):
        return type == LQ_E2M1 || type == LQ_INT4 || type == LQ_Q4_K || type == LQ_Q6_K;
    case ARGUMENT(FEEDBACK_QUANT, Y_SCALE): return type == LQ_E4M3 || type == LQ_E8M0;
    case ARGUMENT(GROUPED_QUANT_MAX, Y): return is_fp8(type);
    case ARGUMENT(FLAT_QUANT, Y): return type == LQ_INT4 || type == LQ_E2M1;
    case ARGUMENT(AMCT_WEIGHT_QUANT, Y): return type == LQ_F16 || type == LQ_F32 || type == LQ_F64;
    default: return type == valid.t[s].type; /* fixed, or tied to another tensor's */
    }
}

static void types(operator_id op) {
    FOR_EACH_TENSOR (s, op) {
        for (int type = -1; type <= LQ_GGUF_NVFP4 + 1; type++) {
            /* In an lq_weight, a part without a type is absent. */
            if (may_have_type(op, s, type) ||
                ((converts_weight(op) || op == FEEDBACK_QUANT) && !type))
                continue;
            bool is_dst_type =
                s == Y && (op < AMCT_QUANT || op == FLAT_QUANT || op == NV_QUANT || op == LINEAR);
            const char *name = is_dst_type ? "dst_type" : argument_name(op, s);
            if (s == Y && op == AMCT_WEIGHT_QUANT) name = "out_type";
            REFUSES(op, spoilt.t[s].type = type, LQ_BAD_TYPE, name);
        }
    }
}

static bool takes_any_shape(operator_id op, slot s) { return op == AMAX && s == X; }

static void ranks(operator_id op) {
    FOR_EACH_TENSOR (s, op) {
        const char *name = argument_name(op, s);
        FOR_EACH (int, rank, 0, -1, LQ_MAX_RANK + 1, INT32_MAX)
            REFUSES(op, spoilt.t[s].rank = rank, LQ_BAD_SHAPE, name);
        if (!takes_any_shape(op, s))
            REFUSES(op, spoilt.t[s].shape[spoilt.t[s].rank++] = 1, LQ_BAD_SHAPE, name);
    }
}

static void sizes(operator_id op) {
    FOR_EACH_TENSOR (s, op) {
        for (int axis = 0; axis < valid.t[s].rank; axis++) {
            const char *name = argument_name(op, s);
            FOR_EACH (int64_t, size, -2, INT64_MIN, INT64_MAX - 1)
                REFUSES(op, spoilt.t[s].shape[axis] = size, LQ_BAD_SHAPE, name);
            /* Changing the number of rows or groups spoils the group list instead. */
            if (s != GROUPS && !takes_any_shape(op, s) &&
                !(s == X && axis == 0 && is_present(&spoilt.t[GROUPS])))
                REFUSES(op, spoilt.t[s].shape[axis] += 2, LQ_BAD_SHAPE, name);
        }
    }
}

/* Sizes that agree with each other, and whose product wraps to something small. */
static void sizes_that_overflow(operator_id op) {
    FOR_EACH (int, bits, 56, 62) {
        start_from(typical_call(op, 6, 256));
        for (slot s = 0; s < SLOTS; s++)
            for (int axis = 0; axis < spoilt.t[s].rank; axis++)
                if (spoilt.t[s].shape[axis] == 6) spoilt.t[s].shape[axis] += (int64_t)1 << bits;
        expect_refusal(LQ_BAD_SHAPE,
                       op == ATTENTION                                                  ? "k"
                       : has_weights(op) || converts_weight(op) || op == FEEDBACK_QUANT ? "w"
                                                                                        : "x");
    }
}

static void row_strides(operator_id op) {
    if (op == ATTENTION) skip(); /* its views have other strides, which attention_faults.c spoils */
    FOR_EACH_TENSOR (s, op) {
        const char *name = argument_name(op, s);
        int64_t bytes = row_bytes(&spoilt.t[s]);
        REFUSES(op, spoilt.t[s].row_stride = bytes - 1, LQ_BAD_SHAPE, name);
        REFUSES(op, spoilt.t[s].row_stride = -bytes, LQ_BAD_SHAPE, "row_stride");
        if (rows_of(&spoilt.t[s]) > 1)
            REFUSES(op, spoilt.t[s].row_stride = INT64_MAX, LQ_BAD_SHAPE, name);
    }
}

static char *last_byte(const lq_tensor *t) { return (char *)t->data + lq_tensor_bytes(t) - 1; }

static void overlaps(operator_id op) {
    FOR_EACH (slot, out, Y, Y_SCALE, Y_TENSOR_SCALE)
        FOR_EACH_TENSOR (s, op) {
            if (s == out || is_only_packed(op, s) || !is_present(&spoilt.t[out])) continue;
            char names[64];
            snprintf(names, sizeof names, "%s %s", argument_name(op, out), argument_name(op, s));
            REFUSES(op, spoilt.t[out].data = spoilt.t[s].data, LQ_BAD_OVERLAP, names);
            REFUSES(op, spoilt.t[out].data = last_byte(&spoilt.t[s]), LQ_BAD_OVERLAP, names);
            REFUSES(op,
                    spoilt.t[out].data =
                        (char *)spoilt.t[s].data + 1 - lq_tensor_bytes(&spoilt.t[out]),
                    LQ_BAD_OVERLAP, names);
            spoilt.t[out].data = last_byte(&spoilt.t[s]) + 1;
            assert_int_equal(invoke(&spoilt, &spoilt_context, NULL), LQ_OK);
        }
}

static void contexts(operator_id op) {
    REFUSES(op, spoilt_context.struct_size = 0, LQ_BAD_VALUE, "struct_size");
    REFUSES(op, spoilt_context.threads = 0, LQ_BAD_VALUE, "threads 0");
    if (op != AMCT_ANTI_QUANT && op != AMAX)
        REFUSES(op, spoilt.no_struct_size = true, LQ_BAD_VALUE, "struct_size");
    for (int isa = -1; isa <= LQ_ISA_NEON + 1; isa++)
        if (!lq_isa_available(isa)) REFUSES(op, spoilt_context.isa = isa, LQ_BAD_ISA, "isa");
}

SUITE(TEST_EACH_OPERATOR(unspoilt_call_is_accepted), TEST_EACH_OPERATOR(null_pointers),
      TEST_EACH_OPERATOR(types), TEST_EACH_OPERATOR(ranks), TEST_EACH_OPERATOR(sizes),
      TEST_EACH_OPERATOR(sizes_that_overflow), TEST_EACH_OPERATOR(row_strides),
      TEST_EACH_OPERATOR(overlaps), TEST_EACH_OPERATOR(contexts))
