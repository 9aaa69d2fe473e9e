#include "support/frozen_attention.h"

#include <math.h>

#include "support/random.h"

/* `shape` starts with the number of sequences, which is left out if it is 0. */
static lq_tensor batched(lq_type type, int rank, const int64_t *shape) {
    return shape[0] ? new_tensor(type, rank + 1, shape) : new_tensor(type, rank, shape + 1);
}

void add_cache(call *c, slot s, lq_type type, lq_tensor shape) {
    const lq_tensor t = c->t[s] = tensor_like(&shape, type);
    lq_tensor *scale = &c->t[s == KEYS ? KEY_SCALE : VALUE_SCALE];
    *scale = (lq_tensor){0};
    fill_ordinary(&t, 2);
    if (is_float(type) || is_gguf(type)) return;
    *scale = new_tensor(LQ_F32, t.rank - 1, t.shape);
    for (int64_t i = 0; i < count_of(scale); i++) {
        const float size = random_f32(-1, 1) / largest_value(type);
        put(scale, i, one_in(20) ? -size : size);
    }
}

call ordinary_attention(attention_sizes n, int64_t k_size, int64_t v_size, lq_type k_type,
                        lq_type v_type) {
    call c = new_call(ATTENTION);
    c.t[X] = batched(PICK(FLOATS), 3, (int64_t[]){n.sequences, n.tokens, n.heads, k_size});
    fill_ordinary(&c.t[X], 2);
    lq_tensor shape = c.t[X];
    shape.shape[shape.rank - 3] = n.cached;
    shape.shape[shape.rank - 2] = n.cache_heads;
    add_cache(&c, KEYS, k_type, shape);
    shape.shape[shape.rank - 1] = v_size;
    add_cache(&c, VALUES, v_type, shape);
    add_outputs(&c, LQ_F32);
    return c;
}

static lq_type any_cache_type(int64_t size) {
    const lq_type type = PICK(CACHE_TYPES);
    return is_gguf(type) && size % 32 ? LQ_F16 : type;
}

/* Runs of consecutive cells, with gaps and jumps. */
static void add_list(call *c, attention_sizes n) {
    const lq_tensor list = c->t[CELLS] = batched(LQ_INT32, 1, (int64_t[]){n.sequences, n.used});
    const int run = (int)PICK(1, 5, 200);
    for (int64_t i = 0, cell = 0; i < count_of(&list); i++, cell++) {
        if (one_in(run) || cell >= n.cached) cell = below(n.cached);
        put(&list, i,
            n.cached == 0 || one_in(3 * run) ? (double)PICK(-1, INT32_MIN) : (double)cell);
    }
}

static void add_mask(call *c, attention_sizes n) {
    enum { SCATTERED, WINDOW, BIAS_EVERYWHERE, KINDS };
    const lq_tensor mask = c->t[MASK] =
        batched(PICK(FLOATS), 2, (int64_t[]){n.sequences, n.tokens, n.used});
    const int kind = (int)below(KINDS);
    const int64_t start = below(n.used), length = below(n.used + 1);
    if (kind == BIAS_EVERYWHERE) fill_ordinary(&mask, 2);
    for (int64_t i = 0; i < count_of(&mask); i++) {
        const int64_t within = i % n.used - start + i / n.used % n.tokens;
        if (kind == WINDOW ? within < 0 || within >= length : one_in(3)) put(&mask, i, -INFINITY);
    }
}

static void add_non_finite(const call *c) {
    const lq_tensor *t = &c->t[PICK(X, KEYS, VALUES, KEY_SCALE, VALUE_SCALE)];
    if (!is_present(t) || !count_of(t) || t->type == LQ_INT8) return;
    const int64_t i = below(count_of(t));
    const float value = PICK_REAL(NAN, INFINITY, -INFINITY);
    if (is_gguf(t->type))
        put(&(lq_tensor){.data = (uint8_t *)t->data + bytes_for(t->type, i / 32 * 32),
                         .type = LQ_F16},
            0, value);
    else
        put_unsaturated(t, i, value);
}

call random_attention(attention_sizes n, int64_t k_size, int64_t v_size) {
    const lq_type k_type = any_cache_type(k_size), v_type = any_cache_type(v_size);
    call c = ordinary_attention(n, k_size, v_size, k_type, v_type);
    add_outputs(&c, PICK(LQ_F32, FLOATS));
    if (n.used != n.cached || one_in(8)) add_list(&c, n);
    if (one_in(2)) add_mask(&c, n);
    if (one_in(4)) {
        c.t[SINKS] = TENSOR(LQ_F32, n.heads);
        fill_ordinary(&c.t[SINKS], 3);
    }
    c.causal = one_in(2);
    if (one_in(4)) c.soft_cap = PICK_REAL(0.5f, 3, 50, 1e30f);
    if (one_in(3)) c.scale = PICK_REAL(0.05f, -0.1f, 0.25f);
    if (one_in(5)) add_non_finite(&c);
    return c;
}

call frozen_attention(int64_t elements) {
    attention_sizes n = {.sequences = PICK(0, 0, 0, 1, 2)};
    const int64_t k_size = PICK(8, 24, 32, 32, 64, 64, 96, 128);
    const int64_t v_size = one_in(4) ? PICK(8, 32, 40, 64, 160) : k_size;
    n.cache_heads = PICK(1, 1, 2, 3);
    n.heads = n.cache_heads * PICK(1, 1, 2, 3, 4, 7);
    n.tokens = elements > 50000 ? PICK(1, 2, 9) : PICK(1, 1, 2, 3, 5, 17, 40);
    n.cached = between(1, 4 * elements / k_size / n.cache_heads + 2);
    n.used = one_in(5) ? between(1, n.cached + 40) : n.cached;
    if (elements == 0) *PICK_AS(int64_t *, &n.tokens, &n.heads, &n.cached, &n.used) = 0;
    return random_attention(n, k_size, v_size);
}
