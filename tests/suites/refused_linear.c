/* What linear's packing, product and unpacking must refuse, beyond what refused_tensors.c tries. */
#include "dispatch/products/header.h"
#include "support/spoil.h"
#include "support/suite.h"

static void expert_ids(void) {
    FOR_EACH (int64_t, id, 3, -2, (int64_t)1 << 32, INT64_MIN)
        FOR_EACH (int, i, 0, 39)
            REFUSES(LINEAR, put_bits(&spoilt.t[EXPERT_IDS], i, id), LQ_BAD_VALUE, "expert_ids");
    start_from(full_call(LINEAR));
    spoilt.t[EXPERT_IDS] = (lq_tensor){0};
    lq_error error;
    assert_int_not_equal(invoke(&spoilt, NULL, &error), LQ_OK);
    assert_non_null(strstr(error.message, "expert_ids"));
}

static void block_sizes(void) {
    REFUSES(LINEAR, spoilt.row_block = -1, LQ_BAD_VALUE, "w_row_block_size -1");
    FOR_EACH (int, width, -32, 8, 144)
        REFUSES(LINEAR, spoilt.col_block = width, LQ_BAD_VALUE, "w_col_block_size");
    FOR_EACH (int, width, -32, 16, 34)
        REFUSES(LINEAR, spoilt.a_col_block = width, LQ_BAD_VALUE, "x_col_block_size");
    REFUSES(LINEAR, spoilt.col_block = 64, LQ_BAD_SHAPE, "w_scale");
    REFUSES(LINEAR, spoilt.a_col_block = 64, LQ_BAD_SHAPE, "x_scale");
}

static void tensors_that_the_types_rule_out(void) {
    FOR_EACH (lq_type, type, LQ_E2M1, LQ_E4M3, LQ_E5M2, LQ_HIF8)
        REFUSES(LINEAR, spoilt.t[W].type = type, LQ_BAD_TYPE, "w_shift");
    FOR_EACH (lq_type, type, LQ_F16, LQ_BF16)
        REFUSES(LINEAR, (spoilt.t[W].type = type, spoilt.t[W_SHIFT] = (lq_tensor){0}), LQ_BAD_TYPE,
                "w_scale");
    REFUSES(LINEAR, spoilt.t[X].type = LQ_BF16, LQ_BAD_TYPE, "x_scale");
}

static void experts_outside_the_total(void) {
    static const int64_t ranges[][2] = {{2, 0}, {3, 1}, {3, -1}, {-1, 0}, {0, 1}, {9, INT64_MAX}};
    for (int i = 0; i < COUNT(ranges); i++) {
        lq_linear_pack_options options = LQ_LINEAR_PACK_DEFAULTS;
        options.experts = ranges[i][0];
        options.first_expert = ranges[i][1];
        start_from(full_call(LINEAR));
        spoilt.own_options = &options;
        lq_error error;
        assert_int_equal(pack(&spoilt, NULL, &error), LQ_BAD_VALUE);
        assert_non_null(strstr(error.message, "expert"));
    }
}

static void start_packed(lq_isa packer) {
    call model = full_call(LINEAR);
    spoilt_context = plain_context(packer);
    spoilt = valid = stage(&model, &model, (layout){.after_guard = true}, &spoilt_context);
    assert_int_equal(pack(&spoilt, &spoilt_context, NULL), LQ_OK);
    spoilt.already_packed = true;
}

#define REFUSES_PACKED(change, status, words) \
    (start_packed(LQ_ISA_AUTO), (void)(change), expect_refusal(status, words))

static void buffers(void) {
    lq_buffer *packed = &spoilt.packed, *workspace = &spoilt.workspace;
    REFUSES(LINEAR, packed->size--, LQ_BAD_BUFFER, "packed");
    REFUSES(LINEAR, packed->data = NULL, LQ_BAD_POINTER, "packed");
    FOR_EACH (slot, s, W, W_SCALE, W_SHIFT, W_TENSOR_SCALE)
        REFUSES(LINEAR, spoilt.t[s].data = packed->data, LQ_BAD_OVERLAP, "packed");

    REFUSES_PACKED(packed->size--, LQ_BAD_BUFFER, "packed");
    REFUSES_PACKED(packed->size = 3, LQ_BAD_BUFFER, "packed");
    REFUSES_PACKED(packed->data = NULL, LQ_BAD_POINTER, "packed");
    REFUSES_PACKED(memset(packed->data, 0, packed->size), LQ_BAD_BUFFER, "packed");
    REFUSES_PACKED(spoilt.t[Y].data = packed->data, LQ_BAD_OVERLAP, "packed y");
    REFUSES_PACKED(workspace->size = 3, LQ_BAD_BUFFER, "workspace");
    REFUSES_PACKED(workspace->data = NULL, LQ_BAD_POINTER, "workspace");
    FOR_EACH (slot, s, X, SCALE, BIAS, EXPERT_IDS, Y)
        REFUSES_PACKED(spoilt.t[s].data = memset(workspace->data, 0, workspace->size),
                       LQ_BAD_OVERLAP, "workspace");
}

