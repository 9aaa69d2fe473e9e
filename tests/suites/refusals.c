/* Each test spoils one thing in a valid call. The call must then return the right status, name the
 * argument in one line, and write nothing. */
#include <ctype.h>

#include "support/suite.h"

/* The call to spoil, its context, and the call as it was. */
static call c, valid;
static lq_context context;

/* A call with every optional tensor. Its sizes differ, so no axis can stand in for another. */
static call full_call(operator_id op) {
    call full = typical_call(op, 6, 256);
    lq_tensor *t = full.t;
    if (op == MATMUL) {
        t[X] = TENSOR(LQ_INT8, 10, 256);
        t[SCALE] = TENSOR(LQ_F32, 10, 1);
        t[W] = TENSOR(LQ_E4M3, 3, 6, 256);
        t[W_SCALE] = TENSOR(LQ_F32, 3, 6, 2);
    }
    if (op == BLOCK_QUANT || op == BLOCK_DEQUANT || op == GROUPED_QUANT_MAX || op == MATMUL) {
        t[GROUPS] = TENSOR(LQ_INT64, 3);
        SET(&t[GROUPS], 2, 2, (double)t[X].shape[0]);
    }
    if (op == BLOCK_DEQUANT) t[SCALE] = new_block_scale(&t[X], &t[GROUPS], 1, 128, LQ_F32);
    if (op == GROUPED_QUANT_MAX) t[SCALE] = TENSOR(LQ_F32, 3);
    if (op == AMCT_DEQUANT) t[SCALE] = TENSOR(LQ_UINT64, 256);
    if (op == AMCT_WEIGHT_QUANT) t[OFFSET] = TENSOR(LQ_INT8, 1, 256);
    if (op == QUANT || op == ANTI_QUANT) {
        t[SCALE] = TENSOR(LQ_F32, 1, 256);
        t[OFFSET] = TENSOR(LQ_F32, 1, 256);
    }
    add_outputs(&full, t[Y].type);
    return full;
}

static void start_from(call model) {
    context = (lq_context)LQ_CONTEXT_DEFAULTS;
    c = valid = stage(&model, &model, (layout){.after_guard = true}, &context);
}

static bool is_word_letter(char letter) { return isalnum((unsigned char)letter) || letter == '_'; }

static bool has_word(const char *text, const char *word, size_t length) {
    for (const char *at = text; *at; at++)
        if (strncmp(at, word, length) == 0 && !is_word_letter(at[length]) &&
            (at == text || !is_word_letter(at[-1])))
            return true;
    return false;
}

/* `words` are separated by spaces, and the message must have each. */
static void expect_refusal(lq_status status, const char *words) {
    void *before[SLOTS];
    for (slot s = 0; s < SLOTS; s++) {
        int64_t bytes = lq_tensor_bytes(&valid.t[s]);
        before[s] = bytes > 0 ? memcpy(scratch(bytes), valid.t[s].data, bytes) : NULL;
    }
    lq_error error = {""};
    lq_status got = invoke(&c, &context, &error);
    if (got != status)
        FAIL_CALL(&c, "status %d, not %d for %s: %s", got, status, words, error.message);
    for (const char *word = words; *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        if (!has_word(error.message, word, length))
            FAIL_CALL(&c, "\"%s\" should have the words: %s", error.message, words);
        word += length;
    }
    assert_null(strchr(error.message, '\n'));
    assert_int_equal(invoke(&c, &context, NULL), status);
    for (slot s = 0; s < SLOTS; s++)
        if (before[s])
            assert_memory_equal(valid.t[s].data, before[s], lq_tensor_bytes(&valid.t[s]));
}

#define REFUSES(op, change, status, words) \
    (start_from(full_call(op)), (void)(change), expect_refusal(status, words))

#define FOR_EACH_TENSOR(s, op)           \
    for (slot s = 0; (s) < SLOTS; (s)++) \
        if (start_from(full_call(op)), is_present(&c.t[s]))

/* ---- For every tensor of every operator ---------------------------------------------------- */

static void unspoilt_call_is_accepted(operator_id op) {
    call full = full_call(op);
    check(&full, PLAINLY);
}

