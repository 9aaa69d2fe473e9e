/* The shapes at which FlatQuant and matmul change tile or path. `check` holds FlatQuant to the
 * bytes of a scalar fmaf loop on AVX2, AVX-512 and NEON, and the other sums to their bounds. */
#include "support/suite.h"

static void check_threaded(call c) {
    int threads = (int)between(1, 5);
    check(&c, (conditions){.host = {one_in(3) ? THREADED : SHUFFLED, threads, USUAL_MODE}});
    free_scratch();
}

static operator_id either_flat(void) { return PICK(FLAT_QUANT, FLAT_TRANSFORM); }

static void flat_every_side(void) {
    for (int64_t side = 1; side <= LQ_FLAT_MAX_SIDE; side += side < 20 ? 1 : by_effort(13, 1, 1)) {
        int64_t other = between(1, 14);
        check_threaded(random_flat(either_flat(), 2, side, other));
        check_threaded(random_flat(either_flat(), 2, other, side));
    }
}

static void flat_model_shapes(void) {
    static const int shapes[][2] = {{64, 64},   {64, 80},   {86, 128}, {112, 128},
                                    {128, 224}, {255, 255}, {256, 256}};
    for (int i = 0; i < by_effort(3, COUNT(shapes), COUNT(shapes)); i++)
        FOR_EACH (operator_id, op, FLAT_QUANT, FLAT_TRANSFORM)
            check_threaded(random_flat(op, by_effort(1, 2, 9), shapes[i][0], shapes[i][1]));
}

/* A token's int4 codes are written during the next token's GEMMs, unless its scale is odd. */
static void flat_int4_with_odd_tokens_between(void) {
    for (int64_t i = by_effort(6, 60, 600); i > 0; i--) {
        const int64_t tokens = 12, m = between(1, 30), n = 2 * between(1, 45);
        call c = new_call(FLAT_QUANT);
        c.clip_ratio = PICK_REAL(1, 0.8f, 1e-12f);
        c.t[X] = TENSOR(PICK(LQ_F32, LQ_BF16), tokens, m, n);
        c.t[P1] = TENSOR(c.t[X].type, m, m);
        if (!one_in(4)) c.t[P2] = TENSOR(c.t[X].type, n, n);
        FOR_EACH (slot, s, X, P1, P2)
            if (is_present(&c.t[s])) fill_ordinary(&c.t[s], 0);
        for (int64_t first = 0; first < count_of(&c.t[X]); first += m * n) {
            const double factor = PICK_REAL(1, 1, 1, 1, 0, 0x1p-130f, 0x1p90f, INFINITY, NAN);
            for (int64_t at = first; at < first + m * n; at++)
                put(&c.t[X], at, get(&c.t[X], at) * factor);
        }
        add_outputs(&c, LQ_INT4);
        check_threaded(c);
    }
}

/* P1 is a multiple of the identity, so every bit of x * P2 shows in y. */
static call bf16_transform(int64_t m, int64_t n) {
    call c = new_call(FLAT_TRANSFORM);
    c.prepacked = one_in(2);
    c.t[X] = TENSOR(LQ_BF16, 2, m, n);
    c.t[P1] = TENSOR(LQ_BF16, m, m);
    c.t[P2] = TENSOR(LQ_BF16, n, n);
    for (int64_t i = 0; i < m; i++) put(&c.t[P1], i * m + i, 2);
    add_outputs(&c, LQ_F32);
    return c;
}

/* Some CPUs multiply bf16 in pairs, with an instruction that flushes subnormals. */
static void flat_bf16_every_side(void) {
    for (int64_t n = 1; n <= LQ_FLAT_MAX_SIDE; n += by_effort(17, 1, 1)) {
        call c = bf16_transform(between(1, 14), n);
        fill_ordinary(&c.t[X], 0);
        fill_ordinary(&c.t[P2], 0);
        if (one_in(2)) {
            const lq_tensor *t = &c.t[PICK(X, P2)];
            put(t, below(count_of(t)), PICK_REAL(INFINITY, -INFINITY, NAN));
        }
        check_threaded(c);
    }
}

