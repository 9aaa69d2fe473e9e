/* The shapes at which FlatQuant changes tile or path. `check` holds it to the bytes of a scalar fmaf
 * loop on AVX2, AVX-512 and NEON, and to its bound on the portable back end. */
#include "support/suite.h"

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

/* int4 has a fast path, which a token with an unusual scale must leave without harming the others. */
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
    FOR_EACH_BACK_END (isa) {
        invoke_plainly(&c, isa);
        lq_context context = plain_context(isa);
        size_t size = packed_size(&c, &context);
        lq_buffer workspace = {NULL, workspace_size(&c, &context)};
        workspace.data = scratch((int64_t)workspace.size);
        lq_buffer packed = {scratch((int64_t)size), size};
        assert_int_equal(lq_flat_pack(&context, &c.t[P1], argument(&c, P2), packed, NULL, NULL),
                         LQ_OK);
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

/* Scaled bf16 values no longer fit in bf16, so this also catches a path that keeps them there. */
static void flat_channel_scale(void) {
    for (int64_t n = 1; n <= LQ_FLAT_MAX_SIDE; n += n < 70 ? by_effort(5, 1, 1) : 31) {
        const int64_t m = between(1, 14);
        call c = one_in(4) ? bf16_transform(m, n) : random_flat(either_flat(), 3, m, n);
        FOR_EACH (slot, s, X, P2)
            if (is_present(&c.t[s])) fill_ordinary(&c.t[s], 0);
        add_channel_scale(&c);
        check_threaded(c);
    }
}

/* With an identity transform and an amax of 14 units, odd numbers of units fall on ties. */
static void flat_int4_ties(void) {
    for (int64_t i = by_effort(10, 100, 1000); i > 0; i--) {
        const int64_t m = between(1, 24), n = 2 * between(1, 30);
        call c = bf16_transform(m, n);
        c.op = FLAT_QUANT;
        c.clip_ratio = PICK_REAL(1, 1, 0.5f, 0.0625f);
        for (int64_t j = 0; j < n; j++) put(&c.t[P2], j * n + j, 1);
        const double unit = (double)between(1, 15) * 0.25;
        for (int64_t j = 0; j < 2 * m * n; j++)
            put(&c.t[X], j, unit * (double)(j % (m * n) ? between(-14, 14) : 14));
        add_outputs(&c, LQ_INT4);
        check_threaded(c);
    }
}

SUITE(TEST(flat_every_side), TEST(flat_model_shapes), TEST(flat_int4_with_odd_tokens_between),
      TEST(flat_bf16_every_side), TEST(flat_bf16_keeps_subnormal_inputs),
      TEST(flat_bf16_keeps_subnormal_sums), TEST(flat_packed_factors_can_be_copied),
      TEST(flat_channel_scale), TEST(flat_int4_ties))
