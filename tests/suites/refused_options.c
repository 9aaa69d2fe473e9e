/* What particular operators must refuse: bad attributes, group lists, combinations and buffers. */
#include "support/spoil.h"
#include "support/suite.h"

static void group_lists(void) {
    FOR_EACH (operator_id, op, BLOCK_QUANT, BLOCK_DEQUANT, GROUPED_QUANT_MAX, MATMUL) {
        lq_tensor *list = &spoilt.t[GROUPS];
        REFUSES(op, SET(list, -1), LQ_BAD_GROUP_LIST, "group_list -1");
        REFUSES(op, SET(list, 3), LQ_BAD_GROUP_LIST, "group_list");
        REFUSES(op, SET(list, 2, 2, 5), LQ_BAD_GROUP_LIST, "group_list");
        REFUSES(op, SET(list, 2, 2, 11), LQ_BAD_GROUP_LIST, "group_list");
        REFUSES(op, SET(list, 2, 2 + 0x1p32), LQ_BAD_GROUP_LIST, "group_list");
        REFUSES(op, (SET(list, (double)spoilt.t[X].shape[0]), list->shape[0] = 1), LQ_BAD_SHAPE,
                "group_list");
        if (op != BLOCK_QUANT && op != BLOCK_DEQUANT) continue;
        REFUSES(op, spoilt.group_list_type = 2, LQ_BAD_VALUE, "group_list_type 2");
        static const double counts[][3] = {{2, 2, 6}, {2, 2, 1}, {7, -1, 0}, {0x1p62, 0x1p62, 6}};
        for (int i = 0; i < COUNT(counts); i++)
            REFUSES(op, (spoilt.group_list_type = LQ_GROUP_COUNTS, set_values(list, 3, counts[i])),
                    LQ_BAD_GROUP_LIST, "group_list");
    }
}

static void round_modes(void) {
    FOR_EACH (operator_id, op, CAST, BLOCK_QUANT, GROUPED_QUANT_MAX, QUANT) {
        FOR_EACH (int, mode, LQ_ROUND_ROUND, LQ_ROUND_HYBRID, -1, LQ_ROUND_HYBRID + 1)
            REFUSES(op, spoilt.round_mode = mode, LQ_BAD_VALUE, "round_mode");
        REFUSES(op, (spoilt.t[Y].type = LQ_HIF8, spoilt.round_mode = LQ_ROUND_RINT), LQ_BAD_VALUE,
                "round_mode");
    }
}

static void real_attributes(void) {
    FOR_EACH (float, bad, NAN, INFINITY, -INFINITY, -1, -1e-40f) {
        REFUSES(BLOCK_QUANT, spoilt.min_scale = bad, LQ_BAD_VALUE, "min_scale");
        REFUSES(BLOCK_QUANT, spoilt.scale_floor = bad, LQ_BAD_VALUE, "scale_floor");
        FOR_EACH (operator_id, op, BLOCK_QUANT, MX_QUANT, FLAT_QUANT)
            REFUSES(op, spoilt.dst_type_max = bad, LQ_BAD_VALUE, "dst_type_max");
        REFUSES(FLAT_QUANT, spoilt.clip_ratio = bad, LQ_BAD_VALUE, "clip_ratio");
        if (isfinite(bad)) continue;
        REFUSES(GROUPED_QUANT_MAX, put(&spoilt.t[SCALE], 1, bad), LQ_BAD_VALUE, "scale");
        FOR_EACH (operator_id, op, AMCT_QUANT, AMCT_ANTI_QUANT) {
            REFUSES(op, spoilt.scale = bad, LQ_BAD_VALUE, "scale");
            REFUSES(op, spoilt.offset = bad, LQ_BAD_VALUE, "offset");
        }
    }
    REFUSES(BLOCK_QUANT, spoilt.dst_type_max = 32769, LQ_BAD_VALUE, "dst_type_max 32769");
    FOR_EACH (float, bad, 1e-40f, 5.99f, 12.01f)
        FOR_EACH (operator_id, op, MX_QUANT, FLAT_QUANT)
            REFUSES(op, spoilt.dst_type_max = bad, LQ_BAD_VALUE, "dst_type_max");
    REFUSES(MX_QUANT, (spoilt.t[Y].type = LQ_E4M3, spoilt.dst_type_max = 6), LQ_BAD_VALUE,
            "dst_type_max 6");
    FOR_EACH (float, bad, 0, 1.01f)
        REFUSES(FLAT_QUANT, spoilt.clip_ratio = bad, LQ_BAD_VALUE, "clip_ratio");
}

