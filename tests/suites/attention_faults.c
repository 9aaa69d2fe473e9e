/* Kinds of fault that other libraries' attention has shipped, and what attention must refuse. Each
 * test is named after its fault. */
#include "support/frozen_attention.h"
#include "support/spoil.h"
#include "support/suite.h"

/* One head of 64 and an f16 cache, in which q and k are 0 and v is the cell's number. */
static call numbered_cells(int64_t cells) {
    call c = new_call(ATTENTION);
    c.scale = 1;
    c.t[X] = TENSOR(LQ_F32, 1, 1, 64);
    c.t[KEYS] = TENSOR(LQ_F16, cells, 1, 64);
    c.t[VALUES] = TENSOR(LQ_F16, cells, 1, 64);
    for (int64_t i = 0; i < cells * 64; i++) put(&c.t[VALUES], i, (double)(i >> 6));
    return c;
}

static void set_cell(const call *c, slot s, int64_t cell, double value) {
    const lq_tensor row = slice(&c->t[s], cell, 1);
    set_all(&row, value);
}

static void open_only(call *c, int64_t first, int64_t count) {
    c->t[MASK] = filled(TENSOR(LQ_F16, 1, c->t[KEYS].shape[0]), -INFINITY);
    for (int64_t i = first; i < first + count; i++) put(&c->t[MASK], i, 0);
}

static lq_tensor repeated(lq_tensor token, int64_t times) {
    lq_tensor t = token;
    t.shape[0] = times;
    t = tensor_like(&t, t.type);
    for (int64_t i = 0; i < times; i++)
        memcpy(slice(&t, i, 1).data, token.data, lq_tensor_bytes(&token));
    return t;
}

/* The call has one token. Each token's y must be `want`, repeated, alone and among 70. */
static void expect_rows(call one, lq_tensor want) {
    FOR_EACH (int64_t, tokens, 1, 70) {
        call c = one;
        c.t[X] = repeated(one.t[X], tokens);
        if (is_present(&c.t[MASK])) c.t[MASK] = repeated(one.t[MASK], tokens);
        add_outputs(&c, LQ_F32);
        FOR_EACH_BACK_END (isa) {
            invoke_plainly(&c, isa);
            for (int64_t i = 0; i < count_of(&c.t[Y]); i++) {
                const double got = get(&c.t[Y], i), exact = get(&want, i % count_of(&want));
                if (!(fabs(got - exact) <= 0x1p-12 * fabs(exact)))
                    FAIL_CALL(&c, "got %.9g on %s, want %.9g", got, lq_isa_name(isa), exact);
            }
            check_outputs(&c, &c, (conditions){.host = {THREADED, 3, USUAL_MODE}, .only_on = isa});
        }
    }
}

static void expect(call c, double y) { expect_rows(c, filled(TENSOR(LQ_F32, 1), y)); }

/* The first half of the heads get one number, and the rest the other. */
static void expect_halves(call c, double first, double second) {
    const lq_tensor want = tensor_like(&c.t[X], LQ_F32);
    for (int64_t i = 0; i < count_of(&want); i++)
        put(&want, i, i < count_of(&want) / 2 ? first : second);
    expect_rows(c, want);
}

static void closed_tile_subtracts_infinities(void) {
    call c = numbered_cells(1024);
    open_only(&c, 700, 4);
    expect(c, 701.5);
    open_only(&c, 0, 0);
    expect(c, 0);
}

static void closed_cell_is_multiplied_by_zero(void) {
    call c = numbered_cells(1024);
    open_only(&c, 700, 4);
    for (int64_t cell = 0; cell < 1024; cell++)
        FOR_EACH (slot, s, KEYS, VALUES)
            if (cell < 700 || cell > 703) set_cell(&c, s, cell, NAN);
    expect(c, 701.5);
}

static void finite_stand_in_for_minus_infinity(void) {
    const call c = numbered_cells(4);
    set_all(&c.t[X], 100);
    set_all(&c.t[KEYS], -100);
    expect(c, 1.5);
}

static void sink_is_repeated_scaled_or_capped(void) {
    call c = numbered_cells(1024);
    open_only(&c, 700, 4);
    set_all(&c.t[VALUES], 1);
    c.t[X] = TENSOR(LQ_F32, 1, 2, 64);
    c.t[SINKS] = TENSOR(LQ_F32, 2);
    SET(&c.t[SINKS], log(4), log(12));
    c.scale = 0.125f;
    expect_halves(c, 0.5, 0.25);
    c.soft_cap = 1;
    expect_halves(c, 0.5, 0.25);
}

static void cap_overflows_or_follows_the_mask(void) {
    call c = numbered_cells(3);
    c.soft_cap = 50;
    SET(&c.t[X], 1);
    for (int64_t cell = 0; cell < 3; cell++) put(&c.t[KEYS], cell * 64, cell == 1 ? 5000 : 10000);
    set_cell(&c, VALUES, 2, 1000);
    open_only(&c, 0, 2);
    expect(c, 0.5);
}

static void only_some_group_sizes_work(void) {
    call c = numbered_cells(0);
    c.t[KEYS] = TENSOR(LQ_Q8_0, 300, 2, 64);
    c.t[VALUES] = TENSOR(LQ_Q8_0, 300, 2, 64);
    for (int64_t i = 0; i < 300 * 4; i++) {
        uint8_t *block = memset((uint8_t *)c.t[VALUES].data + i * 34, 127, 34);
        put(&(lq_tensor){.data = block, .type = LQ_F16}, 0, i % 4 < 2 ? 1 : 2);
    }
    FOR_EACH (int64_t, group, 3, 6, 7) {
        c.t[X] = TENSOR(LQ_F32, 1, 2 * group, 64);
        expect_halves(c, 127, 254);
    }
}