static void foreign_buffers(void) {
    FOR_EACH_BACK_END (packer)
        FOR_EACH_BACK_END (user) {
            if (share_packed_buffers(packer, user)) continue;
            start_packed(packer);
            spoilt_context.isa = user;
            expect_refusal(LQ_BAD_BUFFER, "packed");
            assert_int_equal(workspace_size(&spoilt, &spoilt_context), 0);
        }
    call flat = typical_call(FLAT_QUANT, 1, 256);
    flat.prepacked = true;
    flat.packed.size = packed_size(&flat, NULL);
    flat.packed.data = scratch((int64_t)flat.packed.size);
    assert_int_equal(pack(&flat, NULL, NULL), LQ_OK);
    REFUSES_PACKED(spoilt.packed = flat.packed, LQ_BAD_BUFFER, "packed");
}

/* One back end packs differently with VNNI or I8MM, so the buffer must come from a like CPU. A test
 * has only one CPU, and so rewrites the header. */
static void buffers_from_other_cpus(void) {
    FOR_EACH_BACK_END (isa) {
        start_packed(isa);
        lq_packed_header header;
        memcpy(&header, spoilt.packed.data, sizeof header);
        header.features ^= 2;
        header.checksum = header_checksum(&header);
        memcpy(spoilt.packed.data, &header, sizeof header);
        expect_refusal(LQ_BAD_BUFFER, "extensions");
    }
}

static void expect_pack_refusal(lq_tensor w, lq_linear_pack_options options, const char *name) {
    lq_error error;
    assert_int_equal(lq_linear_packed_size(NULL, &w, NULL, NULL, NULL, &options, &error), 0);
    if (!has_word(error.message, name, strlen(name)))
        fail_msg("\"%s\" should name %s", error.message, name);
}

static void ranges_of_rows(void) {
    static const int64_t first_count_total[][3] = {
        {16, 32, 96}, {0, 40, 96}, {64, 64, 96}, {-32, 32, 96}, {32, 32, 0}};
    for (int i = 0; i < COUNT(first_count_total); i++) {
        lq_linear_pack_options options = LQ_LINEAR_PACK_DEFAULTS;
        options.first_row = first_count_total[i][0];
        options.rows = first_count_total[i][2];
        expect_pack_refusal(lq_matrix(NULL, LQ_Q4_0, first_count_total[i][1], 64), options,
                            "first_row");
    }
}

static void quantising_while_packing(void) {
    const lq_tensor floats = lq_matrix(NULL, LQ_F32, 4, 256);
    lq_linear_pack_options options = LQ_LINEAR_PACK_DEFAULTS;
    options.quantize_to = LQ_E4M3;
    expect_pack_refusal(floats, options, "quantize_to");
    options.quantize_to = LQ_INT4;
    expect_pack_refusal(lq_matrix(NULL, LQ_INT8, 4, 256), options, "w");
    expect_pack_refusal(lq_matrix(NULL, LQ_F32, 4, 255), options, "w");
    FOR_EACH (int64_t, width, 0, 96, 256) {
        options.w_col_block_size = width;
        expect_pack_refusal(floats, options, "w_col_block_size");
    }
}

static lq_linear_unpack_options range;

static void expect_unpack_refusal(const char *name) {
    const lq_tensor *t = spoilt.t;
    FOR_EACH (slot, s, W, W_SCALE, W_SHIFT, W_TENSOR_SCALE) set_all(&valid.t[s], 1);
    lq_error error;
    assert_int_not_equal(lq_linear_unpack(NULL, spoilt.packed, &t[W], &t[W_SCALE], &t[W_SHIFT],
                                          &t[W_TENSOR_SCALE], &range, &error),
                         LQ_OK);
    if (!has_word(error.message, name, strlen(name)))
        fail_msg("\"%s\" should name %s", error.message, name);
    FOR_EACH (slot, s, W, W_SCALE, W_SHIFT, W_TENSOR_SCALE)
        for (int64_t i = 0; i < count_of(&valid.t[s]); i++) assert_true(get(&valid.t[s], i) == 1);
}

#define REFUSES_UNPACKING(change, name)                                                      \
    (start_packed(LQ_ISA_AUTO), range = (lq_linear_unpack_options)LQ_LINEAR_UNPACK_DEFAULTS, \
     (void)(change), expect_unpack_refusal(name))

static void unpacking(void) {
    FOR_EACH (int64_t, first, -1, 1, INT64_MAX) {
        REFUSES_UNPACKING(range.first_expert = first, "first_expert");
        REFUSES_UNPACKING(range.first_row = first, "first_row");
    }
    REFUSES_UNPACKING(spoilt.packed.size--, "packed");
    FOR_EACH (slot, s, W, W_SCALE, W_SHIFT, W_TENSOR_SCALE) {
        const char *name = argument_name(LINEAR, s);
        lq_tensor *t = &spoilt.t[s];
        REFUSES_UNPACKING(t->type = s == W ? LQ_E2M1 : LQ_BF16, name);
        REFUSES_UNPACKING(t->shape[t->rank - 1] += 2, name);
        REFUSES_UNPACKING(t->data = NULL, name);
        REFUSES_UNPACKING(t->data = spoilt.packed.data, name);
    }
}

SUITE(TEST(expert_ids), TEST(block_sizes), TEST(tensors_that_the_types_rule_out),
      TEST(experts_outside_the_total), TEST(buffers), TEST(foreign_buffers),
      TEST(buffers_from_other_cpus), TEST(ranges_of_rows), TEST(quantising_while_packing),
      TEST(unpacking))
