/* A program that was compiled against version 0.1.1 must run on this library. The layouts and
 * numbers here are copies from that version's header: never update them. */

#include "support/suite.h"

typedef struct {
    void *data;
    int type;
    int32_t rank;
    int64_t shape[8];
    int64_t row_stride;
} old_tensor;

typedef struct {
    size_t struct_size;
    int isa;
    int32_t threads;
    lq_parallel_for *parallel_for;
    void *pool;
} old_context;

typedef struct {
    size_t struct_size;
    int round_mode;
    bool saturate;
} old_cast;

typedef struct {
    size_t struct_size;
    int64_t row_block, col_block;
    int group_list_type, round_mode;
    float min_scale, dst_type_max, scale_floor;
    bool pow2_scale;
} old_block_quant;

typedef struct {
    size_t struct_size;
    int64_t row_block, col_block;
    int group_list_type;
} old_block_dequant;

typedef struct {
    size_t struct_size;
    float dst_type_max;
} old_mx_quant;

typedef struct {
    size_t struct_size;
    int round_mode;
} old_grouped_quant_max;

typedef struct {
    size_t struct_size;
    bool sqrt_mode;
} old_anti_quant;

typedef struct {
    size_t struct_size;
    int round_mode;
    bool sqrt_mode;
} old_quant;

typedef struct {
    size_t struct_size;
    int simulated_type;
    int32_t quant_bits;
} old_amct_quant;

typedef struct {
    size_t struct_size;
    int simulated_type;
} old_amct_weight_quant;

typedef struct {
    size_t struct_size;
    int64_t ksize[2];
    int data_format;
} old_amct_dequant;

typedef struct {
    size_t struct_size;
    float clip_ratio, dst_type_max;
    bool p1_transposed;
} old_flat;

typedef struct {
    size_t struct_size;
    int64_t a_col_block, row_block, col_block;
} old_matmul;

/* A struct with dirty padding, which ends where a guard page begins. It lasts until the next. */
static void *new_struct(size_t size) {
    enum { PAGE = 1 << 16 };
    static uint8_t *pages;
    if (!pages) {
        pages = map_pages(2L * PAGE);
        allow_access(pages, PAGE, true);
    }
    uint8_t *start = memset(pages + PAGE - size, (int)PICK(0x01, 0x7F, 0xFF), size);
    return memcpy(start, &size, sizeof size);
}

/* The call's attributes, as 0.1.1 laid them out. Setting fields one by one keeps the padding. */
static const void *old_options(const call *c) {
#define START(type) type *o = new_struct(sizeof *o)
#define COPY(field) (o->field = c->field)
    switch (c->op) {
    case CAST: {
        START(old_cast);
        return COPY(round_mode), COPY(saturate), o;
    }
    case BLOCK_QUANT: {
        START(old_block_quant);
        COPY(row_block), COPY(col_block), COPY(group_list_type), COPY(round_mode);
        return COPY(min_scale), COPY(dst_type_max), COPY(scale_floor), COPY(pow2_scale), o;
    }
    case BLOCK_DEQUANT: {
        START(old_block_dequant);
        return COPY(row_block), COPY(col_block), COPY(group_list_type), o;
    }
    case MX_QUANT: {
        START(old_mx_quant);
        return COPY(dst_type_max), o;
    }
    case GROUPED_QUANT_MAX: {
        START(old_grouped_quant_max);
        return COPY(round_mode), o;
    }
    case ANTI_QUANT: {
        START(old_anti_quant);
        return COPY(sqrt_mode), o;
    }
    case QUANT: {
        START(old_quant);
        return COPY(round_mode), COPY(sqrt_mode), o;
    }
    case AMCT_QUANT: {
        START(old_amct_quant);
        return COPY(simulated_type), COPY(quant_bits), o;
    }
    case AMCT_WEIGHT_QUANT: {
        START(old_amct_weight_quant);
        return COPY(simulated_type), o;
    }
    case AMCT_DEQUANT: {
        START(old_amct_dequant);
        return COPY(ksize[0]), COPY(ksize[1]), COPY(data_format), o;
    }
    case FLAT_QUANT:
    case FLAT_TRANSFORM: {
        START(old_flat);
        return COPY(clip_ratio), COPY(dst_type_max), COPY(p1_transposed), o;
    }
    case MATMUL: {
        START(old_matmul);
        return COPY(a_col_block), COPY(row_block), COPY(col_block), o;
    }
    default: return NULL;
    }
}