static void size_of_keys_is_used_for_values(void) {
    call c = numbered_cells(0);
    const lq_tensor want = TENSOR(LQ_F32, 128);
    c.t[X] = TENSOR(LQ_F32, 1, 1, 192);
    c.t[KEYS] = TENSOR(LQ_F16, 1024, 1, 192);
    c.t[VALUES] = TENSOR(LQ_F16, 1024, 1, 128);
    for (int64_t i = 0; i < 1024 * 128; i++) put(&c.t[VALUES], i, (double)((i >> 7) + i % 128));
    for (int64_t i = 0; i < 128; i++) put(&want, i, (double)(900 + i));
    put(&c.t[X], 191, 1);
    put(&c.t[KEYS], 900 * 192 + 191, 40);
    expect_rows(c, want);
}

static void sums_or_scores_in_f16(void) {
    call c = numbered_cells(4096);
    set_all(&c.t[VALUES], 1000);
    expect(c, 1000);
    c = numbered_cells(2);
    set_all(&c.t[X], 100);
    set_cell(&c, KEYS, 0, 100);
    set_cell(&c, KEYS, 1, 200);
    expect(c, 1);
}

/* ---- Refusals, beyond those that refused_tensors.c has for every operator ---- */

static void set_head_size(int64_t size, slot first, slot second) {
    spoilt.t[first].shape[2] = spoilt.t[second].shape[2] = size;
}

static void bad_sizes(void) {
    REFUSES(ATTENTION, spoilt.t[X].shape[1] = spoilt.t[Y].shape[1] = 10, LQ_BAD_SHAPE,
            "q k divide");
    REFUSES(ATTENTION, spoilt.t[KEYS].shape[1] = 0, LQ_BAD_SHAPE, "q k divide");
    FOR_EACH (int64_t, size, 0, 4, 12, LQ_MAX_HEAD_SIZE + 8) {
        REFUSES(ATTENTION, set_head_size(size, X, KEYS), LQ_BAD_SHAPE, "q multiple");
        REFUSES(ATTENTION, set_head_size(size, VALUES, Y), LQ_BAD_SHAPE, "v multiple");
        lq_error error;
        assert_int_equal(lq_attention_workspace_size(NULL, 64, size, &error), 0);
        assert_true(has_word(error.message, "v", 1));
        assert_int_equal(lq_attention_workspace_size(NULL, size, 64, NULL), 0);
    }
    REFUSES(ATTENTION, spoilt.t[KEYS].type = LQ_Q8_0, LQ_BAD_SHAPE, "k blocks");
}

static void bad_options(void) {
    REFUSES(ATTENTION, spoilt.t[KEYS].type = LQ_F16, LQ_BAD_TYPE, "k_scale k f16");
    REFUSES(ATTENTION, spoilt.t[VALUES].type = LQ_BF16, LQ_BAD_TYPE, "v_scale v bf16");
    REFUSES(ATTENTION, put(&spoilt.t[CELLS], 6, (double)spoilt.t[KEYS].shape[0]), LQ_BAD_VALUE,
            "cells 6 k");
    FOR_EACH (float, bad, NAN, INFINITY, -1, -1e-40f)
        REFUSES(ATTENTION, spoilt.soft_cap = bad, LQ_BAD_VALUE, "soft_cap");
    FOR_EACH (float, bad, NAN, -INFINITY)
        REFUSES(ATTENTION, spoilt.scale = bad, LQ_BAD_VALUE, "scale");
}

static void set_stride(slot s, int axis, int64_t stride) {
    static lq_strided views[SLOTS];
    memset(views, 0, sizeof views);
    views[s] = lq_strided_view(spoilt.t[s]);
    views[s].strides[axis] = stride;
    spoilt.views = views;
}

static void bad_strides(void) {
    FOR_EACH (slot, s, X, KEYS, VALUES, KEY_SCALE, VALUE_SCALE, MASK, Y) {
        REFUSES(ATTENTION, set_stride(s, 0, -64), LQ_BAD_SHAPE, argument_name(ATTENTION, s));
        REFUSES(ATTENTION, set_stride(s, 0, INT64_MAX / 2), LQ_BAD_SHAPE, "strides overflow");
    }
    for (int axis = 0; axis < 2; axis++) {
        REFUSES(ATTENTION, set_stride(Y, axis, 0), LQ_BAD_OVERLAP, "y rows");
        REFUSES(ATTENTION, set_stride(Y, axis, lq_strided_view(spoilt.t[Y]).strides[axis] - 1),
                LQ_BAD_OVERLAP, "y rows");
    }
    FOR_EACH (slot, s, KEYS, CELLS, SINKS)
        REFUSES(ATTENTION, spoilt.t[s].row_stride = 1, LQ_BAD_SHAPE, argument_name(ATTENTION, s));
}

SUITE(TEST(closed_tile_subtracts_infinities), TEST(closed_cell_is_multiplied_by_zero),
      TEST(finite_stand_in_for_minus_infinity), TEST(sink_is_repeated_scaled_or_capped),
      TEST(cap_overflows_or_follows_the_mask), TEST(only_some_group_sizes_work),
      TEST(size_of_keys_is_used_for_values), TEST(sums_or_scores_in_f16), TEST(bad_sizes),
      TEST(bad_options), TEST(bad_strides))
