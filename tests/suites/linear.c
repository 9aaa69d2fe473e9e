/* The shapes and values at which linear changes tile or path. `check` holds it to its bound, to the
 * same bytes at any thread count, and with integer products to one result on all vector back ends. */
#include <inttypes.h>

#include "support/suite.h"

static int64_t any_k(void) { return one_in(2) ? between(1, 300) : PICK(32, 64, 128, 256, 384); }

static void every_row_count(void) {
    for (int64_t m = 1; m <= 70; m += m < 18 ? 1 : by_effort(17, 3, 1)) {
        for (int64_t i = by_effort(3, 16, 200); i > 0; i--) {
            const int64_t n = between(1, 70);
            check_threaded(random_linear(m, n, any_k()));
        }
    }
}

/* Longer along each axis in turn than any panel. */
static void long_axes(void) {
    for (int64_t i = by_effort(1, 12, 200); i > 0; i--) {
        check_threaded(random_linear(by_effort(300, 1100, 1100), 9, 160));
        check_threaded(random_linear(PICK(1, 4, 30), 1100, by_effort(96, 288, 288)));
        check_threaded(random_linear(PICK(1, 4, 30), 9, by_effort(4200, 17000, 17000)));
        if (by_effort(false, i % 4 == 0, true)) check_threaded(random_linear(270, 150, 1200));
    }
}

static void rows_are_the_same_in_any_batch(void) {
    for (int64_t i = by_effort(30, 300, 5000); i > 0; i--) {
        const int64_t m = i % 30 ? PICK(2, 5, 9, 17, 40, 70) : 300, n = between(1, 50);
        const call batch = random_linear(m, n, i % 10 ? any_k() : 2100);
        FOR_EACH_BACK_END (isa) {
            invoke_plainly(&batch, isa);
            FOR_EACH (int64_t, wanted, 1, between(2, 20)) {
                const int64_t all = batch.t[X].shape[0], rows = least(wanted, all);
                const int64_t first = between(0, all - rows);
                call part = batch;
                FOR_EACH (slot, s, X, SCALE, EXPERT_IDS)
                    if (is_present(&batch.t[s])) part.t[s] = slice(&batch.t[s], first, rows);
                add_outputs(&part, batch.t[Y].type);
                invoke_plainly(&part, isa);
                const lq_tensor in_batch = slice(&batch.t[Y], first, rows);
                if (first_difference(&part.t[Y], &in_batch) >= 0)
                    FAIL_CALL(&batch, "on %s, %" PRId64 " rows from row %" PRId64 " differ alone",
                              lq_isa_name(isa), rows, first);
            }
        }
        free_scratch();
    }
}

/* With one non-zero term in a sum, its bound leaves no room for a wrongly decoded code. */
static void decodes_every_weight(void) {
    FOR_EACH (lq_type, type, QUANTISED, LQ_F16, LQ_BF16)
        FOR_EACH (int, m, 1, 4, 20) {
            const int64_t codes = least(1 << bits_of(type), by_effort(256, 2048, 1 << 16)), k = 64;
            const int64_t step = (1 << bits_of(type)) / codes | 1;
            call c = plain_call(LINEAR, type, LQ_F32, codes, k);
            c.t[X] = filled(TENSOR(PICK(FLOATS), m, k), 0.375);
            for (int64_t i = 0; i < codes; i++) put_bits(&c.t[W], i * k + below(k), i * step);
            add_outputs(&c, LQ_F32);
            check_threaded(c);
        }
}

/* Packing may keep scales in their own type, and the kernels then decode them. */
static void decodes_every_scale(void) {
    FOR_EACH (lq_type, scale_type, LQ_E8M0, LQ_E4M3, LQ_F16, LQ_BF16)
        FOR_EACH (lq_type, type, LQ_E2M1, LQ_INT4, LQ_INT8, LQ_E4M3)
            FOR_EACH (int, m, 1, 20) {
                call c = plain_call(LINEAR, type, LQ_F32, 256, 32);
                c.col_block = PICK(16, 32);
                c.t[X] = filled(TENSOR(LQ_F32, m, 32), 0x1p-6);
                set_all(&c.t[W], 1);
                c.t[W_SCALE] = new_row_scale(&c.t[W], c.col_block, scale_type);
                for (int64_t i = 0, cols = cols_of(&c.t[W_SCALE]); i < 256 * cols; i++)
                    put_bits(&c.t[W_SCALE], i, i / cols * 257);
                add_outputs(&c, LQ_F32);
                check_threaded(c);
            }
}