static void old_options_structs(void) {
    for (operator_id op = 0; op <= MATMUL; op++) {
        for (int64_t i = by_effort(8, 40, 400); i > 0; i--) {
            call c = frozen_call(op, 600);
            c.own_options = old_options(&c);
            check(&c, PLAINLY);
            free_scratch();
        }
    }
}

static void run_in_order(void *pool, int64_t count, lq_task *task, void *job) {
    (void)pool;
    for (int64_t i = 0; i < count; i++) task(job, i);
}

static void old_context_struct(operator_id op) {
    FOR_EACH_BACK_END (isa) {
        old_context *old = new_struct(sizeof *old);
        old->isa = isa;
        old->threads = 2;
        old->parallel_for = run_in_order;
        const lq_context *context = (void *)old;
        lq_isa in_use;
        assert_int_equal(lq_isa_in_use(context, &in_use, NULL), LQ_OK);
        assert_int_equal(in_use, isa);

        call c = random_call(op, 3000);
        invoke_plainly(&c, isa);
        const lq_context today = context_of((host){SHUFFLED, 2, USUAL_MODE}, isa);
        call staged = stage(&c, &c, (layout){0}, &today);
        assert_int_equal(invoke(&staged, context, NULL), LQ_OK);
        for (slot s = Y; s < SLOTS; s++) assert_true(staged_holds(&staged, s, &c.t[s]));
    }
}

#define SAME_PLACE(field) assert_int_equal(offsetof(lq_tensor, field), offsetof(old_tensor, field))

static void structs_that_cannot_grow(void) {
    assert_int_equal(sizeof(lq_tensor), sizeof(old_tensor));
    SAME_PLACE(data);
    SAME_PLACE(type);
    SAME_PLACE(rank);
    SAME_PLACE(shape);
    SAME_PLACE(row_stride);
    assert_int_equal(sizeof(lq_error), 256);
    assert_int_equal(sizeof(lq_buffer), 2 * sizeof(void *));
    assert_int_equal(offsetof(lq_buffer, size), sizeof(void *));
}

#define COUNT_FROM_ZERO(...)                                                    \
    do {                                                                        \
        int expected = 0;                                                       \
        FOR_EACH (int, value, __VA_ARGS__) assert_int_equal(value, expected++); \
    } while (0)

static void enum_values(void) {
    COUNT_FROM_ZERO(LQ_OK, LQ_BAD_POINTER, LQ_BAD_TYPE, LQ_BAD_SHAPE, LQ_BAD_VALUE,
                    LQ_BAD_GROUP_LIST, LQ_BAD_BUFFER, LQ_BAD_OVERLAP, LQ_BAD_ISA);
    COUNT_FROM_ZERO(LQ_NO_TYPE, LQ_F32, LQ_F16, LQ_BF16, LQ_F64, LQ_E4M3, LQ_E5M2, LQ_HIF8, LQ_E2M1,
                    LQ_E8M0, LQ_INT8, LQ_INT4, LQ_INT32, LQ_INT64, LQ_UINT64);
    COUNT_FROM_ZERO(LQ_ISA_AUTO, LQ_ISA_PORTABLE, LQ_ISA_AVX2_BASE, LQ_ISA_AVX2, LQ_ISA_AVX512_BASE,
                    LQ_ISA_AVX512, LQ_ISA_NEON_BASE, LQ_ISA_NEON);
    COUNT_FROM_ZERO(LQ_ROUND_DEFAULT, LQ_ROUND_RINT, LQ_ROUND_ROUND, LQ_ROUND_HYBRID);
    COUNT_FROM_ZERO(LQ_GROUP_ENDS, LQ_GROUP_COUNTS);
    COUNT_FROM_ZERO(LQ_NHWC, LQ_NCHW);
}

SUITE(TEST(old_options_structs), TEST_EACH_OPERATOR(old_context_struct),
      TEST(structs_that_cannot_grow), TEST(enum_values))
