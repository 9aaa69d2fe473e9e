/* What holds for every operator, tried on random calls. */
#include "support/suite.h"

enum { SMALL = 3000, SEVERAL_TASKS = 400000 };

static void check_random(operator_id op, int64_t elements, conditions how) {
    call c = random_call(op, elements);
    check(&c, how);
    free_scratch();
}

/* The products take far longer for each element. */
static int64_t repeats(operator_id op, int64_t count) {
    return ceil_div(by_effort(count, 8 * count, 100 * count),
                    is_product(op) || op == ATTENTION || op == FEEDBACK_QUANT ? 4 : 1);
}

static layout any_layout(void) {
    layout l = {.after_guard = one_in(2)};
    l.shifted = below(ALL_SLOTS + 1);
    l.shift = (int)PICK(1, 2, 3, 4, 8, 17, 32);
    l.gapped = one_in(2) ? below(ALL_SLOTS + 1) : 0;
    l.gap = PICK(0, 1, 2, 6, 64, 1000);
    return l;
}

static void any_attributes(operator_id op) {
    for (int64_t i = repeats(op, 60); i > 0; i--) check_random(op, i % 8 ? SMALL : 20000, PLAINLY);
}

static void ragged_rows_beside_guard_pages(operator_id op) {
    for (int64_t cols = 1; cols <= 270; cols++) {
        for (int64_t i = by_effort(1, 4, 40); i > 0; i--) {
            call c = random_call_of(op, between(1, 3), cols);
            check(&c, (conditions){.layout.after_guard = (cols + i) % 4 == 0});
        }
        free_scratch();
    }
}

static void odd_addresses(operator_id op) {
    for (int64_t i = repeats(op, 16); i > 0; i--)
        check_random(op, SMALL,
                     (conditions){.layout = {.shifted = ALL_SLOTS, .shift = i % 64 | 1}});
}

static void row_strides(operator_id op) {
    for (int64_t i = repeats(op, 40); i > 0; i--) {
        layout l = any_layout();
        l.gapped = i % 2 ? ALL_SLOTS : below(ALL_SLOTS);
        check_random(op, SMALL, (conditions){.layout = l});
    }
}

static void empty_tensors(operator_id op) {
    for (int i = 0; i < 60; i++)
        check_random(op, 0,
                     (conditions){.layout = any_layout(), .host = {SHUFFLED, 3, USUAL_MODE}});
}

/* A loop over the rows would never end. */
static void endless_empty_rows(operator_id op) {
    call c = typical_call(op, is_product(op) ? 0 : (int64_t)1 << 60, is_product(op) ? 16 : 0);
    if (op == NV_QUANT) SET(&c.t[Y_TENSOR_SCALE], 0x1p-117);
    if (has_weights(op)) {
        c = typical_call(op, 0, 0);
        c.t[X].shape[0] = c.t[Y].shape[0] = (int64_t)1 << 60;
    }
    if (op == ATTENTION) {
        c.t[X] = c.t[Y] = TENSOR(LQ_F32, (int64_t)1 << 60, 0, 16);
        c.t[KEYS] = c.t[VALUES] = c.t[X];
    }
    check_outputs(&c, &c, (conditions){.host = {SHUFFLED, 3, USUAL_MODE}});
}

static void shuffled_tasks(operator_id op) {
    for (int64_t i = repeats(op, 1); i > 0; i--) {
        conditions how = {.layout = any_layout(), .host.schedule = SHUFFLED};
        how.host.threads = (int)PICK(2, 3, 7, MOST_THREADS);
        check_random(op, SEVERAL_TASKS, how);
    }
}

static void threads_with_small_stacks(operator_id op) {
    for (int64_t i = repeats(op, 16); i > 0; i--) {
        conditions how = {.layout = any_layout(), .host = {THREADED, 3, USUAL_MODE}};
        check_random(op, i % 32 == 1 ? SEVERAL_TASKS : SMALL, how);
    }
}

static void callers_floating_point_mode(operator_id op) {
    for (fp_mode mode = FLUSH_TO_ZERO; mode < FP_MODES; mode++)
        for (int64_t i = repeats(op, 16); i > 0; i--)
            check_random(op, 600, (conditions){.host.mode = mode});
}

/* The call is large enough to be split into tasks, and has inexact results and subnormal inputs. */
static void worker_threads_floating_point_mode(operator_id op) {
    call c = typical_call(op, has_weights(op) ? 4000 : op == FEEDBACK_QUANT ? 40 : 1100, 128);
    for (slot s = 0; s < Y; s++)
        if (is_present(&c.t[s]) && bits_of(c.t[s].type) < 64) fill_ordinary(&c.t[s], 0);
    for (int64_t i = 0; i < count_of(&c.t[X]); i++)
        if (i / 128 % 5 == 1) put_bits(&c.t[X], i, get_bits(&c.t[X], i) & 0x807F);
    c.scale = 1.1f;
    for (fp_mode mode = FLUSH_TO_ZERO; mode < FP_MODES; mode++)
        if (by_effort(mode == EVERYTHING, true, true))
            check(&c, (conditions){.host = {THREADED, 2, mode}, .least_tasks = 2});
}

/* Arguments are checked in the caller's mode, where a comparison can take a subnormal for zero. */
static void subnormal_attributes_with_flush_to_zero(void) {
    const conditions flushing = {.host.mode = FLUSH_TO_ZERO};
    call block = plain_call(BLOCK_QUANT, LQ_F32, LQ_HIF8, 2, 128);
    call flat = typical_call(FLAT_QUANT, 2, 16);
    call nv = typical_call(NV_QUANT, 2, 32), decode = typical_call(BLOCK_DEQUANT, 2, 32);
    fill_ordinary(&nv.t[X], -120);
    fill_ordinary(&decode.t[X], 0);
    nv.tensor_scale = -1e-38f;
    assert_int_equal(invoke_from(flushing.host, LQ_ISA_AUTO, &nv).status, LQ_BAD_VALUE);
    nv.tensor_scale = decode.tensor_scale = 1e-38f;
    check(&nv, flushing);
    check(&decode, flushing);

    fill_ordinary(&block.t[X], -126);
    fill_ordinary(&flat.t[X], 0);
    float *attributes[] = {&block.dst_type_max, &block.scale_floor, &block.min_scale,
                           &flat.clip_ratio};
    for (int i = 0; i < COUNT(attributes); i++) {
        const call *c = attributes[i] == &flat.clip_ratio ? &flat : &block;
        *attributes[i] = -1e-38f;
        assert_int_equal(invoke_from(flushing.host, LQ_ISA_AUTO, c).status, LQ_BAD_VALUE);
        *attributes[i] = 1e-38f;
        check(c, flushing);
        *attributes[i] = 0;
    }
}

SUITE(TEST_EACH_OPERATOR(any_attributes), TEST_EACH_OPERATOR(ragged_rows_beside_guard_pages),
      TEST_EACH_OPERATOR(odd_addresses), TEST_EACH_OPERATOR(row_strides),
      TEST_EACH_OPERATOR(empty_tensors), TEST_EACH_OPERATOR(endless_empty_rows),
      TEST_EACH_OPERATOR(shuffled_tasks), TEST_EACH_OPERATOR(threads_with_small_stacks),
      TEST_EACH_OPERATOR(callers_floating_point_mode),
      TEST_EACH_OPERATOR(worker_threads_floating_point_mode),
      TEST(subnormal_attributes_with_flush_to_zero))