/* Everything else is zero, so a product that is skipped or a lane that is masked out shows. The
 * outputs that don't depend on the poison must stay zero. */
static void passes_nan_on_and_no_further(void) {
    FOR_EACH (lq_type, type, QUANTISED, LQ_F16, LQ_BF16)
        FOR_EACH (int, m, 1, 3, 20)
            FOR_EACH (slot, s, X, SCALE, W, W_SCALE, W_SHIFT, W_TENSOR_SCALE, BIAS)
                FOR_EACH (float, poison, NAN, INFINITY) {
                    call c = plain_call(LINEAR, type, LQ_F32, 19, 150);
                    lq_tensor *t = c.t;
                    c.precise = one_in(3);
                    t[X] = TENSOR(s == SCALE ? LQ_INT8 : PICK(FLOATS), m, 150);
                    if (s == SCALE) t[s] = new_row_scale(&t[X], 32, LQ_F32);
                    if (s == W_SHIFT && is_integer(type)) t[s] = tensor_like(&t[W_SCALE], LQ_F16);
                    if (s == W_TENSOR_SCALE || s == BIAS) t[s] = TENSOR(LQ_F32, 19);
                    if (!is_present(&t[s])) continue;
                    put_unsaturated(&t[s], below(count_of(&t[s])), poison);
                    add_outputs(&c, LQ_F32);
                    check_threaded(c);
                }
}

/* An output that isn't finite must not be an infinity in one place and NaN in another. */
static void infinities_are_the_same_everywhere(void) {
    /* Outputs 0 and 20 share a panel only on the widest vectors. */
    call c = plain_call(LINEAR, LQ_INT8, LQ_F32, 32, 96);
    c.col_block = 32;
    c.t[X] = filled(TENSOR(LQ_F32, 1, 96), 1);
    set_all(&c.t[W], 1);
    c.t[W_SCALE] = filled(TENSOR(LQ_F32, 32, 3), 1);
    put_unsaturated(&c.t[W_SCALE], 0, INFINITY);
    put_unsaturated(&c.t[W_SCALE], 1, -INFINITY);
    put_unsaturated(&c.t[W_SCALE], 20 * 3 + 2, NAN);
    add_outputs(&c, LQ_F32);
    check_threaded(c);

    /* One row of bf16 and nine may take different microkernels. */
    FOR_EACH (int, m, 1, 9) {
        c = plain_call(LINEAR, LQ_E5M2, LQ_F32, 1, 32);
        c.t[X] = filled(TENSOR(LQ_BF16, m, 32), 0x1p-20);
        set_all(&c.t[W_SCALE], 1);
        put_unsaturated(&c.t[W], 0, INFINITY);
        add_outputs(&c, LQ_F32);
        FOR_EACH_BACK_END (isa) {
            invoke_plainly(&c, isa);
            assert_true(get(&c.t[Y], 0) == INFINITY);
        }
    }
}

/* Only one element of a block meets a non-zero weight, so nothing averages its rounding out. */
static void precise_keeps_15_bits(void) {
    FOR_EACH (lq_type, type, LQ_INT4, LQ_INT8, LQ_E2M1)
        FOR_EACH (int, m, 1, 4, 200) {
            call c = plain_call(LINEAR, type, LQ_F32, 32, 32);
            c.precise = true;
            c.t[X] = TENSOR(LQ_F32, m, 32);
            fill_ordinary(&c.t[X], (int)between(-60, 60));
            for (int i = 0; i < 32; i++) put(&c.t[W], i * 33L, 3);
            add_outputs(&c, LQ_F32);
            check_threaded(c);
        }
}

