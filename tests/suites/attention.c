/* Attention's shapes and types, and its promise that a token's bytes never change. */
#include "support/frozen_attention.h"
#include "support/suite.h"

static attention_sizes sizes(int64_t tokens, int64_t heads, int64_t cache_heads, int64_t cells) {
    return (attention_sizes){0, tokens, heads, cache_heads, cells, cells};
}

static void every_cache_type_and_head_size(void) {
    FOR_EACH (lq_type, type, CACHE_TYPES) {
        FOR_EACH (int64_t, size, 8, 32, 40, 56, 64, 80, 96, 128, 136, 576, LQ_MAX_HEAD_SIZE) {
            if (is_gguf(type) && size % 32) continue;
            check_threaded(ordinary_attention(sizes(PICK(1, 9), 2, 1, 35), size, size, type, type));
        }
    }
}

static void every_number_of_queries(void) {
    for (int64_t queries = 1; queries <= 70; queries += by_effort(3, 1, 1)) {
        const int64_t group = queries % 3 ? 1 : 3, heads = PICK(1, 2, 5);
        check_threaded(random_attention(
            sizes(queries / group, heads * group, heads, between(1, by_effort(70, 300, 900))), 32,
            32));
    }
    check_threaded(random_attention(sizes(1, 70, 70, 40), 8, 8));
    check_threaded(random_attention(sizes(3, 200, 50, 40), 8, 8));
    check_threaded(random_attention(sizes(400, 3, 1, 300), 8, 8));
}

/* With one cell, y is that cell's value. Each code meets rows whose largest element is far above it,
 * and must keep 13 bits below that element. */
static void every_code_of_the_8_bit_types(void) {
    FOR_EACH (lq_type, type, LQ_E4M3, LQ_HIF8, LQ_INT8) {
        call c = ordinary_attention(sizes(1, 256, 256, 1), 8, 256, LQ_F16, type);
        c.t[VALUE_SCALE] = (lq_tensor){0};
        for (int top = 0; top < 256; top++) {
            for (int code = 0; code < 256; code++) {
                const bool fits = fabsf(value_of(type, code)) <= fabsf(value_of(type, top));
                put_bits(&c.t[VALUES], top * 256 + code, fits || code == top ? code : 0);
            }
        }
        FOR_EACH_BACK_END (isa) {
            invoke_plainly(&c, isa);
            for (int i = 0; i < 256 * 256; i++) {
                const double top = fabsf(value_of(type, i / 256)), got = get(&c.t[Y], i);
                if (isfinite(top) ? !(fabs(got - get(&c.t[VALUES], i)) <= top * 0x1.01p-13)
                                  : !isnan(got))
                    FAIL_CALL(&c, "code %X below %X is %g on %s", i % 256, i / 256, got,
                              lq_isa_name(isa));
            }
        }
    }
}

/* Elements of one size and sign bring the integer sums as near to overflow as they can be. */
static void flat_rows(void) {
    FOR_EACH (int64_t, size, 8, 16, 64, 576, LQ_MAX_HEAD_SIZE) {
        FOR_EACH (lq_type, type, LQ_F16, LQ_INT8) {
            call c = ordinary_attention(sizes(PICK(1, 20), 1, 1, 64), size, 8, type, type);
            c.t[KEY_SCALE] = c.t[VALUE_SCALE] = (lq_tensor){0};
            c.scale = 1 / (128.0f * (float)size);
            set_all(&c.t[X], -1);
            for (int64_t i = 0; i < 64 * size; i++) put(&c.t[KEYS], i, i < 32 * size ? -128 : 127);
            for (int64_t i = 0; i < 64 * 8; i++) put(&c.t[VALUES], i, i < 32 * 8 ? -128 : 5);
            check_threaded(c);
        }
    }
}

static void tiny_and_huge_rows(void) {
    FOR_EACH (int, exponent, -99, 99) {
        FOR_EACH (int64_t, tokens, 1, 20) {
            call c = ordinary_attention(sizes(tokens, 2, 1, 300), 32, 32, LQ_BF16, LQ_F32);
            c.t[X] = tensor_like(&c.t[X], LQ_F32);
            fill_ordinary(&c.t[X], 2 + exponent * 4 / 5);
            fill_ordinary(&c.t[KEYS], 2 - exponent * 4 / 5);
            fill_ordinary(&c.t[VALUES], 2 + exponent);
            check_threaded(c);
        }
    }
}

/* PyTorch closes cells with the least finite number. They are open, but weigh nothing. */
static void least_finite_mask(void) {
    call c = ordinary_attention(sizes(20, 2, 1, 600), 32, 32, LQ_F16, LQ_F16);
    c.t[MASK] = TENSOR(LQ_F32, 20, 600);
    for (int64_t i = 0; i < 20 * 600; i++)
        if (i % 600 < 300 || i < 600) put(&c.t[MASK], i, -FLT_MAX);
    check_threaded(c);
}

/* ---- The same bytes ---- */