static void flat_bf16_keeps_subnormal_inputs(void) {
    for (int64_t i = by_effort(20, 400, 4000); i > 0; i--) {
        call c = bf16_transform(between(1, 7), between(1, 99));
        const slot tiny = PICK(X, P2);
        set_all(&c.t[tiny == X ? P2 : X], 0x1p30);
        put(&c.t[tiny], below(count_of(&c.t[tiny])), PICK_REAL(0x1p-133f, -0x1p-127f));
        check_threaded(c);
    }
}

/* (1 + 2^-7)^2 - (1 + 2^-6) is 2^-14, so these sums reach far below their terms. */
static void flat_bf16_keeps_subnormal_sums(void) {
    for (int exponent = -66; exponent <= -52; exponent++) {
        call c = bf16_transform(9, PICK(2, 4, 34));
        FOR_EACH (slot, s, X, P2)
            for (int64_t i = 0; i < count_of(&c.t[s]); i++)
                put(&c.t[s], i, ldexp(PICK(-1, 1) * (128 + (int)below(3)), exponent - 7));
        check_threaded(c);
    }
}

static void flat_packed_factors_can_be_copied(void) {
    call c = random_flat(FLAT_TRANSFORM, 3, 7, 22);
    c.prepacked = true;
    c.null_options = c.p1_transposed = false;
    size_t size = packed_size(&c);
    FOR_EACH_BACK_END (isa) {
        invoke_plainly(&c, isa);
        lq_context context = context_of((host){.threads = 1}, isa);
        lq_buffer workspace = {NULL, workspace_size(&c, &context)};
        workspace.data = scratch((int64_t)workspace.size);
        lq_buffer packed = {scratch((int64_t)size), size};
        const lq_tensor *p2 = is_present(&c.t[P2]) ? &c.t[P2] : NULL;
        assert_int_equal(lq_flat_pack(&context, &c.t[P1], p2, packed, NULL, NULL), LQ_OK);
        FOR_EACH (int, shift, 1, 16, 40) {
            lq_buffer copy = {(char *)scratch((int64_t)size + shift) + shift, size};
            memcpy(copy.data, packed.data, size);
            lq_tensor y = tensor_like(&c.t[Y], c.t[Y].type);
            assert_int_equal(
                lq_flat_transform_packed(&context, &c.t[X], copy, &y, workspace, NULL, NULL),
                LQ_OK);
            assert_memory_equal(y.data, c.t[Y].data, lq_tensor_bytes(&y));
            assert_memory_equal(copy.data, packed.data, size);
        }
    }
}

static void matmul_every_row_count(void) {
    for (int64_t m = 1; m <= 70; m += m < 18 ? 1 : by_effort(17, 3, 1)) {
        for (int64_t i = by_effort(2, 12, 200); i > 0; i--) {
            int64_t n = between(1, 70);
            check_threaded(random_matmul(m, n, one_in(2) ? between(1, 300) : PICK(128, 256, 384)));
        }
    }
}

/* Longer along each axis in turn than any panel. */
static void matmul_long_axes(void) {
    for (int64_t i = by_effort(1, 12, 200); i > 0; i--) {
        check_threaded(random_matmul(1100, 9, 160));
        check_threaded(random_matmul(PICK(1, 4, 30), 1100, by_effort(96, 288, 288)));
        check_threaded(random_matmul(PICK(1, 4, 30), 9, by_effort(4200, 17000, 17000)));
        if (by_effort(false, i % 4 == 0, true)) check_threaded(random_matmul(270, 150, 1200));
    }
}

