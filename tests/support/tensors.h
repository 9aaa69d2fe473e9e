/* Making tensors, and reading and writing their elements. Indices assume no gap between rows. */
#ifndef TESTS_TENSORS_H
#define TESTS_TENSORS_H

#include "reference/formats.h"
#include "reference/gguf.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof(array)[0]))

/* Runs the next statement for each listed value: FOR_EACH(int, width, 32, 64). */
#define FOR_EACH(type, name, ...)                                            \
    for (type name##_list[] = {__VA_ARGS__}, *name##_at = name##_list, name; \
         name##_at < name##_list + COUNT(name##_list) && ((name) = *name##_at, true); name##_at++)

/* Zeroed memory that lasts until free_scratch, which ends each test. */
void *scratch(int64_t bytes);
void free_scratch(void);

/* A tensor of zeros in scratch memory: TENSOR(LQ_F32, 2, 3). */
#define TENSOR(type, ...) \
    new_tensor(type, COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})
lq_tensor new_tensor(lq_type type, int rank, const int64_t *shape);
lq_tensor tensor_like(const lq_tensor *model, lq_type type);

/* Sets the first elements: SET(&x, 1.5, NAN). */
#define SET(tensor, ...) \
    set_values(tensor, COUNT(((double[]){__VA_ARGS__})), (double[]){__VA_ARGS__})
void set_values(const lq_tensor *t, int count, const double *values);
void set_all(const lq_tensor *t, double value);
lq_tensor filled(lq_tensor t, double value);

/* A view of `count` entries of the first axis, from `first` on. */
lq_tensor slice(const lq_tensor *t, int64_t first, int64_t count);
/* A view of t as a matrix. */
lq_tensor as_rows(const lq_tensor *t);

/* The first element at which two tensors of one shape differ, or -1. Any NaN equals any other. */
int64_t first_difference(const lq_tensor *got, const lq_tensor *want);

/* The product of all axes but the last. */
int64_t rows_of(const lq_tensor *t);

static inline bool is_present(const lq_tensor *t) { return t->type || t->rank; }
static inline int64_t cols_of(const lq_tensor *t) { return t->shape[t->rank - 1]; }
static inline int64_t count_of(const lq_tensor *t) { return rows_of(t) * cols_of(t); }
static inline int64_t bytes_for(lq_type type, int64_t count) {
    if (is_gguf(type)) return count / gguf_block_of(type).elements * gguf_block_of(type).bytes;
    return count * bits_of(type) / 8;
}
static inline int64_t row_bytes(const lq_tensor *t) { return bytes_for(t->type, cols_of(t)); }
static inline int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

typedef union element {
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    double f64;
} element;

static inline uint64_t get_bits(const lq_tensor *t, int64_t i) {
    const uint8_t *bytes = t->data;
    element e;
    switch (bits_of(t->type)) {
    case 4: return bytes[i / 2] >> (i % 2 * 4) & 15;
    case 8: return bytes[i];
    case 16: memcpy(&e, bytes + 2 * i, 2); return e.u16;
    case 32: memcpy(&e, bytes + 4 * i, 4); return e.u32;
    default: memcpy(&e, bytes + 8 * i, 8); return e.u64;
    }
}

static inline void put_bits(const lq_tensor *t, int64_t i, uint64_t bits) {
    uint8_t *bytes = t->data;
    switch (bits_of(t->type)) {
    case 4: bytes[i / 2] = (bytes[i / 2] & 0xF0 >> i % 2 * 4) | (bits & 15) << i % 2 * 4; break;
    case 8: bytes[i] = bits; break;
    case 16: memcpy(bytes + 2 * i, &(uint16_t){bits}, 2); break;
    case 32: memcpy(bytes + 4 * i, &(uint32_t){bits}, 4); break;
    default: memcpy(bytes + 8 * i, &bits, 8);
    }
}

static inline double get(const lq_tensor *t, int64_t i) {
    if (is_gguf(t->type)) {
        const gguf_terms terms = gguf_element(t->type, t->data, i);
        return (float)(terms.scaled + terms.shift);
    }
    uint64_t bits = get_bits(t, i);
    switch (t->type) {
    case LQ_F32: return f32_from_bits(bits);
    case LQ_F64: return (element){.u64 = bits}.f64;
    case LQ_INT32: return (int32_t)bits;
    case LQ_INT64:
    case LQ_UINT64: return (double)(int64_t)bits;
    default: return value_of(t->type, bits);
    }
}

/* Rounds to f32, then to the type. Floats overflow to infinity and the other formats saturate. */
void put(const lq_tensor *t, int64_t i, double value);
/* Like put, but an 8-bit float overflows to its infinity or NaN. */
void put_unsaturated(const lq_tensor *t, int64_t i, float value);

#endif