static void block_sizes(void) {
    FOR_EACH (operator_id, op, BLOCK_QUANT, BLOCK_DEQUANT) {
        REFUSES(op, spoilt.row_block = -1, LQ_BAD_VALUE, "row_block_size -1");
        REFUSES(op, spoilt.col_block = INT64_MIN, LQ_BAD_VALUE, "col_block_size");
        REFUSES(op, spoilt.col_block = 64, LQ_BAD_SHAPE, "scale");
    }
    REFUSES(BLOCK_QUANT, (spoilt.t[Y].type = LQ_INT4, spoilt.col_block = 129), LQ_BAD_VALUE,
            "col_block_size 129");
    FOR_EACH (lq_type, type, LQ_INT4, LQ_E2M1) {
        REFUSES(BLOCK_DEQUANT, (spoilt.t[X].type = type, spoilt.col_block = 129), LQ_BAD_VALUE,
                "col_block_size 129");
        REFUSES(MATMUL, (spoilt.t[W].type = type, spoilt.col_block = 129), LQ_BAD_VALUE,
                "w_col_block_size 129");
    }
    REFUSES(MATMUL, spoilt.row_block = -1, LQ_BAD_VALUE, "w_row_block_size -1");
    REFUSES(MATMUL, spoilt.col_block = -1, LQ_BAD_VALUE, "w_col_block_size -1");
    REFUSES(MATMUL, spoilt.a_col_block = -1, LQ_BAD_VALUE, "a_col_block_size -1");
    REFUSES(MATMUL, spoilt.a_col_block = 32, LQ_BAD_SHAPE, "a_scale");
}

static void shapes_of_x(void) {
    FOR_EACH (operator_id, op, CAST, BLOCK_QUANT, MX_QUANT, NV_QUANT, QUANT) {
        start_from(
            plain_call(op, LQ_F32, op == MX_QUANT || op == NV_QUANT ? LQ_E2M1 : LQ_INT4, 2, 6));
        spoilt.t[X].shape[1] = spoilt.t[Y].shape[1] = 5;
        expect_refusal(LQ_BAD_SHAPE, "even");
    }
    FOR_EACH (operator_id, op, BLOCK_QUANT, BLOCK_DEQUANT, GROUPED_QUANT_MAX, MATMUL)
        REFUSES(op, spoilt.t[X].rank = spoilt.t[Y].rank = 1, LQ_BAD_SHAPE, argument_name(op, X));
    /* FlatQuant's M is too large, or its int4 rows have an odd length. */
    lq_tensor *t = spoilt.t;
    FOR_EACH (int, m, 3, LQ_FLAT_MAX_SIDE + 2) {
        start_from(full_call(FLAT_QUANT));
        t[X].shape[1] = t[Y].shape[1] = t[P1].shape[0] = t[P1].shape[1] = m;
        if (m == 3) t[X].shape[2] = t[Y].shape[2] = t[P2].shape[0] = t[P2].shape[1] = m;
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
            start_from(model);
            expect_refusal(LQ_BAD_SHAPE, argument_name(op, s));
        }
    }
}