static void null_pointers(operator_id op) {
    FOR_EACH_TENSOR (s, op) {
        const char *name = argument_name(op, s);
        REFUSES(op, c.t[s].data = NULL, LQ_BAD_POINTER, name);
        bool optional = s == P2 || (s == OFFSET && op != AMCT_WEIGHT_QUANT) ||
                        (s == GROUPS && op != GROUPED_QUANT_MAX);
        if (!optional) REFUSES(op, c.t[s] = (lq_tensor){0}, LQ_BAD_POINTER, name);
    }
}

static bool may_have_type(operator_id op, slot s, lq_type type) {
    bool integer = type == LQ_INT8 || type == LQ_INT4, code = integer || is_fp8(type);
    bool quantised = code || type == LQ_E2M1, wide = is_float(type);
    if (s == GROUPS) return type == LQ_INT32 || type == LQ_INT64;
    if (s == W || (s == X && op == BLOCK_DEQUANT)) return quantised;
    if (s == W_SCALE || (s == SCALE && (op == MATMUL || op == BLOCK_DEQUANT)))
        return wide || type == LQ_E8M0;
    switch (op * SLOTS + s) {
    case CAST *SLOTS + X: return wide;
    case CAST *SLOTS + Y:
    case MATMUL *SLOTS + X: return wide || quantised;
    case BLOCK_QUANT *SLOTS + X:
    case MX_QUANT *SLOTS + X:
    case QUANT *SLOTS + X:
    case BLOCK_DEQUANT *SLOTS + Y:
    case ANTI_QUANT *SLOTS + Y:
    case FLAT_TRANSFORM *SLOTS + Y: return wide;
    case BLOCK_QUANT *SLOTS + Y:
    case QUANT *SLOTS + Y:
    case ANTI_QUANT *SLOTS + X: return code;
    case MX_QUANT *SLOTS + Y: return type == LQ_E2M1 || type == LQ_E4M3 || type == LQ_E5M2;
    case GROUPED_QUANT_MAX *SLOTS + Y: return is_fp8(type);
    case FLAT_QUANT *SLOTS + Y: return type == LQ_INT4 || type == LQ_E2M1;
    case AMCT_WEIGHT_QUANT *SLOTS + Y: return type == LQ_F16 || type == LQ_F32 || type == LQ_F64;
    default: return type == valid.t[s].type; /* fixed, or tied to another tensor's */
    }
}

static void types(operator_id op) {
    FOR_EACH_TENSOR (s, op) {
        for (int type = -1; type <= LQ_UINT64 + 1; type++) {
            if (may_have_type(op, s, type)) continue;
            bool is_dst_type = s == Y && (op < AMCT_QUANT || op == FLAT_QUANT);
            const char *name = is_dst_type ? "dst_type" : argument_name(op, s);
            if (s == Y && op == AMCT_WEIGHT_QUANT) name = "out_type";
            REFUSES(op, c.t[s].type = type, LQ_BAD_TYPE, name);
        }
    }
}

static void ranks(operator_id op) {
    FOR_EACH_TENSOR (s, op) {
        const char *name = argument_name(op, s);
        FOR_EACH (int, rank, 0, -1, LQ_MAX_RANK + 1, INT32_MAX)
            REFUSES(op, c.t[s].rank = rank, LQ_BAD_SHAPE, name);
        REFUSES(op, c.t[s].shape[c.t[s].rank++] = 1, LQ_BAD_SHAPE, name);
    }
}

static void sizes(operator_id op) {
    FOR_EACH_TENSOR (s, op) {
        for (int axis = 0; axis < valid.t[s].rank; axis++) {
            const char *name = argument_name(op, s);
            FOR_EACH (int64_t, size, -2, INT64_MIN, INT64_MAX - 1)
                REFUSES(op, c.t[s].shape[axis] = size, LQ_BAD_SHAPE, name);
            /* Changing the number of rows or groups spoils the group list instead. */
            if (s != GROUPS && !(s == X && axis == 0 && is_present(&c.t[GROUPS])))
                REFUSES(op, c.t[s].shape[axis] += 2, LQ_BAD_SHAPE, name);
        }
    }
}