/* With one non-zero term in a sum, its bound leaves no room for a wrongly decoded code. */
static void matmul_decodes_every_code(void) {
    FOR_EACH (lq_type, type, QUANTISED)
        FOR_EACH (int, m, 1, 4, 40)
            FOR_EACH (int, width, 32, 128) {
                int64_t codes = 1 << bits_of(type), k = 128;
                call c = plain_call(MATMUL, type, LQ_F32, codes, k);
                c.t[X] = TENSOR(PICK(FLOATS), m, k);
                set_all(&c.t[X], 1.5);
                for (int64_t code = 0; code < codes; code++)
                    put_bits(&c.t[W], code * k + below(k), code);
                c.col_block = width;
                c.t[W_SCALE] =
                    new_block_scale(&c.t[W], NULL, 1, width, width == 32 ? LQ_E8M0 : LQ_F32);
                fill_ordinary(&c.t[W_SCALE], 0);
                add_outputs(&c, LQ_F32);
                check_threaded(c);
            }
}

static call integer_matmul(lq_type a_type, lq_type w_type, int64_t m, int64_t k) {
    call c = plain_call(MATMUL, w_type, LQ_F32, 3, k);
    c.col_block = 0;
    c.t[X] = TENSOR(a_type, m, k);
    c.t[SCALE] = TENSOR(LQ_F32, m, 1);
    c.t[W_SCALE] = TENSOR(LQ_F32, 3, 1);
    set_all(&c.t[SCALE], 1);
    set_all(&c.t[W_SCALE], 1);
    add_outputs(&c, LQ_F32);
    return c;
}

/* Pairs of extreme products overflow 16 bits, and 2^17 of them overflow 32. */
static void matmul_integer_extremes(void) {
    FOR_EACH (lq_type, a_type, LQ_INT8, LQ_INT4)
        FOR_EACH (lq_type, w_type, LQ_INT8, LQ_INT4)
            FOR_EACH (int, a, -128, 127)
                FOR_EACH (int, w, -128, 127)
                    FOR_EACH (int, m, 1, 20) {
                        bool longest =
                            a_type == LQ_INT8 && w_type == LQ_INT8 && by_effort(a + w < -200, 1, 1);
                        call c = integer_matmul(a_type, w_type, m, longest ? 140000 : 1200);
                        set_all(&c.t[X], a);
                        set_all(&c.t[W], w);
                        check_threaded(c);
                    }
}

/* One tiny value of a must keep all of it from the instruction that flushes subnormals. */
static void matmul_keeps_subnormal_bf16(void) {
    FOR_EACH (lq_type, type, QUANTISED)
        FOR_EACH (int, m, 1, 5, 40, 300) {
            call c = integer_matmul(LQ_BF16, type, m, 150);
            c.t[SCALE] = (lq_tensor){0};
            set_all(&c.t[W], 2);
            set_all(&c.t[W_SCALE], 0x1p60);
            put(&c.t[X], below(count_of(&c.t[X])), PICK_REAL(0x1p-133f, -0x1p-127f));
            check_threaded(c);
        }
}

/* Everything else is zero, so a product that is skipped or a lane that is masked out shows. */
static void matmul_passes_nan_on(void) {
    FOR_EACH (lq_type, type, QUANTISED)
        FOR_EACH (int, m, 1, 3, 20)
            FOR_EACH (slot, s, X, SCALE, W, W_SCALE)
                FOR_EACH (float, poison, NAN, INFINITY) {
                    call c = integer_matmul(s == SCALE || (s != X && one_in(2)) ? type : LQ_BF16,
                                            type, m, 150);
                    if (is_float(c.t[X].type)) c.t[SCALE] = (lq_tensor){0};
                    int64_t i = below(count_of(&c.t[s]));
                    if (is_fp8(c.t[s].type))
                        put_bits(&c.t[s], i, code_of(type, poison, NEAREST, false));
                    else
                        put(&c.t[s], i, poison);
                    check_threaded(c);
                }
}

SUITE(TEST(flat_every_side), TEST(flat_model_shapes), TEST(flat_int4_with_odd_tokens_between),
      TEST(flat_bf16_every_side), TEST(flat_bf16_keeps_subnormal_inputs),
      TEST(flat_bf16_keeps_subnormal_sums), TEST(flat_packed_factors_can_be_copied),
      TEST(matmul_every_row_count), TEST(matmul_long_axes), TEST(matmul_decodes_every_code),
      TEST(matmul_integer_extremes), TEST(matmul_keeps_subnormal_bf16), TEST(matmul_passes_nan_on))