static void combinations(void) {
    FOR_EACH (lq_type, fp8, LQ_E4M3, LQ_E5M2, LQ_HIF8) {
        REFUSES(ANTI_QUANT, (spoilt.t[X].type = fp8, spoilt.sqrt_mode = true), LQ_BAD_VALUE,
                "sqrt_mode");
        REFUSES(ANTI_QUANT,
                (spoilt.t[X].type = fp8, spoilt.t[SCALE].type = spoilt.t[OFFSET].type = LQ_BF16),
                LQ_BAD_TYPE, "scale");
    }
    FOR_EACH (operator_id, op, AMCT_QUANT, AMCT_ANTI_QUANT, AMCT_DEQUANT)
        REFUSES(op, spoilt.t[X].type = spoilt.t[Y].type = LQ_BF16, LQ_BAD_TYPE, "x bf16");
    REFUSES(MATMUL, spoilt.t[GROUPS] = (lq_tensor){0}, LQ_BAD_SHAPE, "w");
}

static void amct_attributes(void) {
    FOR_EACH (int, bits, 1, 17)
        REFUSES(AMCT_QUANT, spoilt.quant_bits = bits, LQ_BAD_VALUE, "quant_bits");
    FOR_EACH (operator_id, op, AMCT_QUANT, AMCT_WEIGHT_QUANT)
        REFUSES(op, spoilt.simulated_type = LQ_E4M3, LQ_BAD_TYPE, "dst_type e4m3");
    FOR_EACH (int, axis, 0, 1)
        FOR_EACH (int, size, 0, -1)
            REFUSES(AMCT_DEQUANT, spoilt.ksize[axis] = size, LQ_BAD_VALUE, "ksize");
    REFUSES(AMCT_DEQUANT, spoilt.data_format = 2, LQ_BAD_VALUE, "data_format");
    REFUSES(AMCT_DEQUANT, put_bits(&spoilt.t[SCALE], 255, lq_amct_deq_scale(1, 17)), LQ_BAD_VALUE,
            "deq_scale 17");
    REFUSES(AMCT_DEQUANT, (spoilt.data_format = LQ_NCHW, spoilt.t[X].rank = spoilt.t[Y].rank = 1),
            LQ_BAD_SHAPE, "x");
}

static void workspaces(void) {
    FOR_EACH (operator_id, op, FLAT_QUANT, FLAT_TRANSFORM, MATMUL, ATTENTION) {
        REFUSES(op, spoilt.workspace.size--, LQ_BAD_BUFFER, "workspace");
        REFUSES(op, spoilt.workspace.data = NULL, LQ_BAD_POINTER, "workspace");
        REFUSES(op,
                spoilt_context =
                    context_of((host){.schedule = SHUFFLED, .threads = 4}, LQ_ISA_AUTO),
                LQ_BAD_BUFFER, "workspace");
        FOR_EACH_TENSOR (s, op) {
            spoilt.t[s].data = memcpy((char *)spoilt.workspace.data + 99, spoilt.t[s].data,
                                      lq_tensor_bytes(&spoilt.t[s]));
            expect_refusal(LQ_BAD_OVERLAP, "workspace");
        }
    }
}

static void start_packed(operator_id op, lq_isa packer) {
    call model = full_call(op);
    model.prepacked = true;
    start_from(model);
    lq_context packing = plain_context(packer);
    assert_int_equal(
        lq_flat_pack(&packing, &spoilt.t[P1], &spoilt.t[P2], spoilt.packed, NULL, NULL), LQ_OK);
}

/* The call packs the factors again, unless `ready`. */
#define REFUSES_PACKED(op, ready, change, status, words)                             \
    (start_packed(op, LQ_ISA_AUTO), spoilt.already_packed = (ready), (void)(change), \
     expect_refusal(status, words))