/* Sizes that agree with each other, and whose product wraps to something small. */
static void sizes_that_overflow(operator_id op) {
    FOR_EACH (int, bits, 56, 62) {
        start_from(typical_call(op, 6, 256));
        for (slot s = 0; s < SLOTS; s++)
            for (int axis = 0; axis < c.t[s].rank; axis++)
                if (c.t[s].shape[axis] == 6) c.t[s].shape[axis] += (int64_t)1 << bits;
        expect_refusal(LQ_BAD_SHAPE, op == MATMUL ? "w" : "x");
    }
}

static void row_strides(operator_id op) {
    FOR_EACH_TENSOR (s, op) {
        const char *name = argument_name(op, s);
        int64_t bytes = row_bytes(&c.t[s]);
        REFUSES(op, c.t[s].row_stride = bytes - 1, LQ_BAD_SHAPE, name);
        REFUSES(op, c.t[s].row_stride = -bytes, LQ_BAD_SHAPE, "row_stride");
        if (rows_of(&c.t[s]) > 1) REFUSES(op, c.t[s].row_stride = INT64_MAX, LQ_BAD_SHAPE, name);
    }
}

static char *last_byte(const lq_tensor *t) { return (char *)t->data + lq_tensor_bytes(t) - 1; }

static void overlaps(operator_id op) {
    FOR_EACH (slot, out, Y, Y_SCALE)
        FOR_EACH_TENSOR (s, op) {
            if (s == out || !is_present(&c.t[out])) continue;
            char names[64];
            snprintf(names, sizeof names, "%s %s", argument_name(op, out), argument_name(op, s));
            REFUSES(op, c.t[out].data = c.t[s].data, LQ_BAD_OVERLAP, names);
            REFUSES(op, c.t[out].data = last_byte(&c.t[s]), LQ_BAD_OVERLAP, names);
            REFUSES(op, c.t[out].data = (char *)c.t[s].data + 1 - lq_tensor_bytes(&c.t[out]),
                    LQ_BAD_OVERLAP, names);
            c.t[out].data = last_byte(&c.t[s]) + 1;
            assert_int_equal(invoke(&c, &context, NULL), LQ_OK);
        }
}

static void contexts(operator_id op) {
    REFUSES(op, context.struct_size = 0, LQ_BAD_VALUE, "struct_size");
    REFUSES(op, context.threads = 0, LQ_BAD_VALUE, "threads 0");
    if (op != AMCT_ANTI_QUANT) REFUSES(op, c.no_struct_size = true, LQ_BAD_VALUE, "struct_size");
    for (int isa = -1; isa <= LQ_ISA_NEON + 1; isa++)
        if (!lq_isa_available(isa)) REFUSES(op, context.isa = isa, LQ_BAD_ISA, "isa");
}

/* ---- Particular to some operators ---------------------------------------------------------- */

static void group_lists(void) {
    FOR_EACH (operator_id, op, BLOCK_QUANT, BLOCK_DEQUANT, GROUPED_QUANT_MAX, MATMUL) {
        lq_tensor *list = &c.t[GROUPS];
        REFUSES(op, SET(list, -1), LQ_BAD_GROUP_LIST, "group_list -1");
        REFUSES(op, SET(list, 3), LQ_BAD_GROUP_LIST, "group_list");
        REFUSES(op, SET(list, 2, 2, 5), LQ_BAD_GROUP_LIST, "group_list");
        REFUSES(op, SET(list, 2, 2, 11), LQ_BAD_GROUP_LIST, "group_list");
        REFUSES(op, SET(list, 2, 2 + 0x1p32), LQ_BAD_GROUP_LIST, "group_list");
        REFUSES(op, (SET(list, (double)c.t[X].shape[0]), list->shape[0] = 1), LQ_BAD_SHAPE,
                "group_list");
        if (op != BLOCK_QUANT && op != BLOCK_DEQUANT) continue;
        REFUSES(op, c.group_list_type = 2, LQ_BAD_VALUE, "group_list_type 2");
        static const double counts[][3] = {{2, 2, 6}, {2, 2, 1}, {7, -1, 0}, {0x1p62, 0x1p62, 6}};
        for (int i = 0; i < COUNT(counts); i++)
            REFUSES(op, (c.group_list_type = LQ_GROUP_COUNTS, set_values(list, 3, counts[i])),
                    LQ_BAD_GROUP_LIST, "group_list");
    }
}

