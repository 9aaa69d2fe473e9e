/* The functions that compute no tensor: names, views, shapes and sizes. */
#include <ctype.h>

#include "support/suite.h"

static void type_names(void) {
    static const struct {
        lq_type type;
        const char *name, *ascend_number;
    } types[] = {{LQ_F32, "f32", "0"},      {LQ_F16, "f16", "1"},       {LQ_BF16, "bf16", "27"},
                 {LQ_F64, "f64", NULL},     {LQ_E4M3, "e4m3", "36"},    {LQ_E5M2, "e5m2", "35"},
                 {LQ_HIF8, "hif8", "34"},   {LQ_E2M1, "e2m1", "40"},    {LQ_E8M0, "e8m0", "37"},
                 {LQ_INT8, "int8", "2"},    {LQ_INT4, "int4", "29"},    {LQ_INT32, "int32", NULL},
                 {LQ_INT64, "int64", NULL}, {LQ_UINT64, "uint64", NULL}};
    for (int i = 0; i < COUNT(types); i++) {
        lq_type type = types[i].type;
        char upper[8] = "";
        for (int j = 0; types[i].name[j]; j++) upper[j] = (char)toupper(types[i].name[j]);
        assert_string_equal(lq_type_name(type), types[i].name);
        assert_int_equal(lq_type_bits(type), bits_of(type));
        assert_int_equal(lq_type_from_name(types[i].name), type);
        assert_int_equal(lq_type_from_name(upper), type);
        if (types[i].ascend_number)
            assert_int_equal(lq_type_from_name(types[i].ascend_number), type);
    }
    FOR_EACH (int, type, LQ_NO_TYPE, -1, LQ_GGUF_NVFP4 + 1) {
        assert_null(lq_type_name(type));
        assert_int_equal(lq_type_bits(type), 0);
    }
    const char *const others[] = {NULL, "", "e4m", "e4m3fn", "360", " f32"};
    for (int i = 0; i < COUNT(others); i++) assert_int_equal(lq_type_from_name(others[i]), 0);
}

static void back_end_names(void) {
    static const char *const names[] = {"auto",        "portable", "avx2-base", "avx2",
                                        "avx512-base", "avx512",   "neon-base", "neon"};
    lq_isa isa;
    for (int i = 0; i < COUNT(names); i++) {
        assert_string_equal(lq_isa_name(i), names[i]);
        assert_true(lq_isa_from_name(names[i], &isa));
        assert_int_equal(isa, i);
        if (strstr(names[i], "-base")) assert_string_equal(lq_isa_extensions(isa), "");
    }
    assert_null(lq_isa_name(COUNT(names)));
    assert_false(lq_isa_from_name("sse2", &isa));
    assert_false(lq_isa_available(COUNT(names)));
    assert_true(lq_isa_available(LQ_ISA_PORTABLE));
}

static void version(void) { assert_string_equal(lq_version(), PROJECT_VERSION); }

static void tensor_bytes(void) {
    static const struct {
        lq_type type;
        int64_t rows, cols, row_stride, bytes;
    } cases[] = {{LQ_BF16, 3, 5, 0, 30},
                 {LQ_BF16, 3, 5, 11, 32},
                 {LQ_INT4, 3, 6, 0, 9},
                 {LQ_F64, INT64_MAX, 0, 0, 0},
                 {LQ_INT4, 3, 5, 0, -1},
                 {LQ_BF16, 3, 5, 9, -1},
                 {LQ_BF16, 3, 5, -10, -1},
                 {LQ_F32, -1, 0, 0, -1},
                 {LQ_NO_TYPE, 1, 1, 0, -1},
                 {LQ_F32, INT64_MAX, 2, 0, -1},
                 {LQ_INT8, 5, 1, INT64_MAX / 2, -1}};
    for (int i = 0; i < COUNT(cases); i++) {
        lq_tensor t = lq_matrix(NULL, cases[i].type, cases[i].rows, cases[i].cols);
        t.row_stride = cases[i].row_stride;
        assert_int_equal(lq_tensor_bytes(&t), cases[i].bytes);
    }
    const int64_t shape[] = {2, 2, 2, 2, 2, 2, 2, 2, 2};
    for (int rank = 0; rank <= LQ_MAX_RANK + 1; rank++) {
        lq_tensor t = lq_view(NULL, LQ_INT8, rank, shape);
        assert_int_equal(lq_tensor_bytes(&t), rank >= 1 && rank <= LQ_MAX_RANK ? 1 << rank : -1);
    }
    lq_tensor vector = lq_vector(shape, LQ_INT64, 9);
    assert_ptr_equal(vector.data, shape);
    assert_int_equal(lq_tensor_bytes(&vector), sizeof shape);
}

