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
    t.data = scratch(ceil_div(count_of(&t) * bits_of(type), 8));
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