static lq_tensor first_columns(const lq_tensor *row, int64_t count) {
    lq_tensor part = *row;
    part.shape[part.rank - 1] = count;
    return part;
}

/* One token of the call, without the cells that `causal` hides from it. */
static call token_alone(const call *c, int64_t token) {
    const attention_sizes n = sizes_of_attention(c);
    const int64_t seen = c->causal ? n.used - n.tokens + token + 1 : n.used;
    call alone = *c;
    FOR_EACH (slot, s, X, Y, MASK)
        if (is_present(&c->t[s])) alone.t[s] = slice(&c->t[s], token, 1);
    FOR_EACH (slot, s, MASK, CELLS)
        if (is_present(&c->t[s])) alone.t[s] = first_columns(&alone.t[s], seen);
    FOR_EACH (slot, s, KEYS, VALUES, KEY_SCALE, VALUE_SCALE)
        if (is_present(&c->t[s]) && !is_present(&c->t[CELLS])) alone.t[s].shape[0] = seen;
    return alone;
}

static void a_token_alone_has_the_same_bytes(void) {
    for (int64_t i = by_effort(3, 30, 300); i > 0; i--) {
        const int64_t tokens = between(2, 60), heads = PICK(1, 2), size = PICK(32, 64, 72);
        const int64_t group = PICK(1, 3, 4), cells = tokens + below(700);
        const call c = random_attention(sizes(tokens, heads * group, heads, cells), size, size);
        FOR_EACH_BACK_END (isa) {
            invoke_plainly(&c, isa);
            for (int64_t token = below(7); token < tokens; token += 7) {
                const call alone = token_alone(&c, token);
                check_outputs(&alone, &alone, (conditions){.only_on = isa});
            }
        }
        free_scratch();
    }
}

/* Few queries on a long cache, which the threads share by tiles, and in several rounds. */
static void threads_share_a_long_cache(void) {
    for (int64_t i = by_effort(2, 12, 100); i > 0; i--) {
        const int64_t heads = PICK(1, 1, 3), queries = i % 2 ? PICK(1, 4) : PICK(13, 45);
        attention_sizes n =
            sizes(queries, heads, heads, between(3000, by_effort(4000, 9000, 9000)));
        n.sequences = PICK(0, 2);
        const call c = random_attention(n, 8, 8);
        const host h = {i % 3 ? SHUFFLED : THREADED, (int)PICK(2, 3, 5, 16), USUAL_MODE};
        check(&c, (conditions){.host = h, .least_tasks = n.used * queries > 30000 ? 2 : 0});
        free_scratch();
    }
}

static void very_long_cache(void) {
    if (test_effort() == LIGHT) skip();
    FOR_EACH (int64_t, tokens, 1, 13) {
        const int64_t cells = 131072 + 300;
        call c = ordinary_attention(sizes(tokens, 1, 1, cells), 8, 8, LQ_F16, LQ_INT8);
        c.t[MASK] = TENSOR(LQ_F16, tokens, cells);
        for (int64_t i = 0; i < tokens * cells; i++)
            if (i % cells / 100 % 3 == 0) put(&c.t[MASK], i, -INFINITY);
        check(&c, (conditions){.host = {SHUFFLED, 2, USUAL_MODE}, .least_tasks = 2});
    }
}

/* ---- Strides ---- */

/* A view of the same elements, copied so that the heads come before the positions. */
static lq_strided heads_first(const lq_tensor *t, bool has_rows) {
    lq_strided view = lq_strided_view(*t);
    const int64_t positions = t->shape[1], heads = t->shape[2];
    const int64_t bytes = has_rows ? row_bytes(t) : (int64_t)sizeof(float), padded = bytes + 6;
    view.strides[0] = heads * positions * padded;
    view.strides[1] = padded;
    view.strides[2] = positions * padded;
    view.data = scratch(t->shape[0] * view.strides[0]);
    for (int64_t i = 0; i < t->shape[0] * positions * heads; i++)
        memcpy((uint8_t *)view.data + i / heads / positions * view.strides[0] +
                   i / heads % positions * view.strides[1] + i % heads * view.strides[2],
               (uint8_t *)t->data + i * bytes, bytes);
    return view;
}

static void pytorch_order_of_axes(void) {
    for (int64_t i = by_effort(4, 30, 300); i > 0; i--) {
        const attention_sizes n = {2, PICK(1, 2, 21), 6, 3, 300, 300};
        call c = random_attention(n, 32, 64);
        FOR_EACH_BACK_END (isa) {
            invoke_plainly(&c, isa);
            const lq_strided want = heads_first(&c.t[Y], true);
            call strided = c;
            add_outputs(&strided, c.t[Y].type);
            lq_strided views[SLOTS] = {0};
            FOR_EACH (slot, s, X, Y, KEYS, VALUES, KEY_SCALE, VALUE_SCALE)
                if (is_present(&c.t[s]))
                    views[s] = heads_first(&strided.t[s], s != KEY_SCALE && s != VALUE_SCALE);
            strided.views = views;
            invoke_plainly(&strided, isa);
            const int64_t count = 2 * want.strides[0] * 8 / bits_of(want.type);
            const int64_t step = want.strides[1];
            for (int64_t at = 0; at < bytes_for(want.type, count); at += step) {
                const lq_tensor a = lq_vector((uint8_t *)views[Y].data + at, want.type, 65);
                const lq_tensor b = lq_vector((uint8_t *)want.data + at, want.type, 65);
                assert_int_equal(first_difference(&a, &b), -1);
            }
        }
        free_scratch();
    }
}