static void assert_describes(const lq_tensor *view, const lq_tensor *t) {
    assert_null(view->data);
    assert_int_equal(view->type, t->type);
    assert_int_equal(view->row_stride, 0);
    assert_int_equal(view->rank, t->rank);
    assert_memory_equal(view->shape, t->shape, t->rank * sizeof *t->shape);
}

static void output_shapes(void) {
    for (int i = 0; i < 200; i++) {
        int64_t elements = i % 10 ? 500 : 0;
        lq_tensor y, scale;
        call c = random_call(BLOCK_QUANT, elements);
        const lq_tensor *groups = argument(&c, GROUPS);
        assert_false(lq_block_scale_shape(&c.t[X], groups, c.row_block, c.col_block, &scale, NULL));
        assert_describes(&scale, &c.t[Y_SCALE]);

        c = random_call(MX_QUANT, elements);
        assert_false(lq_mx_scale_shape(&c.t[X], &scale, NULL));
        assert_describes(&scale, &c.t[Y_SCALE]);

        c = random_call(NV_QUANT, elements);
        assert_false(lq_nv_scale_shape(&c.t[X], &scale, NULL));
        assert_describes(&scale, &c.t[Y_SCALE]);

        c = random_call(FLAT_QUANT, elements);
        assert_false(lq_flat_quant_shapes(&c.t[X], c.t[Y].type, &y, &scale, NULL));
        assert_describes(&y, &c.t[Y]);
        assert_describes(&scale, &c.t[Y_SCALE]);
        free_scratch();
    }
}

static void output_shapes_refuse_bad_arguments(void) {
    lq_tensor vector = TENSOR(LQ_F32, 8), matrix = TENSOR(LQ_F32, 2, 8), y, scale;
    lq_tensor odd = TENSOR(LQ_F32, 1, 3, 3);
    assert_int_equal(lq_block_scale_shape(&vector, NULL, 1, 1, &scale, NULL), LQ_BAD_SHAPE);
    assert_int_equal(lq_block_scale_shape(&matrix, NULL, -1, 1, &scale, NULL), LQ_BAD_VALUE);
    assert_int_equal(lq_block_scale_shape(&matrix, NULL, 1, 1, NULL, NULL), LQ_BAD_POINTER);
    assert_int_equal(lq_mx_scale_shape(NULL, &scale, NULL), LQ_BAD_POINTER);
    assert_int_equal(lq_mx_scale_shape(&matrix, NULL, NULL), LQ_BAD_POINTER);
    assert_int_equal(lq_nv_scale_shape(NULL, &scale, NULL), LQ_BAD_POINTER);
    assert_int_equal(lq_nv_scale_shape(&matrix, NULL, NULL), LQ_BAD_POINTER);
    assert_int_equal(lq_flat_quant_shapes(&matrix, LQ_INT4, &y, &scale, NULL), LQ_BAD_SHAPE);
    assert_int_equal(lq_flat_quant_shapes(&odd, LQ_E2M1, &y, &scale, NULL), LQ_BAD_SHAPE);
    assert_int_equal(lq_flat_quant_shapes(&odd, LQ_INT8, &y, &scale, NULL), LQ_BAD_TYPE);
}

static void buffer_sizes(void) {
    lq_context invalid = LQ_CONTEXT_DEFAULTS;
    invalid.threads = 0;
    assert_int_equal(lq_matmul_workspace_size(&invalid), 0);
    assert_int_equal(lq_flat_workspace_size(&invalid, 8, 8), 0);
    FOR_EACH (int, side, -1, LQ_FLAT_MAX_SIDE + 1) {
        assert_int_equal(lq_flat_workspace_size(NULL, side, 8) | lq_flat_packed_size(side, 8), 0);
        assert_int_equal(lq_flat_workspace_size(NULL, 8, side) | lq_flat_packed_size(8, side), 0);
    }
    FOR_EACH_BACK_END (isa)
        FOR_EACH (int, threads, 1, 16) {
            lq_context context = context_of((host){.schedule = SHUFFLED, .threads = threads}, isa);
            assert_in_range(lq_matmul_workspace_size(&context), 1, threads * (4 << 20));
            assert_in_range(lq_flat_workspace_size(&context, 256, 256), 1, threads * (4 << 20));
        }
}

static void deq_scale_word(void) { assert_int_equal(lq_amct_deq_scale(-1.5f, 16), 0x10BFC00000); }

SUITE(TEST(type_names), TEST(back_end_names), TEST(version), TEST(tensor_bytes),
      TEST(output_shapes), TEST(output_shapes_refuse_bad_arguments), TEST(buffer_sizes),
      TEST(deq_scale_word))