static void packed_factors(void) {
    lq_buffer *packed = &spoilt.packed;
    lq_tensor *t = spoilt.t;
    FOR_EACH (operator_id, op, FLAT_QUANT, FLAT_TRANSFORM) {
        FOR_EACH (bool, ready, true, false) {
            REFUSES_PACKED(op, ready, packed->size--, LQ_BAD_BUFFER, "packed");
            REFUSES_PACKED(op, ready, packed->size = 3, LQ_BAD_BUFFER, "packed");
            REFUSES_PACKED(op, ready, packed->data = NULL, LQ_BAD_POINTER, "packed");
            REFUSES_PACKED(op, ready, t[Y].data = packed->data, LQ_BAD_OVERLAP, "packed y");
            REFUSES_PACKED(op, ready, t[X].shape[1] = t[Y].shape[1] = 2, LQ_BAD_SHAPE, "x");
        }
        REFUSES_PACKED(op, false, t[P1].shape[0] = 2, LQ_BAD_SHAPE, "kronecker_p1");
        REFUSES_PACKED(op, false, t[P1].data = packed->data, LQ_BAD_OVERLAP, "packed");
        REFUSES_PACKED(op, true, memset(packed->data, 0, packed->size), LQ_BAD_BUFFER, "packed");
        FOR_EACH_BACK_END (packer)
            FOR_EACH_BACK_END (user) {
                if (share_packed_buffers(packer, user)) continue;
                start_packed(op, packer);
                spoilt.already_packed = true;
                spoilt_context.isa = user;
                expect_refusal(LQ_BAD_BUFFER, "packed");
            }
    }
}

static void tensor_scales(void) {
    FOR_EACH (operator_id, op, NV_QUANT, BLOCK_DEQUANT)
        FOR_EACH (float, bad, NAN, INFINITY, -INFINITY)
            REFUSES(op, spoilt.tensor_scale = bad, LQ_BAD_VALUE, "tensor_scale");
    REFUSES(NV_QUANT, spoilt.tensor_scale = -1, LQ_BAD_VALUE, "tensor_scale -1");
}

static void start_search(operator_id op) {
    call model = plain_call(op, LQ_BF16, op == BLOCK_QUANT ? LQ_INT4 : LQ_E2M1, 6, 256);
    model.search = true;
    model.t[IMPORTANCE] = filled(TENSOR(LQ_F32, 256), 1);
    start_from(model);
}

#define REFUSES_SEARCH(op, change, status, words) \
    (start_search(op), (void)(change), expect_refusal(status, words))

static void searches(void) {
    FOR_EACH (operator_id, op, BLOCK_QUANT, MX_QUANT, NV_QUANT) {
        lq_tensor *importance = &spoilt.t[IMPORTANCE];
        FOR_EACH (float, bad, NAN, INFINITY, -1, -1e-40f)
            FOR_EACH (int, i, 0, 255)
                REFUSES_SEARCH(op, put(importance, i, bad), LQ_BAD_VALUE, "importance");
        REFUSES_SEARCH(op, spoilt.search = false, LQ_BAD_VALUE, "importance search");
        REFUSES_SEARCH(op, importance->shape[0] = 254, LQ_BAD_SHAPE, "importance");
        REFUSES_SEARCH(op, importance->type = LQ_BF16, LQ_BAD_TYPE, "importance");
        REFUSES_SEARCH(op, importance->data = NULL, LQ_BAD_POINTER, "importance");
        REFUSES_SEARCH(op, spoilt.t[Y].data = importance->data, LQ_BAD_OVERLAP, "importance y");
    }
    FOR_EACH (lq_type, type, LQ_INT8, LQ_E4M3, LQ_E5M2, LQ_HIF8)
        REFUSES(BLOCK_QUANT, (spoilt.t[Y].type = type, spoilt.search = true), LQ_BAD_VALUE,
                "search");
    FOR_EACH (lq_type, type, LQ_E4M3, LQ_E5M2)
        REFUSES_SEARCH(MX_QUANT, spoilt.t[Y].type = type, LQ_BAD_VALUE, "search");
    REFUSES_SEARCH(BLOCK_QUANT, (spoilt.row_block = 2, spoilt.t[Y_SCALE].shape[0] = 3),
                   LQ_BAD_VALUE, "search");
}

SUITE(TEST(group_lists), TEST(round_modes), TEST(real_attributes), TEST(block_sizes),
      TEST(shapes_of_x), TEST(shapes_of_given_scales), TEST(combinations), TEST(amct_attributes),
      TEST(workspaces), TEST(packed_factors), TEST(tensor_scales), TEST(searches))