static void round_modes(void) {
    FOR_EACH (operator_id, op, CAST, BLOCK_QUANT, GROUPED_QUANT_MAX, QUANT) {
        FOR_EACH (int, mode, LQ_ROUND_ROUND, LQ_ROUND_HYBRID, -1, LQ_ROUND_HYBRID + 1)
            REFUSES(op, c.round_mode = mode, LQ_BAD_VALUE, "round_mode");
        REFUSES(op, (c.t[Y].type = LQ_HIF8, c.round_mode = LQ_ROUND_RINT), LQ_BAD_VALUE,
                "round_mode");
    }
}

static void real_attributes(void) {
    FOR_EACH (float, bad, NAN, INFINITY, -INFINITY, -1, -1e-40f) {
        REFUSES(BLOCK_QUANT, c.min_scale = bad, LQ_BAD_VALUE, "min_scale");
        REFUSES(BLOCK_QUANT, c.scale_floor = bad, LQ_BAD_VALUE, "scale_floor");
        FOR_EACH (operator_id, op, BLOCK_QUANT, MX_QUANT, FLAT_QUANT)
            REFUSES(op, c.dst_type_max = bad, LQ_BAD_VALUE, "dst_type_max");
        REFUSES(FLAT_QUANT, c.clip_ratio = bad, LQ_BAD_VALUE, "clip_ratio");
        if (isfinite(bad)) continue;
        REFUSES(GROUPED_QUANT_MAX, put(&c.t[SCALE], 1, bad), LQ_BAD_VALUE, "scale");
        FOR_EACH (operator_id, op, AMCT_QUANT, AMCT_ANTI_QUANT) {
            REFUSES(op, c.scale = bad, LQ_BAD_VALUE, "scale");
            REFUSES(op, c.offset = bad, LQ_BAD_VALUE, "offset");
        }
    }
    REFUSES(BLOCK_QUANT, c.dst_type_max = 32769, LQ_BAD_VALUE, "dst_type_max 32769");
    FOR_EACH (float, bad, 1e-40f, 5.99f, 12.01f)
        FOR_EACH (operator_id, op, MX_QUANT, FLAT_QUANT)
            REFUSES(op, c.dst_type_max = bad, LQ_BAD_VALUE, "dst_type_max");
    REFUSES(MX_QUANT, (c.t[Y].type = LQ_E4M3, c.dst_type_max = 6), LQ_BAD_VALUE, "dst_type_max 6");
    FOR_EACH (float, bad, 0, 1.01f)
        REFUSES(FLAT_QUANT, c.clip_ratio = bad, LQ_BAD_VALUE, "clip_ratio");
}

static void block_sizes(void) {
    FOR_EACH (operator_id, op, BLOCK_QUANT, BLOCK_DEQUANT) {
        REFUSES(op, c.row_block = -1, LQ_BAD_VALUE, "row_block_size -1");
        REFUSES(op, c.col_block = INT64_MIN, LQ_BAD_VALUE, "col_block_size");
        REFUSES(op, c.col_block = 64, LQ_BAD_SHAPE, "scale");
    }
    REFUSES(BLOCK_QUANT, (c.t[Y].type = LQ_INT4, c.col_block = 129), LQ_BAD_VALUE,
            "col_block_size 129");
    FOR_EACH (lq_type, type, LQ_INT4, LQ_E2M1) {
        REFUSES(BLOCK_DEQUANT, (c.t[X].type = type, c.col_block = 129), LQ_BAD_VALUE,
                "col_block_size 129");
        REFUSES(MATMUL, (c.t[W].type = type, c.col_block = 129), LQ_BAD_VALUE,
                "w_col_block_size 129");
    }
    REFUSES(MATMUL, c.row_block = -1, LQ_BAD_VALUE, "w_row_block_size -1");
    REFUSES(MATMUL, c.col_block = -1, LQ_BAD_VALUE, "w_col_block_size -1");
    REFUSES(MATMUL, c.a_col_block = -1, LQ_BAD_VALUE, "a_col_block_size -1");
    REFUSES(MATMUL, c.a_col_block = 32, LQ_BAD_SHAPE, "a_scale");
}