/* The sequences share one cache, and the tokens share one row of the mask. */
static void strides_of_zero(void) {
    FOR_EACH (int64_t, tokens, 2, 40) {
        call c =
            ordinary_attention((attention_sizes){3, tokens, 2, 1, 99, 99}, 8, 8, LQ_F16, LQ_F32);
        c.t[MASK] = TENSOR(LQ_F16, 3, tokens, 99);
        for (int64_t i = 0; i < count_of(&c.t[MASK]); i++)
            if (i % 99 > 30 + i / 99 / tokens * 20) put(&c.t[MASK], i, -INFINITY);
        lq_strided views[SLOTS] = {[MASK] = lq_strided_view(c.t[MASK])};
        views[MASK].strides[1] = 0;
        FOR_EACH (slot, s, KEYS, VALUES) {
            for (int64_t i = 0; i < count_of(&c.t[s]); i++)
                put(&c.t[s], i, get(&c.t[s], i % (99 * 8)));
            views[s] = lq_strided_view(c.t[s]);
            views[s].strides[0] = 0;
        }
        c.views = views;
        const exact_attention exact = attend_exactly(&c);
        FOR_EACH_BACK_END (isa) {
            invoke_plainly(&c, isa);
            assert_int_equal(first_row_out_of_bound(exact, &c.t[Y]), -1);
        }
    }
}

/* ---- The threads' shares ---- */

enum { MOST_TASKS = 64 };

/* Every cell has this value, and while task i runs it is 1 in channel i alone. With equal scores,
 * channel i of y is then the share of the cells that the task took. */
static float telltale[MOST_TASKS];

static void run_with_telltale(void *pool, int64_t count, lq_task *task, void *job) {
    (void)pool;
    assert_in_range(count, 1, MOST_TASKS);
    for (int64_t i = 0; i < count; i++) {
        telltale[i] = 1;
        task(job, i);
        telltale[i] = 0;
    }
}

static void expect_even_shares(int threads, int64_t heads, int64_t cache_heads) {
    static const float zeros[MOST_TASKS];
    const lq_tensor out = TENSOR(LQ_F32, 1, heads, MOST_TASKS);
    const lq_strided q = {(void *)zeros, LQ_F32, 3, {1, heads, MOST_TASKS}, {0}};
    const lq_strided k = {(void *)zeros, LQ_F32, 3, {16384, cache_heads, MOST_TASKS}, {0}};
    const lq_strided v = {telltale, LQ_F32, 3, {16384, cache_heads, MOST_TASKS}, {0}};
    const lq_strided y = lq_strided_view(out);
    lq_context context = LQ_CONTEXT_DEFAULTS;
    context.threads = threads;
    context.parallel_for = run_with_telltale;
    lq_buffer workspace = {.size =
                               lq_attention_workspace_size(&context, MOST_TASKS, MOST_TASKS, NULL)};
    workspace.data = scratch((int64_t)workspace.size);
    assert_int_equal(lq_attention(&context, &q, &k, &v, &y, workspace, NULL, NULL), LQ_OK);

    double smallest = INFINITY, largest = 0;
    for (int task = 0; task < threads; task++) {
        double share = 0;
        for (int64_t head = 0; head < heads; head++) share += get(&out, head * MOST_TASKS + task);
        smallest = fmin(smallest, share);
        largest = fmax(largest, share);
    }
    if (!(largest <= 1.15 * smallest))
        fail_msg("%d threads, %d heads and %d cache heads: shares from %g to %g heads", threads,
                 (int)heads, (int)cache_heads, smallest, largest);
    free_scratch();
}

static void one_token_keeps_every_thread_busy(void) {
    static const int models[][2] = {{14, 2}, {16, 2}, {32, 2}, {8, 1},  {9, 3},
                                    {15, 5}, {28, 4}, {32, 8}, {64, 8}, {32, 32}};
    for (int i = 0; i < by_effort(1, COUNT(models), COUNT(models)); i++)
        FOR_EACH (int, threads, 8, 16, 64) expect_even_shares(threads, models[i][0], models[i][1]);
}

SUITE(TEST(every_cache_type_and_head_size), TEST(every_number_of_queries),
      TEST(every_code_of_the_8_bit_types), TEST(flat_rows), TEST(tiny_and_huge_rows),
      TEST(least_finite_mask), TEST(a_token_alone_has_the_same_bytes),
      TEST(threads_share_a_long_cache), TEST(very_long_cache), TEST(pytorch_order_of_axes),
      TEST(strides_of_zero), TEST(one_token_keeps_every_thread_busy))
