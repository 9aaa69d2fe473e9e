#include "support/tensors.h"

#include <math.h>
#include <stdlib.h>

typedef struct allocation {
    struct allocation *previous;
    double data[];
} allocation;

static allocation *newest;

void *scratch(int64_t bytes) {
    allocation *a = calloc(1, sizeof *a + bytes);
    if (!a) abort();
    a->previous = newest;
    newest = a;
    return a->data;
}

void free_scratch(void) {
    while (newest) {
        allocation *previous = newest->previous;
        free(newest);
        newest = previous;
    }
}

int64_t rows_of(const lq_tensor *t) {
    uint64_t rows = 1; /* an empty tensor's other axes may multiply to anything */
    for (int axis = 0; axis < t->rank - 1; axis++) rows *= t->shape[axis];
    return (int64_t)rows;
}

lq_tensor new_tensor(lq_type type, int rank, const int64_t *shape) {
    lq_tensor t = {.type = type, .rank = rank};
    memcpy(t.shape, shape, rank * sizeof *shape);
    t.data = scratch(bytes_for(type, count_of(&t) + (bits_of(type) == 4)));
    return t;
}

lq_tensor tensor_like(const lq_tensor *model, lq_type type) {
    return new_tensor(type, model->rank, model->shape);
}

void set_values(const lq_tensor *t, int count, const double *values) {
    for (int i = 0; i < count; i++) put(t, i, values[i]);
}

void set_all(const lq_tensor *t, double value) {
    for (int64_t i = 0, count = count_of(t); i < count; i++) put(t, i, value);
}

lq_tensor filled(lq_tensor t, double value) {
    set_all(&t, value);
    return t;
}

lq_tensor slice(const lq_tensor *t, int64_t first, int64_t count) {
    lq_tensor part = *t;
    part.shape[0] = 1;
    part.data = (uint8_t *)t->data + bytes_for(t->type, first * count_of(&part));
    part.shape[0] = count;
    return part;
}

lq_tensor as_rows(const lq_tensor *t) {
    return (lq_tensor){t->data, t->type, 2, {rows_of(t), cols_of(t)}, 0};
}

int64_t first_difference(const lq_tensor *got, const lq_tensor *want) {
    if (memcmp(got->data, want->data, rows_of(want) * row_bytes(want)) == 0) return -1;
    if (is_gguf(want->type)) return 0; /* its elements have no bits of their own */
    for (int64_t i = 0, count = count_of(want); i < count; i++)
        if (get_bits(got, i) != get_bits(want, i) && !(isnan(get(got, i)) && isnan(get(want, i))))
            return i;
    return -1;
}

void put(const lq_tensor *t, int64_t i, double value) {
    uint64_t bits;
    switch (t->type) {
    case LQ_F32: bits = f32_bits((float)value); break;
    case LQ_F64: bits = (element){.f64 = value}.u64; break;
    case LQ_E8M0: bits = isnormal(value) ? ilogb(value) + 127 : 0xFF; break;
    case LQ_INT32:
    case LQ_INT64:
    case LQ_UINT64: bits = (int64_t)value; break;
    default: bits = code_of(t->type, (float)value, NEAREST, !is_float(t->type));
    }
    put_bits(t, i, bits);
}

void put_unsaturated(const lq_tensor *t, int64_t i, float value) {
    if (is_fp8(t->type))
        put_bits(t, i, code_of(t->type, value, NEAREST, false));
    else
        put(t, i, value);
}