static void refuses_shape(call model, const char *words) {
    start_from(model);
    expect_refusal(LQ_BAD_SHAPE, words);
}

static void shapes_of_x(void) {
    FOR_EACH (operator_id, op, CAST, BLOCK_QUANT, MX_QUANT, QUANT) {
        start_from(plain_call(op, LQ_F32, op == MX_QUANT ? LQ_E2M1 : LQ_INT4, 2, 6));
        c.t[X].shape[1] = c.t[Y].shape[1] = 5;
        expect_refusal(LQ_BAD_SHAPE, "even");
    }
    FOR_EACH (operator_id, op, BLOCK_QUANT, BLOCK_DEQUANT, GROUPED_QUANT_MAX, MATMUL)
        REFUSES(op, c.t[X].rank = c.t[Y].rank = 1, LQ_BAD_SHAPE, argument_name(op, X));
    FOR_EACH (int, m, 3, LQ_FLAT_MAX_SIDE + 2) {
        start_from(full_call(FLAT_QUANT));
        c.t[X].shape[1] = c.t[P1].shape[0] = c.t[P1].shape[1] = c.t[Y].shape[1] = m;
        if (m == 3) c.t[X].shape[2] = c.t[P2].shape[0] = c.t[P2].shape[1] = c.t[Y].shape[2] = m;
        expect_refusal(LQ_BAD_SHAPE, "x");
    }
}

static void shapes_of_given_scales(void) {
    FOR_EACH (operator_id, op, QUANT, ANTI_QUANT, AMCT_WEIGHT_QUANT) {
        call model = typical_call(op, 1, 1);
        model.t[X] = TENSOR(model.t[X].type, 3, 6, 8);
        add_outputs(&model, model.t[Y].type);
        slot s = op == AMCT_WEIGHT_QUANT ? OFFSET : SCALE;
        lq_type type = model.t[s].type;
        FOR_EACH (lq_tensor, bad, TENSOR(type, 3), TENSOR(type, 0), TENSOR(type, 1, 8),
                  TENSOR(type, 3, 1, 1), TENSOR(type, 1, 6, 8), TENSOR(type, 1, 8, 1),
                  TENSOR(type, 1, 1, 6)) {
            model.t[s] = bad;
            refuses_shape(model, argument_name(op, s));
        }
    }
}

static void combinations(void) {
    FOR_EACH (lq_type, fp8, LQ_E4M3, LQ_E5M2, LQ_HIF8) {
        REFUSES(ANTI_QUANT, (c.t[X].type = fp8, c.sqrt_mode = true), LQ_BAD_VALUE, "sqrt_mode");
        REFUSES(ANTI_QUANT, (c.t[X].type = fp8, c.t[SCALE].type = c.t[OFFSET].type = LQ_BF16),
                LQ_BAD_TYPE, "scale");
    }
    FOR_EACH (operator_id, op, AMCT_QUANT, AMCT_ANTI_QUANT, AMCT_DEQUANT)
        REFUSES(op, c.t[X].type = c.t[Y].type = LQ_BF16, LQ_BAD_TYPE, "x bf16");
    REFUSES(MATMUL, c.t[GROUPS] = (lq_tensor){0}, LQ_BAD_SHAPE, "w");
}

static void amct_attributes(void) {
    FOR_EACH (int, bits, 1, 17)
        REFUSES(AMCT_QUANT, c.quant_bits = bits, LQ_BAD_VALUE, "quant_bits");
    FOR_EACH (operator_id, op, AMCT_QUANT, AMCT_WEIGHT_QUANT)
        REFUSES(op, c.simulated_type = LQ_E4M3, LQ_BAD_TYPE, "dst_type e4m3");
    FOR_EACH (int, axis, 0, 1)
        FOR_EACH (int, size, 0, -1)
            REFUSES(AMCT_DEQUANT, c.ksize[axis] = size, LQ_BAD_VALUE, "ksize");
    REFUSES(AMCT_DEQUANT, c.data_format = 2, LQ_BAD_VALUE, "data_format");
    REFUSES(AMCT_DEQUANT, put_bits(&c.t[SCALE], 255, lq_amct_deq_scale(1, 17)), LQ_BAD_VALUE,
            "deq_scale 17");
    REFUSES(AMCT_DEQUANT, (c.data_format = LQ_NCHW, c.t[X].rank = c.t[Y].rank = 1), LQ_BAD_SHAPE,
            "x");
}