/* More experts and ids than a table on the stack would hold. */
static void many_experts(void) {
    FOR_EACH (lq_type, type, LQ_E2M1, LQ_E4M3)
        FOR_EACH (int, m, 1, (int)by_effort(100, 700, 700)) {
            const int64_t experts = 1100, chosen = m == 1 ? 300 : 8;
            call c = new_call(LINEAR);
            c.t[X] = TENSOR(LQ_BF16, m, 32);
            c.t[W] = TENSOR(type, experts, 3, 32);
            c.t[W_SCALE] = TENSOR(LQ_F32, experts, 3, 1);
            FOR_EACH (slot, s, X, W, W_SCALE) fill_ordinary(&c.t[s], 0);
            c.t[EXPERT_IDS] = TENSOR(LQ_INT32, m, chosen);
            for (int64_t i = 0; i < m * chosen; i++)
                put_bits(&c.t[EXPERT_IDS], i, one_in(3) ? 7 : between(-1, experts - 1));
            add_outputs(&c, LQ_F32);
            check_threaded(c);
        }
}

/* linear takes FlatQuant's codes as one row for each token. It must give the same result with the
 * scales in FlatQuant's own shape as with a copy in the usual one. */
static void takes_flat_quants_outputs(void) {
    for (int64_t i = by_effort(6, 40, 400); i > 0; i--) {
        const int64_t tokens = PICK(1, 3, 20), m = between(1, 12), n = 2 * between(1, 12);
        call flat = random_flat(FLAT_QUANT, tokens, m, n);
        fill_ordinary(&flat.t[X], 0);
        compute_reference(&flat);
        call c = plain_call(LINEAR, PICK(LQ_INT4, LQ_E2M1), LQ_F32, 11, m * n);
        fill_ordinary(&c.t[W], 0);
        c.t[X] = lq_matrix(flat.t[Y].data, flat.t[Y].type, tokens, m * n);
        c.a_col_block = c.t[X].type == LQ_INT4 ? 0 : 32;
        const lq_tensor *given = &flat.t[Y_SCALE];
        c.t[SCALE] = new_row_scale(&c.t[X], c.a_col_block, given->type);
        for (int64_t j = 0, cols = cols_of(&c.t[SCALE]); j < tokens * cols; j++)
            put_bits(&c.t[SCALE], j,
                     get_bits(given, j / cols * count_of(given) / tokens + j % cols));
        add_outputs(&c, LQ_F32);
        FOR_EACH_BACK_END (isa) {
            check(&c, (conditions){.only_on = isa});
            call direct = c;
            direct.t[SCALE] = *given;
            add_outputs(&direct, LQ_F32);
            invoke_plainly(&direct, isa);
            assert_int_equal(first_difference(&direct.t[Y], &c.t[Y]), -1);
        }
        free_scratch();
    }
}

static void workspace_serves_fewer_rows(void) {
    for (int64_t i = by_effort(10, 100, 1000); i > 0; i--) {
        const int64_t m = PICK(5, 40, 300), n = between(1, 20);
        const call c = random_linear(m, n, any_k());
        FOR_EACH_BACK_END (isa) {
            const lq_context context = context_of((host){SHUFFLED, (int)i % 4, USUAL_MODE}, isa);
            const size_t size = workspace_size(&c, &context);
            FOR_EACH (int64_t, rows, 1, 2, 4, below(m)) {
                call fewer = c;
                FOR_EACH (slot, s, X, EXPERT_IDS) {
                    fewer.t[s].shape[0] = least(rows, c.t[s].shape[0]);
                    fewer.t[s].data = NULL;
                }
                assert_in_range(workspace_size(&fewer, &context), 1, size);
            }
        }
        free_scratch();
    }
}

SUITE(TEST(every_row_count), TEST(long_axes), TEST(rows_are_the_same_in_any_batch),
      TEST(decodes_every_weight), TEST(decodes_every_scale), TEST(passes_nan_on_and_no_further),
      TEST(infinities_are_the_same_everywhere), TEST(precise_keeps_15_bits), TEST(many_experts),
      TEST(takes_flat_quants_outputs), TEST(workspace_serves_fewer_rows))