static void workspaces(void) {
    FOR_EACH (operator_id, op, FLAT_QUANT, FLAT_TRANSFORM, MATMUL) {
        REFUSES(op, c.workspace.size--, LQ_BAD_BUFFER, "workspace");
        REFUSES(op, c.workspace.data = NULL, LQ_BAD_POINTER, "workspace");
        REFUSES(op, context = context_of((host){.schedule = SHUFFLED, .threads = 4}, LQ_ISA_AUTO),
                LQ_BAD_BUFFER, "workspace");
        FOR_EACH_TENSOR (s, op) {
            c.t[s].data =
                memcpy((char *)c.workspace.data + 99, c.t[s].data, lq_tensor_bytes(&c.t[s]));
            expect_refusal(LQ_BAD_OVERLAP, "workspace");
        }
    }
}

static void start_packed(operator_id op, lq_isa packer) {
    call model = full_call(op);
    model.prepacked = true;
    start_from(model);
    lq_context packing = context_of((host){.threads = 1}, packer);
    assert_int_equal(lq_flat_pack(&packing, &c.t[P1], &c.t[P2], c.packed, NULL, NULL), LQ_OK);
}

static void packed_factors(void) {
    FOR_EACH (operator_id, op, FLAT_QUANT, FLAT_TRANSFORM) {
        for (int packing = 0; packing <= 1; packing++) {
#define REFUSES_PACKED(change, status, words)                                    \
    (start_packed(op, LQ_ISA_AUTO), c.already_packed = !packing, (void)(change), \
     expect_refusal(status, words))
            REFUSES_PACKED(c.packed.size--, LQ_BAD_BUFFER, "packed");
            REFUSES_PACKED(c.packed.size = 3, LQ_BAD_BUFFER, "packed");
            REFUSES_PACKED(c.packed.data = NULL, LQ_BAD_POINTER, "packed");
            REFUSES_PACKED(c.t[Y].data = c.packed.data, LQ_BAD_OVERLAP, "packed y");
            REFUSES_PACKED(c.t[X].shape[1] = c.t[Y].shape[1] = 2, LQ_BAD_SHAPE, "x");
            if (packing) REFUSES_PACKED(c.t[P1].shape[0] = 2, LQ_BAD_SHAPE, "kronecker_p1");
            if (packing) REFUSES_PACKED(c.t[P1].data = c.packed.data, LQ_BAD_OVERLAP, "packed");
            if (!packing)
                REFUSES_PACKED(memset(c.packed.data, 0, c.packed.size), LQ_BAD_BUFFER, "packed");
        }
        FOR_EACH_BACK_END (packer)
            FOR_EACH_BACK_END (user) {
                if (packer / 2 == user / 2) continue; /* tiers of one back end */
                start_packed(op, packer);
                c.already_packed = true;
                context.isa = user;
                expect_refusal(LQ_BAD_BUFFER, "packed");
            }
    }
}

SUITE(TEST_EACH_OPERATOR(unspoilt_call_is_accepted), TEST_EACH_OPERATOR(null_pointers),
      TEST_EACH_OPERATOR(types), TEST_EACH_OPERATOR(ranks), TEST_EACH_OPERATOR(sizes),
      TEST_EACH_OPERATOR(sizes_that_overflow), TEST_EACH_OPERATOR(row_strides),
      TEST_EACH_OPERATOR(overlaps), TEST_EACH_OPERATOR(contexts), TEST(group_lists),
      TEST(round_modes), TEST(real_attributes), TEST(block_sizes), TEST(shapes_of_x),
      TEST(shapes_of_given_scales), TEST(combinations), TEST(amct_attributes), TEST(workspaces),
      TEST(packed_factors))
